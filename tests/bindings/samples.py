"""Makes well-formed arguments for any function, out of the classes of either implementation."""

import ctypes
import importlib
import re

import numpy as np
from bindings.tables import arguments_of, engine_of, parameters_of, theirs

COUNT = 2
ZEROS = ctypes.create_string_buffer(4096)
# For arguments that have no C parameter of their own, or whose C type says too little.
BY_NAME = {
    "nonce": b"n" * 32,
    "hostname": "host",
    "in_data": b"data",
    "dataSize": 8,
    "data_size": 8,
}
BY_FUNCTION = {
    "cuCoredumpGetAttribute.*": lambda m: {"attrib": m.CUcoredumpSettings(1)},
    "cuCoredumpSetAttribute.*": lambda m: {"attrib": m.CUcoredumpSettings(1), "value": True},
    "cuLinkCreate": lambda m: {"numOptions": 1, "options": [m.CUjit_option(0)], "optionValues": [32]},
    "cuStreamSetAttribute": lambda m: {"value": m.CUstreamAttrValue()},
    "cuGraphKernelNodeSetAttribute": lambda m: {"value": m.CUkernelNodeAttrValue()},
    "cuMemBatchDecompressAsync": lambda m: {"paramsArray": m.CUmemDecompressParams(), "count": 1},
    "cuGraphics(Map|Unmap)Resources": lambda m: {"resources": m.CUgraphicsResource(5), "count": 1},
    "cuMemGetLocationInfo": lambda m: {"location_out": m.CUmemLocation()},
    "cuVDPAU(CtxCreate|GetDevice)": lambda m: {"vdpGetProcAddress": None},
    "device_get_handle_by_uuidv": lambda m: {"type": 1, "uuid": b"u" * 40},
    "device_read_prm_counters_v1": lambda m: {"counters": m.PRMCounter_v1(2)},
    "device_get_field_values": lambda m: {"values": [1, (2, 3)]},
    "add_name_expression|get_lowered_name": lambda m: {"name_expression": "name"},
    "(install|remove)_bundled_headers": lambda m: {"install_path": "path"},
    "link_add_data_v2": lambda m: {"data": ctypes.addressof(ZEROS)},
    "create_device": lambda m: {"flags": 0},
    "submit_task": lambda m: {"ptr_to_tasks": m.Task(), "num_tasks": 1},
    "module_get_attributes": lambda m: {"attr_type": 0},
    "device_get_host_atomic_capabilities": lambda m: {"operations": np.array([1, 2], "i4")},
    "mem_range_get_attributes": lambda m: {"data_sizes": [4, 8], "attributes": [1, 3]},
    ".*_slab_array": lambda m: dict.fromkeys(("size_values", "count_values"), ctypes.addressof(ZEROS)),
}


def sample(module, library, described, number):
    tables = engine_of(library).tables
    if described[0] == "pointer":
        item = described[1]
        return (
            sample(module, library, item, number)
            if item in (*tables.STRUCTS, *tables.HANDLES, *tables.ALIASES)
            else 0
        )
    if described[0] == "array":
        return [sample(module, library, described[1], number)] * described[2]
    if described.startswith("driver."):
        driver = importlib.import_module(module.__name__.replace(library, "driver"))
        return sample(driver, "driver", described.removeprefix("driver."), number)
    if described in tables.STRUCTS and not hasattr(module, described):
        return ctypes.addressof(ZEROS)  # the reference has no class for it
    if described in tables.STRUCTS or described in tables.ALIASES:
        return getattr(module, described)()
    if described in tables.ENUMS:
        return getattr(module, described)(
            tables.ENUMS[described][2][-1 if len(tables.ENUMS[described][2]) < 2 else 1]
        )
    if described in tables.HANDLES:
        return getattr(module, described)(number)
    if described == "text":
        return "name" if engine_of(library).fail and "_v2" not in library else b"name"
    if described == "data":
        return b"name"
    if described == "kernel_arguments":
        return (number,), (ctypes.c_int,)
    return {"f32": 0.5, "f64": 0.5, "bool": True, "flag": True}.get(described, number)


def as_v2_takes_them(module, function, parameters, arguments):
    """There, an attribute is a plain int, many lists are only an address, and most structs come singly."""
    declared, changes = getattr(theirs("_v2.driver"), function).__doc__.partition("\n")[0], {}
    for parameter in parameters:
        if "types" in parameter.options and not parameter.options.get("several"):
            changes[parameters[parameter.options["by"]].name] = min(parameter.options["types"])
        value = arguments.get(parameter.name)
        is_list = isinstance(value, list)
        is_address = re.search(rf"intptr_t {parameter.name}\b", declared) and (
            is_list or hasattr(value, "ptr")
        )
        if is_address or (is_list and hasattr(value[0], "ptr")):
            changes[parameter.name] = ctypes.addressof(ZEROS)
    return changes


def sample_arguments(module, library, function):
    parameters = parameters_of(library, function)
    counts = {parameters[p.options["count"]].name for p in parameters if "count" in p.options}
    arguments = {}
    for number, (name, parameter) in enumerate(arguments_of(library, function).items(), start=4):
        if name in counts:
            arguments[name] = COUNT
        elif name in BY_NAME or parameter is None:
            arguments[name] = BY_NAME.get(name, 1)
        elif parameter.role == "fill" or (
            "count" in parameter.options and parameter.type in ("address", "buffer", "data")
        ):
            arguments[name] = bytearray(b"buffer") if parameter.type == "buffer" else b"bu"
        elif "count" in parameter.options and parameter.type[1] in engine_of(library).tables.ARRAYS:
            arguments[name] = getattr(module, parameter.type[1])(COUNT)
        elif "count" in parameter.options:
            arguments[name] = [sample(module, library, parameter.type[1], number + i) for i in range(COUNT)]
        elif "types" not in parameter.options:
            arguments[name] = sample(module, library, parameter.type, number)
    for parameter in parameters:
        if parameter.role == "reference" and "types" in parameter.options:
            key = arguments[parameters[parameter.options["by"]].name]
            arguments[parameter.name] = sample(module, library, parameter.options["types"][key], 1)
    if library == "_v2.driver":
        arguments |= as_v2_takes_them(module, function, parameters, arguments)
    for pattern, make in BY_FUNCTION.items():
        if re.fullmatch(pattern, function):
            arguments |= make(module)
    return arguments

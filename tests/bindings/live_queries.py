"""Calls each read-only query of a real library through cudakit and the reference, and compares the answers.

Run as a program, with a library's name; it prints a JSON report.
"""

import ctypes
import itertools
import json
import re
import sys

from bindings.likeness import differences
from bindings.shorthands import filled, ok
from bindings.tables import IS_12, arguments_of, engine_of, functions_of, load_first_on_path, ours, theirs
from differences import is_declared

READ_ONLY = {
    "driver": r"cu\w*(Get|Query|CanAccess|Occupancy|Enumerate|IsCapturing|IsLoaded|TotalMem|Capability)\w*",
    "runtime": r"cuda\w*(Get|Query|CanAccess|Occupancy|Enumerate|IsCapturing|Peek|Choose|ChannelDesc)\w*",
    "nvml": r"((device|system|unit)_)?(get|is|on|validate)_\w*|error_string",
}
# These need a graphics system or another program's memory, create something, or fill what they are given.
LEFT_OUT = (
    r".*(GL|VDPAU|Graphics[A-Z]|External|NvSci|ExportTable|HandleForAddress|Ipc|Coredump|TexRef|SurfRef|LocationInfo"
    r"|UnifiedFunction|MipmappedArray|Multicast|LogicalEndpoint|Checkpoint).*|device_validate_inforom"
)
# What changes from one call to the next, or is partly left unwritten.
VOLATILE = (
    r".*(MemGetInfo|LastError|TextureObject(Texture|ResourceView)Desc"
    r"|clock|power|energy|temperature|thermal|utilization|samples|throughput|memory_info"
    r"|uptime|field_values|pstates|performance_state|processes|process_detail|link_generation|pcie_speed|affinity).*"
)
# The member of a node's union that is in use, by the node's type.
NODE_MEMBERS = {
    0: "kernel",
    1: "memcpy",
    2: "memset",
    3: "host",
    4: "graph",
    6: "eventWait",
    7: "eventRecord",
}
PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .global .u32 counter;
.visible .entry nothing(.param .u64 p) { ret; }
\0"""
HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)


def graph_nodes(d, graph, context, function, event, memory):
    kernel = filled(d.CUDA_KERNEL_NODE_PARAMS(), func=function, kernelParams=((0,), (ctypes.c_void_p,)))
    filled(kernel, **{f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"})
    memset = filled(d.CUDA_MEMSET_NODE_PARAMS(), dst=memory, elementSize=1, width=8, height=1)
    copy = filled(d.CUDA_MEMCPY3D(), srcMemoryType=2, dstMemoryType=2, WidthInBytes=8, Height=1, Depth=1)
    filled(copy, srcDevice=memory, dstDevice=int(memory) + 64)
    first = ok(d.cuGraphAddKernelNode(graph, [], 0, kernel))
    return [
        first,
        ok(d.cuGraphAddMemsetNode(graph, [first], 1, memset, context)),
        ok(d.cuGraphAddMemcpyNode(graph, [first], 1, copy, context)),
        ok(d.cuGraphAddHostNode(graph, [], 0, filled(d.CUDA_HOST_NODE_PARAMS(), fn=HOST_FUNCTION))),
        ok(d.cuGraphAddEventRecordNode(graph, [], 0, event)),
        ok(d.cuGraphAddEventWaitNode(graph, [], 0, event)),
        ok(d.cuGraphAddChildGraphNode(graph, [], 0, ok(d.cuGraphCreate(0)))),
    ]


def cuda_objects():
    """Live values, by a pattern for the C type or the argument's name that they suit."""
    d = ours("driver")
    ok(d.cuInit(0))
    context = ok(d.cuDevicePrimaryCtxRetain(0))
    ok(d.cuCtxSetCurrent(context))
    library = ok(d.cuLibraryLoadData(PTX, [], [], 0, [], [], 0))
    kernel = ok(d.cuLibraryGetKernel(library, b"nothing"))
    function = ok(d.cuKernelGetFunction(kernel))
    event, graph = ok(d.cuEventCreate(0)), ok(d.cuGraphCreate(0))
    memory, managed = ok(d.cuMemAlloc(4096)), ok(d.cuMemAllocManaged(4096, 1))
    nodes = graph_nodes(d, graph, context, function, event, memory)
    array = ok(
        d.cuArrayCreate(filled(d.CUDA_ARRAY_DESCRIPTOR(), Width=8, Height=8, Format=32, NumChannels=1))
    )
    resource = d.CUDA_RESOURCE_DESC()
    resource.res.array.hArray = array
    return {
        "CUdevice|(src|dst|peer)?[dD]evice|ordinal|[fF]lags|paramIndex|dynamicSMemSize|blockSizeLimit": [0],
        "CUcontext": [context],
        "CUstream|cudaStream_t": [ok(d.cuStreamCreate(0))],
        "CUevent|cudaEvent_t": [event],
        "CUmodule": [ok(d.cuLibraryGetModule(library))],
        "CUlibrary|cudaLibrary_t": [library],
        "CUkernel|cudaKernel_t|func|entryFuncAddr": [kernel],
        "CUfunction": [function],
        "CUmemoryPool|cudaMemPool_t": [ok(d.cuDeviceGetDefaultMemPool(0))],
        "CUgraph|cudaGraph_t": [graph],
        "CUgraphExec|cudaGraphExec_t": [ok(d.cuGraphInstantiate(graph, 0))],
        "CUgraphNode|cudaGraphNode_t": nodes,
        "CUarray|cudaArray(_const)?_t": [array],
        "CUtexObject|cudaTextureObject_t": [ok(d.cuTexObjectCreate(resource, d.CUDA_TEXTURE_DESC(), None))],
        "CUsurfObject|cudaSurfaceObject_t": [ok(d.cuSurfObjectCreate(resource))],
        "CUdeviceptr|ptr|devPtr": [memory, managed],
        "p|pHost": [ok(d.cuMemAllocHost(64))],
        "CUoccupancyB2DSize": [0],
        "name": [b"nothing", b"counter"],
        "symbol": [b"cuInit"],
        "pciBusId": [ok(d.cuDeviceGetPCIBusId(13, 0))],
        "cudaVersion": [12000],
        "length": [13],
        "blockSize|[xyzw]": [32],
        "dataSize": [4],
        "any number": [1],
    }


def nvml_objects():
    n = ours("nvml")
    n.init_v2()
    device = n.device_get_handle_by_index_v2(0)
    return {
        "device[12]?": [device],
        "uuid": [n.device_get_uuid(device)],
        "pci_bus_id": [n.device_get_pci_info_v3(device).bus_id],
        "serial": ["0"],
        "values": [[1, 2, (3, 0)]],
        ".*set_size": [2],
        "index|link|fan|.*time_stamp|scope|cpu_number|pid|(?!pci).*_id|mode|profile": [0],
        "any number": [0, 1, 2],
    }


def choices(library, objects, name, parameter):
    """Ways to make the argument, each from the module that it is for."""
    tables, described = engine_of(library).tables, parameter and parameter.type
    if described in tables.ENUMS:
        known = {*map(int, getattr(theirs(library), described))}  # Under CUDA 12, our statuses are more.
        values = [value for value in sorted(known & {*tables.ENUMS[described][2]}) if value < 1 << 16]
        return [lambda module, value=value: getattr(module, described)(value) for value in values]
    for key in (described, name):
        for pattern, values in objects.items():
            if isinstance(key, str) and re.fullmatch(pattern, key):
                return [
                    lambda _, value=value: int(value) if hasattr(value, "getPtr") else value
                    for value in values
                ]
    if described and described[0] == "pointer":
        return pointer_choices(tables, described[1], "count" in parameter.options)
    is_number = described in ("i32", "u32", "u64") or (parameter is None and name not in ("nonce", "type"))
    return [lambda _, value=value: value for value in objects["any number"]] if is_number else []


def pointer_choices(tables, item, is_list):
    if item in tables.ENUMS:
        return [lambda module: [getattr(module, item)(tables.ENUMS[item][2][0])]]
    if is_list and item == "u64":
        return [lambda _: [4]]
    if item in ("CUmemLocation", "cudaMemLocation"):
        return [lambda module: filled(getattr(module, item)(), type=1, id=0)]
    return [lambda module: getattr(module, item)()] if item in tables.STRUCTS and not is_list else []


def answer(module, function, makers):
    try:
        result = getattr(module, function)(*(make(module) for make in makers))
    except Exception as error:
        return error
    if function.endswith("GraphNodeGetParams") and result[0] == 0:
        status, node = result
        return status, node.type, getattr(node, NODE_MEMBERS[node.type])
    return result


def compare(library, function, makers):
    """Returns whether the call succeeded, or None if the library lacks it; and the differences."""
    mine = answer(ours(library), function, makers)
    reference = (
        mine if is_declared(f"bindings.{library}.{function}") else answer(theirs(library), function, makers)
    )
    if isinstance(mine, RuntimeError) and "but not in the one" in str(mine):
        return None, []
    if isinstance(mine, Exception) or isinstance(reference, Exception):
        return False, [] if type(mine).__name__ == type(reference).__name__ else [
            f"{mine!r:.90}, not {reference!r:.90}"
        ]
    is_steady = not re.fullmatch(VOLATILE, function)
    found = [] if mine is reference else list(differences(mine, reference, compare_values=is_steady))
    return library == "nvml" or mine[0] == 0, found


def load_newest_runtime():
    """The reference links the runtime of its own release, so ours must be that one, not an older beside it."""
    load_first_on_path(f"libcudart.so.{12 if IS_12 else 13}")
    return ours("runtime").cudaRuntimeGetVersion()[1] == theirs("runtime").cudaRuntimeGetVersion()[1]


def main(library):
    if library == "runtime" and not load_newest_runtime():
        print(json.dumps({"skip": "needs the CUDA runtime of the reference's release"}))
        return
    objects = nvml_objects() if library == "nvml" else cuda_objects()
    if library == "nvml":
        theirs("nvml").init_v2()
    report = {"called": [], "succeeded": [], "calls": 0, "differences": []}
    for function in functions_of(library):
        is_query = re.fullmatch(READ_ONLY[library], function) and not re.fullmatch(LEFT_OUT, function)
        if not is_query or not hasattr(theirs(library), function):
            continue
        print(function, file=sys.stderr)
        options = [choices(library, objects, *pair) for pair in arguments_of(library, function).items()]
        outcomes = {}
        for makers in itertools.islice(itertools.product(*options), 400):
            has_succeeded, found = compare(library, function, makers)
            report["calls"] += has_succeeded is not None
            outcomes[has_succeeded] = True
            if found:
                report["differences"].append(
                    f"{function}{tuple(make(ours(library)) for make in makers)!r:.80} {found[:3]}"
                )
        report["called"] += [function] * (True in outcomes or False in outcomes)
        report["succeeded"] += [function] * (True in outcomes)
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])

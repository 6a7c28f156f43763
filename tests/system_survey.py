"""Reads all that a `core.system` can tell, ours or the reference's, as plain values. It changes nothing.

Run as a program, it loads a mock NVML, and only then also tries the setters.
"""

import ctypes
import inspect
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from bindings import mock_library

from cudakit.bindings import nvml
from cudakit.core.system import typing as kinds

FIELDS = [
    kinds.FieldId.DEV_ECC_CURRENT,
    (kinds.FieldId.DEV_NVLINK_GET_STATE, 1),
    kinds.FieldId.DEV_POWER_MAX_LIMIT,
]
# The argument of each getter that takes one. Names that are not here, and not `get_` with no argument, are not called.
ARGUMENTS = {
    "get_clock": kinds.ClockType,
    "get_current_mhz": kinds.ClockId,
    "get_min_max_clock_of_pstate_mhz": [0, 16],
    "get_offsets": [0],
    "get_fan": [0, 99],
    "get_nvlink": [0, 99],
    "get_field_values": [FIELDS, []],
    "get_memory_affinity": kinds.AffinityScope,
    "get_cpu_affinity": kinds.AffinityScope,
    "get_all_devices_with_cpu_affinity": [0],
    "get_topology_nearest_gpus": [*kinds.GpuTopologyLevel, "far"],
    "get_threshold": kinds.TemperatureThresholds,
    "get_thermal_settings": kinds.ThermalTarget,
    "get_version": kinds.InforomObject,
    "get_device_by_index": [0],
}
# What the mock's getters give in turn, and the structs that it fills with figures.
CODES = {
    "brand": range(21),
    "architecture": [*range(2, 11), 99],
    "nvlink_version": range(10),
    "topology_common_ancestor": range(0, 60, 10),
    "p2p_status": range(7),
    "performance_state": [0, 15, 32],
    **dict.fromkeys(
        ["current_clocks_event_reasons", "supported_clocks_event_reasons"], (0, 0x155, 0xAA, 0x600)
    ),
    "supported_event_types": [0, 0xFF9F, 0x14],
    **dict.fromkeys(["mig_mode", "auto_boosted_clocks_enabled", "display_mode", "nvlink_state"], (0, 1)),
    **dict.fromkeys(["persistence_mode", "fan_control_policy_v2"], (1, 0, 0)),
}
FIGURES = ("Memory_v2", "BAR1Memory", "Utilization", "DeviceAttributes", "PciInfoExt_v1")


class Survey(dict):
    """By path, each value or the name of the error. `names` are those to ask each path for; None finds them."""

    def __init__(self, system, names=None):
        self.system, self.names, self.is_leading = system, names or {}, names is None
        for name in system.__all__:
            if name.startswith("get_") and not inspect.signature(getattr(system, name)).parameters:
                self.note(name, getattr(system, name))
        device = system.Device(index=0)
        self.expand("device", device)
        self.note("ancestor", lambda: system.get_topology_common_ancestor(device, device))
        for index in kinds.GpuP2PCapsIndex:
            self.note(f"p2p({index})", lambda index=index: system.get_p2p_status(device, device, index.value))

    def note(self, path, read):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = read()
            value = list(value) if isinstance(value, Iterator) else value
        except Exception as error:
            self[path] = f"raises {type(error).__name__}"
            return
        if isinstance(value, self.system.Device):
            self.note(f"{path}.uuid", lambda: value.uuid)
        elif value is None or isinstance(value, str | float | bool):
            self[path] = getattr(value, "value", value)
        elif hasattr(value, "__index__"):
            self[path] = value.__index__()
        else:
            if hasattr(value, "__len__") and not hasattr(value, "_fields"):
                self[f"len({path})"] = len(value)
                for index in range(len(value)):
                    self.note(f"{path}[{index}]", lambda index=index: value[index])
            if type(value) not in (list, tuple):
                self.expand(path, value)

    def expand(self, path, part):
        if self.is_leading:
            self.names[path] = [name for name in dir(part) if not name.startswith("_")]
        for name in self.names.get(path, ()):
            if name in ARGUMENTS:
                for argument in ARGUMENTS[name]:
                    plain = str(argument) if isinstance(argument, str) else argument
                    self.note(
                        f"{path}.{name}({plain})", lambda name=name, plain=plain: getattr(part, name)(plain)
                    )
            elif name.startswith("get_"):
                self.note(f"{path}.{name}()", lambda name=name: getattr(part, name)())
            elif not callable(inspect.getattr_static(part, name, None)):
                self.note(f"{path}.{name}", lambda name=name: getattr(part, name))


def differences():
    """How many values were read, and each path where ours differs from the reference's, with both values."""
    from cuda.core import system as reference

    from cudakit.core import system

    theirs = Survey(reference)
    ours = Survey(system, theirs.names)
    paths = sorted({*theirs, *ours})
    return len(paths), {
        path: (ours.get(path), theirs.get(path)) for path in paths if ours.get(path) != theirs.get(path)
    }


def change_everything(system):
    device = system.Device(index=0)
    device.is_persistence_mode_enabled = True
    device.is_persistence_mode_enabled = False
    device.mig.mode = True
    device.get_fan().speed = 70
    device.get_fan().set_default_speed()
    device.set_cpu_affinity()
    device.clear_cpu_affinity()
    device.clear_field_values(FIELDS)
    device.inforom.validate()
    assert device.register_events(["clock", "pstate"]).wait(5).event_type == "single_bit_ecc_error"
    system.register_events(["bind", "unbind"]).wait(7, 2)


class Machine(mock_library.Mock):
    """Gives the members of a struct different values, and each code in turn, where the plain mock gives only 1."""

    turn = 0

    def respond(self, function, arguments, result):
        super().respond(function, arguments, result)
        name = function.decode().lstrip("_")
        for index, parameter in enumerate(mock_library.parameters_of("nvml", name)):
            where = mock_library.number_at(arguments[index])
            if name.endswith(("driver_version", "nvml_version")) and parameter.role == "text":
                ctypes.memmove(where, b"580.65.06\0", 10)
            elif name == "device_get_supported_performance_states" and index == 1:
                (ctypes.c_int * 16).from_address(where)[:] = [0, 8, *[32] * 14]
            elif name == "device_get_field_values" and index == 2:
                for field in nvml.FieldValue.from_ptr(where, mock_library.number_at(arguments[1], 4)):
                    is_count = field.field_id == kinds.FieldId.DEV_NVLINK_LINK_COUNT
                    field.nvml_return = 3 * (field.scope_id and self.turn % 2)
                    field.value_type, field.value.ull_val = (1, 2) if is_count else (self.turn % 7, 2**32 - 2)
            elif parameter.role == "out" and (codes := CODES.get(name.removeprefix("device_get_"))):
                ctypes.c_uint.from_address(where).value = codes[(self.turn + index) % len(codes)]
            elif parameter.role == "out" and parameter.type in FIGURES:
                for place, (member, kind, offset, *_) in enumerate(
                    self.engine.tables.STRUCTS[parameter.type][2]
                ):
                    if kind in ("i32", "u32", "u64") and member != "version":
                        ctypes.c_uint.from_address(where + offset).value = 0x10203 * (place + 1)
            elif parameter.role == "out" and parameter.type == "u32" and "pcie" in name:
                ctypes.c_uint.from_address(where).value = len(name) + sum(
                    self.calls[-1][1].get("counter", b"")
                )


def main(folder):
    from cuda.core import system as reference

    from cudakit.core import system

    mock, report = Machine("nvml", Path(folder)), {"differences": {}, "changes": []}
    for each in (reference, system):
        mock.calls.clear()
        each.get_num_devices()
        assert mock.calls, "the mock is not in use, so the setters would reach a real GPU"
        mock.calls.clear()
        change_everything(each)
        changes = [repr(call) for call in mock.calls if "_get_" not in call[0]]
        # We mark each field as failed until NVML says otherwise.
        report["changes"].append([re.sub(r"'nvml_return': b'.*?'", "", call) for call in changes])
    for mock.turn in CODES["brand"]:
        if len(brands := {each.Device(index=0).brand for each in (system, reference)}) > 1:
            report["differences"][f"brand {mock.turn}"] = sorted(brands)
    for mock.turn in range(10):
        report["read"], found = differences()
        report["differences"] |= found
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

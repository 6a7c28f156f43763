"""Calls every function of a mock library through cudakit and the reference.

It compares what C received and what Python got back, after a success and after a failure.
Run as a program, with a library's name and the folder of the mocks; it prints a JSON report.
"""

import json
import re
import sys
from pathlib import Path

from bindings.likeness import differences
from bindings.mock_library import Mock
from bindings.samples import sample_arguments
from bindings.tables import functions_of, ours, parameters_of, theirs
from differences import is_declared

# docs/bindings.md lists these differences.
KNOWN = {
    "cuTexRef[GS]etBorderColor": "the reference passes one float where C uses four",
    "cuStreamAddCallback|cuLogsRegisterCallback|cuDeviceRegisterAsyncNotification": "it passes C a wrapper",
    "cuGLGetDevices": "the reference gives C room for one device, whatever the count",
    "use_count": "the reference drops the result",
    "device_get_gsp_firmware_version": "the reference returns the first character's code",
    "vgpu_type_get_name": "the reference keeps the buffer's padding",
    "device_set_(clock_offsets|nvlink_device_low_power_threshold|hostname_v1)": "it leaves bytes unset",
    "device_(power_smoothing_.*|read_write_prm_v1)": "it leaves bytes unset",
    ".*get_(gpu|compute)_instances": "the reference refuses the count that the mock gives",
    "device_get_gpu_fabric_info_v4": "the reference shows only the first clique",
    "gpu_instance_get_vgpu_type_creatable_placements": "the reference counts the ids by their size",
    "device_get_supported_performance_states": "the mock leaves the reference's buffer unwritten",
}
SAME_FUNCTION = {"cuGraphInstantiateWithFlags": "cuGraphInstantiate"}
HARMLESS = {"driver": "cuDriverGetVersion", "nvrtc": "nvrtcVersion", "nvml": "system_get_cuda_driver_version"}


def call(mock, module, function, change):
    mock.calls.clear()
    arguments = sample_arguments(module, mock.library, function) | change(module)
    try:
        result = getattr(module, function)(**arguments)
    except Exception as error:
        result = error
    return result, [
        received for name, received in mock.calls if name == SAME_FUNCTION.get(function, function)
    ][-1:]


def variations(library, function):
    """The sample as it is; or, where an attribute decides the result's type, one for each attribute."""
    parameters = parameters_of(library, function)
    for parameter in parameters:
        if (
            "types" in parameter.options
            and parameter.role != "reference"
            and not parameter.options.get("several")
        ):
            selector = parameters[parameter.options["by"]]
            return [
                lambda module, key=key, by=selector: {by.name: getattr(module, by.type)(key)}
                for key in parameter.options["types"]
            ]
    return [lambda module: {}]


def compare(mock, function, change):
    mine, received = call(mock, ours(mock.library), function, change)
    if not received and not mock.status:
        return [f"never reached C: {mine!r}"]
    is_known = any(re.fullmatch(pattern, function) for pattern in KNOWN)
    is_known |= is_declared(f"bindings.{mock.library}.{function}")
    if is_known or not hasattr(theirs(mock.library), function):
        return [repr(mine)] if isinstance(mine, Exception) and not mock.status else []
    reference, expected = call(mock, theirs(mock.library), function, change)
    if isinstance(mine, Exception) or isinstance(reference, Exception):
        is_alike = mock.status and type(mine).__name__ == type(reference).__name__
        return [] if is_alike else [f"{mine!r}, not {reference!r}"]
    sent = [f"C received {received}, not {expected}"] if received != expected and not mock.status else []
    return [*differences(mine, reference), *sent]


def main(library, folder):
    mock = Mock(library, Path(folder))
    # The reference links its runtime statically, so no mock can stand in for that.
    if library != "runtime":
        getattr(theirs(library), HARMLESS.get(library, "get_version" if library == "cufile" else "version"))()
        assert mock.calls, "the reference did not load the mock, and would call the real library"
    report = {"called": 0, "differences": []}
    for function in functions_of(library):
        for mock.status in (0, 5022 if library == "cufile" else 1):
            for change in variations(library, function):
                if library == "runtime":
                    result, received = call(mock, ours(library), function, change)
                    found = [repr(result)] if isinstance(result, Exception) or not received else []
                else:
                    found = compare(mock, function, change)
                report["differences"] += [f"{function}: {text}" for text in found]
        report["called"] += 1
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

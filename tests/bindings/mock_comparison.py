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

# What the mock sees of these says nothing of how they behave, so they are only called.
NOT_COMPARABLE = {
    "cuStreamAddCallback|cuLogsRegisterCallback|cuDeviceRegisterAsyncNotification": "it passes C a wrapper",
    "stream_get_capture_info_v3|module_get_attributes": "the mock leaves the reference's memory unwritten",
    ".*get_(gpu|compute)_instances": "the mock's count is larger than its own capacity",
    "device_get_supported_performance_states": "the mock leaves the reference's buffer unwritten",
}
SAME_FUNCTION = {"cuGraphInstantiateWithFlags": "cuGraphInstantiate"}
HARMLESS = {
    "driver": "cuDriverGetVersion",
    "_v2.driver": "driver_get_version",
    "nvrtc": "nvrtcVersion",
    "nvml": "system_get_cuda_driver_version",
    "cufile": "get_version",
    "cudla": "get_version",
}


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
                lambda module, key=key, by=selector: {by.name: getattr(module, by.type, int)(key)}
                for key in parameter.options["types"]
            ]
    return [lambda module: {}]


def is_comparable(library, function):
    return (
        hasattr(theirs(library), function)
        and not is_declared(f"bindings.{library}.{function}")
        and not any(re.fullmatch(pattern, function) for pattern in NOT_COMPARABLE)
    )


def compare(mock, function, change):
    mine, received = call(mock, ours(mock.library), function, change)
    if not received and not mock.status:
        return [f"never reached C: {mine!r}"]
    if not is_comparable(mock.library, function):
        return [repr(mine)] if isinstance(mine, Exception) and not mock.status else []
    reference, expected = call(mock, theirs(mock.library), function, change)
    if isinstance(mine, Exception) or isinstance(reference, Exception):
        is_alike = mock.status and type(mine).__name__ == type(reference).__name__
        return [] if is_alike else [f"{mine!r}, not {reference!r}"]
    sent = [f"C received {received}, not {expected}"] if received != expected and not mock.status else []
    return [*differences(mine, reference), *sent]


def start(library, folder):
    mock = Mock(library, folder)
    # The reference links its runtime statically, so no mock can stand in for that.
    if library != "runtime":
        getattr(theirs(library), HARMLESS.get(library, "version"))()
        assert mock.calls, "the reference did not load the mock, and would call the real library"
    return mock


def main(library, folder):
    mock = start(library, Path(folder))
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

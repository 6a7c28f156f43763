"""Throws wrong types and sizes at every function and every struct's members, against a mock library.

Run as a program, with a library's name and the folder of the mocks; it prints a JSON report.
"""

import contextlib
import ctypes
import json
import random
import sys
from pathlib import Path

import numpy as np
from bindings.mock_library import Mock
from bindings.samples import COUNT, sample_arguments
from bindings.tables import engine_of, functions_of, ours, parameters_of

REFUSALS = (TypeError, OverflowError, ValueError)
METHODS = ("from_ptr", "from_buffer", "from_data", "set_dsts_srcs", "__getitem__", "__setitem__", "__eq__")
TRIES = 4  # for each argument and each member


class Hostile:
    def __index__(self):
        raise ValueError("not today")


def bad_values():
    from cudakit.bindings import driver, nvml

    numbers = [-1, 0, 3, 1000, 2**31, 2**63, 2**64, -(2**63) - 1, 10**40, 0.5, float("nan"), float("inf"), 1j]
    others = [None, "", "text", "\0", "\ud800", b"", b"x", bytearray(1), object(), {}, int, Hostile()]
    lists = [
        [],
        (),
        [None],
        [1],
        [[]],
        ["x", 1],
        [2**70] * 2,
        [0] * 9,
        ((1,), ()),
        ((1,), (str,)),
        ((1,), (None,)),
    ]
    buffers = [np.ones((3, 3))[::2, ::2], np.ones(0), memoryview(b"ab"), ctypes.c_int(1), np.float32(0.5)]
    bound = [driver.CUstream(1), driver.CUuuid(), nvml.FieldValue(0), nvml.ProcessInfo(2), driver.CUresult(1)]
    return numbers + others + lists + buffers + bound


def sweep_classes(library, values):
    """Constructors, methods and the module's own functions. Any exception will do: only a crash fails."""
    engine, module, chance = engine_of(library), ours(library), random.Random(1)
    no_addresses = [value for value in values if not hasattr(value, "__index__") or hasattr(value, "__len__")]
    calls = [getattr(module, name) for name in ("sizeof", "make_cudaPitchedPtr") if hasattr(module, name)]
    for name in (*engine.tables.STRUCTS, *engine.tables.HANDLES):
        made = engine[name]()
        calls += [type(made), *(getattr(made, method) for method in METHODS if hasattr(made, method))]
    for call in calls:
        for count in (1, 1, 1, 2, 2, 4):
            with contextlib.suppress(Exception):
                repr(call(*chance.choices(no_addresses, k=count)))


def main(library, folder):
    mock, module, chance, values = Mock(library, Path(folder)), ours(library), random.Random(0), bad_values()
    report = {"refused": 0, "accepted": 0, "unexpected": []}
    # The mock always succeeds, so this status comes from a guard.
    refusals = (*REFUSALS, module.InvalidValueError) if library == "_v2.driver" else REFUSALS

    def attempt(label, action, *arguments, **keywords):
        try:
            action(*arguments, **keywords)
            report["accepted"] += 1
        except refusals:
            report["refused"] += 1
        except Exception as error:
            report["unexpected"].append(f"{label}: {error!r}")

    sys.unraisablehook = lambda problem: report["unexpected"].append(f"in the mock: {problem.exc_value!r}")
    for function in functions_of(library):
        good = sample_arguments(module, library, function)
        for name in good:
            for value in chance.sample(values, TRIES):
                attempt(f"{function}({name}={value!r})", getattr(module, function), **good | {name: value})
        attempt(function, getattr(module, function), *good.values(), 1)
        for parameter in parameters_of(library, function):
            if "count" in parameter.options and isinstance(
                good.get(parameter.name), list | bytes | bytearray
            ):
                counter = parameters_of(library, function)[parameter.options["count"]].name
                if counter not in good:
                    continue
                with contextlib.suppress(ValueError):
                    getattr(module, function)(**good | {counter: COUNT + 50})
                    report["unexpected"].append(f"{function} took a count larger than {parameter.name}")
        mock.calls.clear()
    for name, (_, _, rows) in engine_of(library).tables.STRUCTS.items():
        for member, *_ in rows:
            struct = engine_of(library)[name]()
            for value in chance.sample(values, TRIES):
                attempt(f"{name}.{member} = {value!r}", setattr, struct, member, value)
                attempt(f"{name}.{member}", getattr, struct, member)
    sweep_classes(library, values)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

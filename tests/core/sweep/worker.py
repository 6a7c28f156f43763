"""Runs programs on one implementation, and records their outcomes. It survives their crashes.

Its arguments are the package, a JSON file of programs, and the file to write. Each line of
that is a program with a part of its outcome. The programs run in a child, which is replaced when it dies.
"""

import contextlib
import enum
import gc
import importlib
import json
import mmap
import os
import re
import signal
import sys
import warnings
from collections.abc import Set
from pathlib import Path

import numpy as np
from core.sweep.scene import Implementation, Scene, Unavailable, properties_of

PATIENCE = 30  # Seconds for one program
# Properties that differ from run to run, of which only the type and truth are kept.
VARYING = re.compile(r"(.*\.)?(handle|d?ptr|dst|src|id|tools_id|uuid|resource_handle)")
RACING = re.compile(r"([\w()]*\.)?(is_done|fds|last_prefetch_location|(used|reserved)_mem_\w+)")


def plain(value, is_varying=False):
    """What a program can tell of a value without asking for its properties, as JSON."""
    name = type(value).__name__.replace("_MemPool", "Pool")
    if isinstance(value, enum.Enum):
        return repr(value.value)
    if hasattr(value, "getPtr"):
        return f"{name}({bool(int(value))})" if hasattr(value, "__int__") else name
    if is_varying and value is not None:
        return f"{name}({bool(value)})"
    if value is None or isinstance(value, bool | int | float | str | bytes | np.generic | np.dtype):
        return repr(value)[:200]
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", *map(plain, value)]
    if isinstance(value, Set):
        return ["set", *sorted(map(plain, value), key=str)]
    return f"array({value.shape}, {value.dtype})" if isinstance(value, np.ndarray) else name


def observed(value, name):
    return "any" if RACING.fullmatch(name) else plain(value, bool(VARYING.fullmatch(name)))


def details(value):
    found = {}
    is_ours = re.match(r"cuda\w*\.core(?!\.system)", type(value).__module__) and not isinstance(
        value, enum.Enum
    )
    for name in properties_of(value) if is_ours and not hasattr(value, "getPtr") else ():
        try:
            found[name] = observed(getattr(value, name), name)
        except Exception:
            found[name] = "raises"
    return found


def attempt(scene, program, note):
    try:
        value = scene.run(program)
        note(value=observed(value, program))
    except Unavailable as error:
        note(unavailable=str(error)[:200])
    except Exception as error:
        note(
            raises=[kind.__name__ for kind in type(error).__mro__[:-3]] or ["Exception"],
            message=str(error)[:200],
        )
    else:
        with warnings.catch_warnings(action="ignore"):
            note(details=details(value))


def work(implementation, programs, position, log):
    device = implementation.names["Device"](0)
    device.set_current()
    memory_resource, driver = (
        device.memory_resource,
        importlib.import_module(f"{implementation.package}.bindings.driver"),
    )
    gc.freeze()
    for program in programs:

        def note(program=program, **facts):
            print(json.dumps([program, facts]), file=log, flush=True)

        position[0] += 1
        signal.alarm(PATIENCE)
        scene = Scene(implementation)
        with warnings.catch_warnings(record=True, action="always") as caught:
            attempt(scene, program, note)
            note(warns=sorted({each.category.__name__ for each in caught}))
            for name in ("body_builder", "builder", "new_builder"):
                with contextlib.suppress(Exception):
                    scene.get(name).end_building()
            status = driver.cuCtxSynchronize()[0]
            scene.clear()
            gc.collect()
        if status and (status := driver.cuCtxSynchronize()[0]):
            note(crash=f"the context fails with status {status}")
            return
        device.set_current()
        device.memory_resource = memory_resource


def main(package, listing, output):
    programs, implementation = json.loads(Path(listing).read_text()), Implementation(package)
    started = memoryview(mmap.mmap(-1, 4)).cast("i")
    with open(output, "a") as log:
        while (first := started[0]) < len(programs):
            if not (child := os.fork()):
                work(implementation, programs[first:], started, log)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if started[0] == first:
                sys.exit(f"{package} cannot start")
            if status:
                crash = signal.Signals(-status).name if status < 0 else f"exit status {status}"
                print(json.dumps([programs[started[0] - 1], {"crash": crash}]), file=log, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Runs the sweep in worker processes, and compares the outcomes. Each worker's record stays in the folder."""

import ast
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from core.sweep.programs import programs
from core.sweep.subjects import SOURCE, SUBJECTS

import cudakit
from cudakit import cpu

WORKERS = max(1, min(5, len(os.sched_getaffinity(0)) // 2))
_TWINS = {
    "handle": "allocation_handle",
    "descriptor": "buffer_descriptor",
    "event_descriptor": "event_descriptor",
}


def prepare(folder):
    """Both implementations load the same image. On the CPU device, the reference runs on our driver."""
    (folder / "kernels.cubin").write_bytes(bytes(cudakit.kernel(SOURCE, "idle").object_code.code))
    if cpu.is_selected():
        (folder / "libcuda.so.1").unlink(missing_ok=True)
        (folder / "libcuda.so.1").symlink_to(cpu.driver_path())


def read_outcomes(logs):
    found = defaultdict(dict)
    for log in logs:
        for program, facts in map(json.loads, log.read_text().splitlines()):
            found[program] |= facts
    return dict(found)


def outcomes(package, chosen, folder, workers=WORKERS):
    """Each program's outcome on `cuda` or `cudakit`."""
    paths = {"PYTHONPATH": Path(__file__).parents[2], "LD_LIBRARY_PATH": folder}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    for name, path in paths.items():
        environment[name] = os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))

    # A worker that imports must start an exporter, so those programs have their own workers.
    importing, local = [], []
    for program in chosen:
        (importing if re.search("(im|ex)ported", program) else local).append(program)
    groups = ((importing, -(-workers // 2)), (local, workers))
    shares = [group[number::count] for group, count in groups for number in range(count)]

    def run(number):
        listing, log = folder / f"{package}-{number}.json", folder / f"{package}-{number}.log"
        listing.write_text(json.dumps(shares[number]))
        log.write_text("")
        command = [sys.executable, "-m", "core.sweep.worker", package, listing, log]
        with open(folder / f"{package}-{number}.txt", "w+", errors="replace") as printed:
            done = subprocess.run(
                command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed
            )
            printed.seek(0)
            assert not done.returncode, printed.read()[-2000:]
        return log

    with ThreadPoolExecutor(len(shares)) as pool:
        return read_outcomes(list(pool.map(run, range(len(shares)))))


def all_programs(package, folder):
    """The programs for the properties that `package` has."""
    asked = {name: f"properties_of({name.replace('imported', 'shared')})" for name in SUBJECTS}
    asked |= {f"imported_{name}": f"properties_of({twin})" for name, twin in _TWINS.items()}
    found = outcomes(package, sorted(set(asked.values())), folder, workers=1)
    listed = {name: found[program].get("value") for name, program in asked.items()}
    return programs({name: [*map(ast.literal_eval, names[1:])] for name, names in listed.items() if names})


def both_outcomes(chosen, folder):
    """The reference's outcomes, and ours."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda package: outcomes(package, list(chosen), folder), ["cuda", "cudakit"]))


def difference(theirs, ours):
    """Words for how two outcomes differ, or None. Our exception may be of a subclass of the reference's."""
    if "crash" in ours:
        return "we crash"
    if "crash" in theirs:
        return "it crashes"
    # On the CPU device the reference has no CUDA runtime.
    if "unavailable" in theirs | ours or "cudaErrorInsufficientDriver" in theirs.get("message", ""):
        return None
    if "raises" in theirs:
        kind = theirs["raises"][0]
        if "raises" not in ours:
            return f"it raises {kind}"
        return None if kind in ours["raises"] else f"it raises {kind}, we {ours['raises'][0]}"
    if "raises" in ours:
        return "only we raise"
    if theirs["value"] != ours["value"]:
        return "differs"
    told = {name: value for name, value in theirs["details"].items() if value != "raises"}
    if names := [name for name, value in told.items() if ours["details"].get(name) != value]:
        return f"{', '.join(names)} differs"
    return None if theirs["warns"] == ours["warns"] else f"it warns {theirs['warns']}, we {ours['warns']}"


def differences(chosen, theirs, ours):
    """The label of each difference. Where the right call fails, a wrong argument is a second fault."""
    for program, right in chosen.items():
        words = difference(theirs[program], ours[program])
        is_second_fault = program != right and "value" not in theirs[right].keys() & ours[right].keys()
        if words and (not is_second_fault or "crash" in words):
            yield f"core.{program}: {words}"

"""No Python value crashes the interpreter, other than a number that is a wrong address."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from bindings.live_abuse import swept_arguments

PARTS = 4


def crashes(library, names, folder):
    tests = str(Path(__file__).parent.parent)
    path = os.pathsep.join(filter(None, [tests, os.environ.get("PYTHONPATH")]))
    found, calls, known = [], 0, set(names)
    while names:
        command = [sys.executable, "-m", "bindings.live_abuse", library, *names]
        done = subprocess.run(
            command,
            env=os.environ | {"PYTHONPATH": path},
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
        )
        cases = [line for line in done.stdout.splitlines() if line.partition(" ")[0] in known]
        calls += len(cases)
        assert cases or not done.returncode, done.stderr
        if done.returncode:
            found.append(f"{cases[-1]}: exit status {done.returncode} {done.stderr[-100:]}")
            print(found[-1], flush=True)
        names = names[names.index(cases[-1].partition(" ")[0]) + 1 :] if done.returncode else []
    assert calls
    return found


@pytest.mark.parametrize("library", ["nvrtc", "nvjitlink", "nvvm", "nvfatbin"])
def test_no_wrong_argument_crashes_a_compiler(library, tmp_path):
    assert not (found := crashes(library, swept_arguments(library), tmp_path)), "\n".join(found)


@pytest.mark.device
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("library", ["driver", pytest.param("runtime", marks=pytest.mark.gpu)])
def test_no_wrong_argument_crashes_the_driver(library, part, tmp_path):
    assert not (found := crashes(library, swept_arguments(library, part, PARTS), tmp_path)), "\n".join(found)

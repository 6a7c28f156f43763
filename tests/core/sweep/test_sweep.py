"""Runs thousands of small programs, most of them with one wrong argument, on the reference and on cudakit.

On the CPU device the reference runs on our driver. The records of both stay in pytest's temporary folder.
"""

import pytest
from core.sweep import running
from core.sweep.programs import own_programs
from differences import is_declared

pytestmark = pytest.mark.timeout(900)


def test_core_does_what_the_reference_does_and_never_crashes(device, tmp_path):
    running.prepare(tmp_path)
    programs = running.all_programs("cuda", tmp_path)
    theirs, ours = running.both_outcomes(programs, tmp_path)
    assert sum("value" in outcome for outcome in theirs.values()) > 3000
    undeclared = [label for label in running.differences(programs, theirs, ours) if not is_declared(label)]
    assert not undeclared, "\n".join(undeclared)


def test_no_strange_argument_crashes_core(device, tmp_path):
    running.prepare(tmp_path)
    found = running.outcomes("cudakit", own_programs(), tmp_path)
    assert sum("raises" in outcome for outcome in found.values()) > 1000
    # The CPU device reports a made-up handle, on which NVIDIA's driver would crash.
    crashes = [
        f"{program}: {outcome}"
        for program, outcome in found.items()
        if "crash" in outcome
        or ("float" in program and "is not that of a live" in outcome.get("message", ""))
    ]
    assert not crashes, "\n".join(crashes)

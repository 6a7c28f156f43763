"""Runs numba-cuda's own driver tests on NVIDIA's packages and on cudakit, and prints where they differ.

It needs a GPU: python tests/dropin/numba_driver_tests.py [FOLDER_OF_NUMBA_TESTS] [PYTEST_OPTION ...]
"""

import collections
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

# Its tests ask for this fixture, which its wheel leaves out.
CONFTEST = """
import pytest

@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    request.cls._dump_failed_filechecks = False
"""
# These take gigabytes of managed memory, one of them more than the device has.
OPTIONS = ["-q", "--tb=short", "-k", "not subscribe", "--import-mode=importlib"]
PYTHONS = {"reference": [sys.executable], "cudakit": [sys.executable, "-m", "cudakit", "run"]}


def outcomes(report):
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        verdicts = [(part.tag, part.text) for part in case if part.tag in ("failure", "error", "skipped")]
        found[f"{case.get('classname')}.{case.get('name')}"] = verdicts[0] if verdicts else ("passed", "")
    return found


def main(folder="cudadrv", *options):
    tests = Path(find_spec("numba_cuda").origin).parent / "numba" / "cuda" / "tests"
    with tempfile.TemporaryDirectory() as work:
        shutil.copytree(tests, Path(work, "tests"))
        Path(work, "conftest.py").write_text(CONFTEST)
        pytest = ["-m", "pytest", f"tests/{folder}", *OPTIONS, *options]
        runs = [
            subprocess.Popen(
                [*python, *pytest, f"--junitxml={name}.xml"], cwd=work, stdout=subprocess.DEVNULL
            )
            for name, python in PYTHONS.items()
        ]
        for run in runs:
            run.wait()
        theirs, ours = (outcomes(Path(work, f"{name}.xml")) for name in PYTHONS)
    for name, found in zip(PYTHONS, (theirs, ours), strict=True):
        print(name, dict(collections.Counter(verdict for verdict, _ in found.values())))
    differences = 0
    for test in sorted(theirs | ours):
        (before, old_text), (after, new_text) = (found.get(test, ("absent", "")) for found in (theirs, ours))
        differences += before != after
        if before != after or after in ("failure", "error"):
            print(
                f"\n{test}: {before} on the reference, {after} on cudakit\n{(new_text or old_text)[-1500:]}"
            )
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

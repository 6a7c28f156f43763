"""Runs each page's Python blocks, top to bottom, and each example."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONAL_IMPORT = re.compile(r"^(?:import|from) (torch|jax|cupy|numba|dask|mpi4py)\b", re.MULTILINE)


def case(path):
    text = path.read_text(encoding="utf-8")
    program = "\n".join(BLOCK.findall(text)) if path.suffix == ".md" else text
    libraries = set(OPTIONAL_IMPORT.findall(program))
    missing = sorted(name for name in libraries if not importlib.util.find_spec(name))
    marks = [pytest.mark.skipif(bool(missing), reason=f"needs {missing}")]
    needs_cuda_tensors = "torch" in libraries and not re.search(r"is_selected|import DEVICE", program)
    if libraries & {"cupy", "numba"} or needs_cuda_tensors or "needs a gpu" in program.lower():
        marks.append(pytest.mark.gpu)
    return pytest.param(program, id=path.name, marks=marks)


def run(folder, program, *launcher, **variables):
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)  # Some import others.
    (folder / "program.py").write_text(program, encoding="utf-8")
    command = [*launcher, sys.executable, "program.py"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=100
    )
    if done.stderr.startswith("This example needs"):
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


PAGES = [case(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
EXAMPLES = [case(path) for path in sorted(ROOT.glob("examples/*.py"))]


@pytest.mark.parametrize(
    "program", [each for each in PAGES + EXAMPLES if each.values[0] and "mpi_" not in each.id]
)
def test_it_runs(device, tmp_path, program):
    run(tmp_path, program)


@pytest.mark.parametrize("program", [each for each in EXAMPLES if "mpi_" in each.id])
def test_mpi_ranks_share_out_the_devices(device, tmp_path, program):
    mpirun = shutil.which("mpirun", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if mpirun is None:
        pytest.skip("needs mpirun")
    as_root = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }  # Open MPI asks, in containers.
    printed = run(tmp_path, program, mpirun, "-n", "2", CUDAKIT_CPU_DEVICES="2", **as_root)
    on_cpu = os.environ.get("CUDAKIT_DEVICE") == "cpu"
    count = 2 if on_cpu else len(device.get_all_devices())
    assert f"2 ranks on devices [0, {1 % count}] match NumPy." in printed

"""Libraries written for NVIDIA's packages, unedited. The programs in clients/ also pass on NVIDIA's."""

from importlib import metadata
from pathlib import Path

import pytest

CLIENTS = Path(__file__).with_name("clients")

# Runs a program, and then shows that it used cudakit and no module of NVIDIA's.
WATCHED = """
import runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
packages = ("cuda.core", "cuda.bindings", "cuda.pathfinder")
files = [getattr(sys.modules[name], "__file__", None) for name in list(sys.modules) if name.startswith(packages)]
import cudakit
assert any(files) and all(file.startswith(cudakit.__path__[0]) for file in files if file), files
"""


def case(program, *distributions, gpu=True):
    marks = [pytest.mark.gpu] if gpu else []
    for name in distributions:
        if not any(metadata.distributions(name=name)):
            marks.append(pytest.mark.skip(reason=f"needs {name}"))
    return pytest.param(program, marks=marks)


@pytest.mark.parametrize(
    "program",
    [
        case("numba_compile", "numba-cuda", gpu=False),
        case("numba_kernels", "numba-cuda"),
        case("numba_linking", "numba-cuda"),
        case("numba_foreign_arrays", "numba-cuda", "cupy-cuda13x"),
        case("cupy_arrays", "cupy-cuda13x"),
        case("cccl_algorithms", "cuda-cccl", "cupy-cuda13x"),
        case("nvmath_products", "nvmath-python", "cupy-cuda13x"),
    ],
)
def test_a_client_runs_unedited(cudakit_run, program):
    assert "Traceback" not in cudakit_run("-c", WATCHED, CLIENTS / f"{program}.py").stderr

"""Libraries written for NVIDIA's packages, unedited. The programs in clients/ also pass on NVIDIA's."""

import functools
import os
from importlib import metadata
from pathlib import Path

import numpy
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
assert "/cuda/bindings/" not in open("/proc/self/maps").read()
"""


def case(value, *distributions, gpu=True):
    marks = [pytest.mark.gpu] if gpu else []
    for name in distributions:
        if not any(metadata.distributions(name=name)):
            marks.append(pytest.mark.skip(reason=f"needs {name}"))
    if "numba-cuda" in distributions and not hasattr(numpy, "row_stack"):
        marks.append(pytest.mark.skip(reason="numba-cuda needs NumPy older than 2.5, on the reference too"))
    if value in ("cupy_arrays", "nvmath_products") and os.environ.get("CUDAKIT_TOOLKIT") == "12":
        marks.append(pytest.mark.skip(reason="needs CUDA 13's cuBLAS, which CUDAKIT_TOOLKIT=12 hides"))
    return pytest.param(value, marks=marks)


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
        case("rmm_pool", "rmm-cu13"),
        case("communication_imports", "nccl4py", "nvshmem4py-cu13", gpu=False),
    ],
)
def test_a_client_runs_unedited(cudakit_run, program):
    assert "Traceback" not in cudakit_run("-c", WATCHED, CLIENTS / f"{program}.py").stderr


@pytest.mark.parametrize("device_kind", [case("cpu", "numba-cuda", gpu=False)])
def test_numba_imports_on_the_cpu_device(cudakit_run, device_kind):
    cudakit_run("-c", "import numba.cuda", CUDAKIT_DEVICE=device_kind)


@pytest.mark.parametrize("first", [case("cudakit", "numba-cuda"), case("reference", "numba-cuda")])
def test_numbas_cache_is_shared_with_runs_on_the_reference(cudakit_run, run_python, tmp_path, first):
    runs = [functools.partial(cudakit_run, "-c"), run_python]
    program = f"import sys; sys.path.append({str(CLIENTS)!r}); import numba_cache"
    in_order = runs if first == "cudakit" else runs[::-1]
    assert [int(run(program, NUMBA_CACHE_DIR=tmp_path).stdout) for run in in_order] == [0, 1]

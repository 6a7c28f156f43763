"""What works on the oldest supported driver, which the CPU device impersonates."""

import re
from pathlib import Path

import pytest

import cudakit.core
from cudakit.bindings._generated.entry_points import DRIVER
from cudakit.pathfinder._floors import FLOORS

MAJOR, MINOR = min(FLOORS["driver"].values())
OLDEST = {"CUDAKIT_DEVICE": "cpu", "CUDAKIT_CPU_DRIVER_VERSION": MAJOR * 1000 + MINOR * 10}

# Only an optional feature calls these, and on an older driver it raises an error with both versions.
OPTIONAL = {
    "cuDevSmResourceSplit",
    "cuMemDiscardAndPrefetchBatchAsync",
    "cuMemDiscardBatchAsync",
    "cuMemGetMemPool",
    "cuMemPrefetchBatchAsync",
    "cuMemcpyBatchAsync",
    "cuGraphExecGetId",
    "cuGraphGetId",
    "cuGraphNodeGetLocalId",
    "cuGraphNodeGetParams",
    "cuGraphNodeGetToolsId",
    "cuKernelGetParamCount",
}

pytestmark = pytest.mark.cpu


def functions_named_in_core():
    paths = Path(cudakit.core.__file__).parent.rglob("*.p*")
    sources = (path for path in paths if path.suffix not in (".pyc", ".pyi"))  # A stub lists every function.
    return sorted(
        {name for path in sources for name in re.findall(r"\bcu[A-Z]\w+", path.read_text())} & set(DRIVER)
    )


def test_the_driver_functions_that_core_uses_resolve(run_python):
    names = functions_named_in_core()
    assert "cuLaunchKernelEx" in names
    program = f"""
        from cudakit.bindings._loader import FunctionNotFoundError, address_of
        for name in {names}:
            try:
                address_of("driver", name)
            except FunctionNotFoundError:
                print(name)
    """
    lacking = run_python(program, **OLDEST).stdout.split()
    assert set(lacking) - OPTIONAL == set(), "give these a fallback, or list them in OPTIONAL"


def test_a_kernel_runs_and_is_timed(run_python):
    program = """
        import cudakit
        from cudakit.core import Device
        with Device(0) as device, device.create_stream() as stream:
            start = stream.record(options={"timing_enabled": True})
            out = cudakit.zeros(4, "int32")
            cudakit.kernel("__global__ void count(int* out) { out[threadIdx.x] = threadIdx.x; }")[1, 4](out)
            end = stream.record(options={"timing_enabled": True})
            end.sync()
            print(out.to_numpy().tolist(), end - start >= 0)
    """
    assert run_python(program, **OLDEST).stdout == "[0, 1, 2, 3] True\n"


def test_a_newer_function_names_both_versions(run_python):
    program = "from cudakit.bindings import driver; driver.cuStreamGetDevice(0)"
    last_line = run_python(program, check=False, **OLDEST).stderr.splitlines()[-1]
    assert re.search(rf"cuStreamGetDevice.*12\.8.*{MAJOR}\.{MINOR}", last_line)


def test_an_older_driver_is_refused(run_python):
    older = OLDEST | {"CUDAKIT_CPU_DRIVER_VERSION": OLDEST["CUDAKIT_CPU_DRIVER_VERSION"] - 10}
    done = run_python("from cudakit.core import Device; Device(0)", check=False, **older)
    assert f"VersionError: cudakit needs a driver for CUDA {MAJOR}.{MINOR} or later" in done.stderr

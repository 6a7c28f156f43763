import pickle

import pytest

import cudakit
from cudakit.core import CUDAError, CUDAOutOfMemoryError, NVRTCError


def test_importing_touches_neither_the_driver_nor_numpy(run_python):
    program = """
        import sys
        from cudakit.core import Device, Program, launch
        print("numpy" in sys.modules, any("libcuda" in line for line in open("/proc/self/maps")))
    """
    assert run_python(program).stdout == "False False\n"


def test_importing_does_without_typing_which_is_slow_to_import(run_python):
    program = """
        import sys
        sys.modules["typing"] = None
        from cudakit.core import Device, Program, launch
        print(Device.__name__)
    """
    assert run_python(program).stdout == "Device\n"


@pytest.mark.parametrize("module", [cudakit, cudakit.core, cudakit.core.utils, cudakit.core.typing])
def test_every_public_name_is_there(module):
    assert set(module.__all__) <= set(dir(module))
    for name in module.__all__:
        assert getattr(module, name) is not None, name
    assert not hasattr(module, "nonsense")


def test_with_no_gpu_the_error_mentions_the_cpu_device(run_python):
    program = "import cudakit; cudakit.core.Device()"
    done = run_python(program, check=False, CUDAKIT_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert "CUDAKIT_DEVICE=cpu" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "error",
    [
        CUDAError("bad", 1, "cuInit"),
        CUDAOutOfMemoryError("full", 2, "cuMemAlloc"),
        NVRTCError("no", 6, "f", "log"),
    ],
)
def test_errors_pickle_whole(error):
    twin = pickle.loads(pickle.dumps(error))
    assert (type(twin), twin.args, vars(twin)) == (type(error), error.args, vars(error))

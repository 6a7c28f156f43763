"""Which function each name resolves to. The CPU device stands in for drivers of several versions."""

import pytest

OLD_DRIVER = {"CUDAKIT_DEVICE": "cpu", "CUDAKIT_CPU_DRIVER_VERSION": 12040}


def test_a_function_that_the_driver_lacks_names_both_versions(run_python):
    done = run_python(
        "from cudakit.bindings import driver; driver.cuCtxCreate(None, 0, 0)", check=False, **OLD_DRIVER
    )
    last_line = done.stderr.splitlines()[-1]
    assert all(part in last_line for part in ("cuCtxCreate", "12.5", "12.4"))


def test_an_older_version_with_the_same_signature_stands_in(run_python):
    run_python(
        "from cudakit.bindings._loader import address_of; assert address_of('driver', 'cuEventElapsedTime')",
        **OLD_DRIVER,
    )


def test_the_runtime_refuses_the_cpu_device(run_python):
    done = run_python(
        "from cudakit.bindings import runtime; runtime.cudaFree(0)", check=False, CUDAKIT_DEVICE="cpu"
    )
    assert "cannot run on the CPU device" in done.stderr


def test_an_older_major_driver_is_warned_of_once(run_python):
    program = """
        import warnings
        from cudakit.bindings.utils import warn_if_cuda_major_version_mismatch as check
        warnings.simplefilter("always")
        check(), check()
    """
    assert run_python(program, **OLD_DRIVER).stderr.count("the driver is for CUDA 12") == 1
    assert not run_python(program, **OLD_DRIVER, CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING=1).stderr


@pytest.mark.parametrize(("switch", "suffix"), [(1, "_ptsz"), ("false", "")])
def test_the_runtime_has_its_own_per_thread_functions(run_python, switch, suffix):
    program = f"""
        import ctypes
        from cudakit.bindings import _loader
        address = _loader.address_of("runtime", "cudaStreamQuery")
        assert address == ctypes.cast(_loader._opened["runtime"].cudaStreamQuery{suffix}, ctypes.c_void_p).value
    """
    run_python(program, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=switch, CUDAKIT_DEVICE=None)


def test_a_destructor_can_make_a_functions_first_call_at_exit(run_python):
    program = """
        from cudakit.bindings import driver

        class Owner:
            def __del__(self):
                print(driver.cuDevicePrimaryCtxRelease(0)[0].name)

        driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(0)
        owner = Owner()
    """
    done = run_python(program, CUDAKIT_DEVICE="cpu")
    assert (done.stdout, done.stderr) == ("CUDA_SUCCESS\n", "")


@pytest.mark.gpu
def test_the_default_stream_can_be_each_threads_own(run_python):
    program = """
        from cudakit.bindings import driver as d
        d.cuInit(0)
        d.cuCtxSetCurrent(d.cuDevicePrimaryCtxRetain(0)[1])
        print(d.cuStreamGetId(0) == d.cuStreamGetId(d.CU_STREAM_PER_THREAD))
    """
    assert run_python(program).stdout == "False\n"
    assert run_python(program, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1).stdout == "True\n"

"""The private names that clients use behave as NVIDIA's do: each program prints the same on both."""

import pytest

PROGRAMS = {
    "handle_return": """
from cuda.bindings import nvrtc, runtime
from cuda.core._utils.cuda_utils import CUDAError, NVRTCError, driver, handle_return
print([handle_return((driver.CUresult.CUDA_SUCCESS, *range(count))) for count in range(3)])
program = handle_return(nvrtc.nvrtcCreateProgram(b"int broken = ;", b"bad.cu", 0, [], []))
for result, handle in [(nvrtc.nvrtcCompileProgram(program, 0, []), program), ((runtime.cudaError_t(1),), None)]:
    try:
        handle_return(result, handle)
    except CUDAError as error:
        print(type(error).__name__, result[0].name in str(error), "bad.cu(1): error" in str(error))
""",
    "function pointers": """
from cuda.bindings._internal import nvjitlink, nvvm
from cuda.bindings._internal.utils import NotSupportedError
from ctypes import CFUNCTYPE, byref, c_int, c_void_p
for module, name in [(nvjitlink, "__nvJitLinkVersion"), (nvvm, "__nvvmVersion")]:
    major, minor = c_int(), c_int()
    function = CFUNCTYPE(c_int, c_void_p, c_void_p)(module._inspect_function_pointer(name))
    print(function(byref(major), byref(minor)), major.value > 0)
print(issubclass(NotSupportedError, RuntimeError))
""",
    "a view's layout": """
import numpy
from cuda.core._memoryview import StridedMemoryView
whole = numpy.zeros((3, 4, 5), numpy.float32)
parts = [whole[::2], whole[::-1], whole[:1, :1], whole[:0], whole[0, 0, 0, ...]]
for array in [whole, whole.T, whole.swapaxes(0, 1), *parts]:
    layout = StridedMemoryView.from_dlpack(array, stream_ptr=-1)._layout
    print(layout.strides_in_bytes, layout.is_contiguous_c, layout.is_contiguous_f, layout.is_contiguous_any)
""",
    "enums and handles": """
from cuda.bindings import driver
from cuda.bindings._internal._fast_enum import FastEnum, FastEnumMetaclass
from cuda.pathfinder import load_nvidia_dynamic_lib
print(isinstance(driver.CUresult(0), FastEnum), isinstance(driver.CUresult, FastEnumMetaclass))
print(load_nvidia_dynamic_lib("nvrtc")._handle_uint > 0)
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_behaves_as_in_the_reference(run_python, cudakit_run, name):
    ours = cudakit_run("-c", PROGRAMS[name], CUDAKIT_DEVICE=None).stdout
    assert ours == run_python(PROGRAMS[name]).stdout != ""


def test_handle_return_raises_the_drivers_status(device, cudakit_run):
    program = """
import pytest
from cuda.core._utils.cuda_utils import CUDAError, driver, handle_return
handle_return(driver.cuInit(0))
with pytest.raises(CUDAError, match="CUDA_ERROR_INVALID_DEVICE"):
    handle_return(driver.cuDeviceGet(99))
"""
    cudakit_run("-c", program)

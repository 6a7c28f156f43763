def test_a_client_may_unload_the_library_whose_handle_it_took(device, cudakit_run):
    program = """
from cuda.bindings import driver
from cuda.core import Device, Program
Device().set_current()
for _ in range(3):
    code = Program("__global__ void nothing() {}", "c++").compile("cubin")
    handle, kernel = code.handle, code.get_kernel("nothing")
    del code, kernel
    assert driver.cuLibraryGetKernelCount(handle) == (0, 1)
    assert driver.cuLibraryUnload(handle) == (0,)
"""
    assert cudakit_run("-c", program).stderr == ""

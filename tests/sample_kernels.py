"""Kernels and a stream gate that several tests share. Each kernel compiles once in a process."""

import contextlib
import ctypes
import threading

import cudakit

saxpy = cudakit.kernel("""
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}""")

fill = cudakit.kernel('extern "C" __global__ void fill(int* out, int value) { out[threadIdx.x] = value; }')


@contextlib.contextmanager
def stalled(stream, seconds=20):
    """Holds up a stream's later work, with a host callback, until the block ends or `seconds` have passed."""
    from cudakit.bindings import driver

    gate = threading.Event()
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: gate.wait(seconds) and None)
    handle, address = stream.__cuda_stream__()[1], ctypes.cast(callback, ctypes.c_void_p).value
    assert driver.cuLaunchHostFunc(handle, driver.CUhostFn(address), 0)[0] == 0
    try:
        yield
    finally:
        gate.set()
        driver.cuStreamSynchronize(handle)

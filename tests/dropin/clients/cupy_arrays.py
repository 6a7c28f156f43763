"""CuPy, which finds NVRTC, its headers, cuBLAS and cuFFT through the pathfinder."""

import os
import tempfile

import numpy

with tempfile.TemporaryDirectory() as empty:
    # A cached kernel would need no compiler.
    os.environ["CUPY_CACHE_DIR"] = empty
    import cupy

    a = numpy.random.default_rng(1).random((64, 64))
    on_device = cupy.asarray(a)
    numpy.testing.assert_allclose((cupy.sin(on_device) + 1).sum(axis=0).get(), (numpy.sin(a) + 1).sum(axis=0))
    numpy.testing.assert_allclose((on_device @ on_device).get(), a @ a)
    numpy.testing.assert_allclose(cupy.fft.fft(on_device).get(), numpy.fft.fft(a), atol=1e-10)

    source = """#include <cuda_fp16.h>
    extern "C" __global__ void halve(__half* x) { x[threadIdx.x] = __float2half(threadIdx.x / 2.f); }"""
    halves = cupy.empty(8, cupy.float16)
    cupy.RawKernel(source, "halve")((1,), (8,), (halves,))
    assert halves.get().tolist() == [i / 2 for i in range(8)]

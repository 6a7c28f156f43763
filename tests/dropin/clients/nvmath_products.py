"""A matrix product and an FFT from nvmath-python. For NumPy operands it makes its own buffers and copies."""

import cupy
import numpy
import nvmath

rng = numpy.random.default_rng(1)
a, b = rng.random((96, 64)), rng.random((64, 80))
signal = a + 1j * a[::-1]

for place in (cupy.asarray, numpy.asarray):
    product = nvmath.linalg.advanced.matmul(place(a), place(b))
    numpy.testing.assert_allclose(cupy.asnumpy(product), a @ b)
    spectrum = nvmath.fft.fft(place(signal), axes=[1], execution="cuda")
    numpy.testing.assert_allclose(cupy.asnumpy(spectrum), numpy.fft.fft(signal), atol=1e-10)

# A strided operand needs nvmath's own copy kernel, which it compiles and launches through core.
spectrum = nvmath.fft.fft(signal[::2, ::2], axes=[0], execution="cuda")
numpy.testing.assert_allclose(spectrum, numpy.fft.fft(signal[::2, ::2], axis=0), atol=1e-10)

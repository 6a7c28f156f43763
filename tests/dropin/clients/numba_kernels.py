"""numba-cuda's kernels, device arrays, streams and events."""

import numpy
from numba import cuda, float32

rng = numpy.random.default_rng(1)
x, y = rng.random((2, 100_000), numpy.float32)


@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] += a * x[i]


@cuda.jit
def total(values, result):
    tile = cuda.shared.array(0, float32)
    i, lane = cuda.grid(1), cuda.threadIdx.x
    tile[lane] = values[i] if i < values.size else 0
    cuda.syncthreads()
    if lane == 0:
        for k in range(cuda.blockDim.x):
            cuda.atomic.add(result, 0, tile[k])


@cuda.jit(debug=True, opt=False)
def fail(limit):
    if cuda.threadIdx.x > limit:
        raise ValueError("past the limit")


# NumPy arrays are copied there and back.
result = y.copy()
saxpy[391, 256](2.0, x, result)
numpy.testing.assert_allclose(result, y + 2 * x, rtol=1e-6)

# A strided view of a device array.
on_device = cuda.to_device(y)
saxpy.forall(len(x) // 2)(numpy.float32(3), cuda.to_device(x)[::2], on_device[1::2])
numpy.testing.assert_allclose(on_device.copy_to_host()[1::2], y[1::2] + 3 * x[::2], rtol=1e-6)

# Two streams, ordered by an event, with pinned memory and dynamic shared memory.
first, second, start, done = cuda.stream(), cuda.stream(), cuda.event(), cuda.event()
pinned = cuda.pinned_array(1, numpy.float64)
values, summed = cuda.to_device(y, first), cuda.to_device(numpy.zeros(1), first)
start.record(first)
saxpy[391, 256, first](2.0, cuda.to_device(x, first), values)
done.record(first)
done.wait(second)
total[391, 256, second, 256 * 4](values, summed)
summed.copy_to_host(pinned, second)
second.synchronize()
numpy.testing.assert_allclose(pinned[0], (y + 2 * x).sum(dtype=numpy.float64), rtol=1e-6)
assert start.elapsed_time(done) > 0

try:
    fail[1, 32](7)
except ValueError as error:
    assert "past the limit" in str(error)
else:
    raise AssertionError("the kernel's exception was lost")

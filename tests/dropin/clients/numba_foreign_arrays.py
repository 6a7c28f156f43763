"""numba-cuda kernels on arrays that are not its own, which it reads through StridedMemoryView."""

import cupy
import numpy
from cuda.core import Device
from cuda.core.utils import StridedMemoryView
from numba import cuda


@cuda.jit
def number(table):
    row, column = cuda.grid(2)
    if row < table.shape[0] and column < table.shape[1]:
        table[row, column] = 10 * row + column


@cuda.jit
def count(values):
    values[cuda.grid(1)] = cuda.grid(1)


for table in [cupy.zeros((4, 6)), cupy.zeros((6, 4)).T, cupy.zeros((8, 12))[::2, ::2]]:
    number[1, (8, 8)](table)
    numpy.testing.assert_array_equal(table.get(), 10 * numpy.arange(4)[:, None] + numpy.arange(6))

values = cupy.zeros(32, cupy.int32)
count[1, 32](StridedMemoryView.from_dlpack(values, stream_ptr=-1))
assert values.get().tolist() == list(range(32))

device = Device()
device.set_current()
stream = device.create_stream()
buffer = device.allocate(32, stream=stream)
count[1, 32, stream](buffer)
stream.sync()
assert cupy.from_dlpack(buffer).get().tolist() == list(range(32))

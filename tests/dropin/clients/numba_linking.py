"""numba-cuda kernels that call CUDA C++ and PTX, linked with and without link-time optimisation."""

import numpy
from cuda.core import Device, Program, ProgramOptions
from numba import cuda

SOURCE = 'extern "C" __device__ int triple(int* result, int x) { *result = 3 * x; return 0; }'
options = ProgramOptions(arch=f"compute_{Device().arch}", relocatable_device_code=True)
ptx = Program(SOURCE, "c++", options).compile("ptx").code
triple = cuda.declare_device("triple", "int32(int32)")


def apply(values):
    values[cuda.grid(1)] = triple(values[cuda.grid(1)])


for code, lto in [
    (cuda.CUSource(SOURCE), False),
    (cuda.CUSource(SOURCE), True),
    (cuda.PTXSource(ptx), False),
]:
    values = cuda.to_device(numpy.arange(64, dtype=numpy.int32))
    cuda.jit(link=[code], lto=lto)(apply)[2, 32](values)
    assert values.copy_to_host().tolist() == list(range(0, 192, 3))

"""A whole program: 1,000 Jacobi steps on torch tensors, two small launches each, written for each library.

Each does outside the loop all that it can: its launch's shape, its scalars, and for the reference its addresses.
"""

import cuda.core
import cupy
import numpy as np
import torch
import triton
import triton.language as tl

import cudakit

SIZE, STEPS, BLOCK = 4096, 1000, 256
GRID = SIZE // BLOCK

# Solves 3 x[i] - x[i-1] - x[i+1] = b[i], with x zero outside.
SOURCE = """
extern "C" __global__ void residual(const float* x, const float* b, float* r, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) r[i] = b[i] - 3 * x[i] + (i > 0 ? x[i - 1] : 0) + (i < n - 1 ? x[i + 1] : 0);
}
extern "C" __global__ void update(float* x, const float* r, float weight, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += weight * r[i];
}"""
NAMES = ("residual", "update")


def with_cudakit(x, b, r):
    residual, update = (cudakit.kernel(SOURCE, name)[GRID, BLOCK] for name in NAMES)

    def solve():
        for _ in range(STEPS):
            residual(x, b, r, SIZE)
            update(x, r, 1 / 3, SIZE)

    return solve


def with_cudakit_captured(x, b, r):
    stream = cudakit.core.Device().create_stream(torch.cuda.current_stream())
    solve = with_cudakit(x, b, r)
    with stream.capture() as graph:
        solve()
    return lambda: graph.launch(stream)


def with_reference(x, b, r):
    device = cuda.core.Device()
    device.set_current()
    stream = device.create_stream(torch.cuda.current_stream())
    code = cuda.core.Program(SOURCE, "c++", cuda.core.ProgramOptions(arch=f"sm_{device.arch}")).compile(
        "cubin"
    )
    residual, update = map(code.get_kernel, NAMES)
    config, launch = cuda.core.LaunchConfig(grid=GRID, block=BLOCK), cuda.core.launch
    x, b, r = (tensor.data_ptr() for tensor in (x, b, r))
    size, weight = np.int32(SIZE), np.float32(1 / 3)

    def solve():
        for _ in range(STEPS):
            launch(stream, config, residual, x, b, r, size)
            launch(stream, config, update, x, r, weight, size)

    return solve


def with_cupy(*tensors):
    cupy.cuda.Stream.from_external(torch.cuda.current_stream()).use()
    residual, update = (cupy.RawKernel(SOURCE, name) for name in NAMES)
    x, b, r = map(cupy.from_dlpack, tensors)
    grid, block, size, weight = (GRID,), (BLOCK,), np.int32(SIZE), np.float32(1 / 3)

    def solve():
        for _ in range(STEPS):
            residual(grid, block, (x, b, r, size))
            update(grid, block, (x, r, weight, size))

    return solve


@triton.jit
def triton_residual(x, b, r, n, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    neighbours = tl.load(x + i - 1, (i > 0) & (i < n), 0) + tl.load(x + i + 1, i < n - 1, 0)
    tl.store(r + i, tl.load(b + i, i < n) - 3 * tl.load(x + i, i < n) + neighbours, i < n)


@triton.jit
def triton_update(x, r, weight, n, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(x + i, tl.load(x + i, i < n) + weight * tl.load(r + i, i < n), i < n)


def with_triton(x, b, r):
    residual, update = triton_residual[(GRID,)], triton_update[(GRID,)]

    def solve():
        for _ in range(STEPS):
            residual(x, b, r, SIZE, BLOCK)
            update(x, r, 1 / 3, SIZE, BLOCK)

    return solve


WRITERS = {
    "cudakit": with_cudakit,
    "cudakit, captured": with_cudakit_captured,
    "reference": with_reference,
    "CuPy": with_cupy,
    "Triton": with_triton,
}


def solvers():
    """Each library's solver, once it has been seen to give the right answer."""
    x, b, r = (torch.rand(SIZE, device="cuda") for _ in range(3))
    ready = {name: writer(x, b, r) for name, writer in WRITERS.items()}
    for solve in ready.values():
        x.zero_()
        solve()
        padded = torch.nn.functional.pad(x, (1, 1))
        torch.testing.assert_close(3 * x - padded[:-2] - padded[2:], b)
    return ready

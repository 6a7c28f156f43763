"""Solves a linear system by Jacobi iteration in one launch: the device itself decides when to stop."""

import numpy as np

import cudakit
from cudakit.core import Device

kernels = cudakit.module("""
extern "C" __device__ void cudaGraphSetConditional(cudaGraphConditionalHandle, unsigned);

// Finds the next guess, and adds up the squares of this one's residual.
__global__ void sweep(const double* a, const double* b, const double* x, double* next, double* error, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n) return;
    double residual = b[row];
    for (int column = 0; column < n; ++column) residual -= a[row * n + column] * x[column];
    next[row] = x[row] + residual / a[row * n + row];
    atomicAdd(error, residual * residual);
}

__global__ void decide(cudaGraphConditionalHandle again, double* error, int* sweeps, double tolerance, int most) {
    cudaGraphSetConditional(again, ++*sweeps < most && sqrt(*error) > tolerance);
    *error = 0;
}
""")

n, tolerance, most_sweeps = 256, 1e-10, 1000
random = np.random.default_rng(0)
matrix, right_side = random.random((n, n)), random.random(n)
matrix += np.diag(1.5 * matrix.sum(axis=1))  # A dominant diagonal makes the iteration converge.

a, b = cudakit.to_device(matrix), cudakit.to_device(right_side)
x, guess, error, sweeps = cudakit.zeros(n), cudakit.empty(n), cudakit.zeros(1), cudakit.zeros(1, np.int32)

device = Device()
builder = device.create_graph_builder().begin_building()
again = builder.create_condition(default_value=1)
body = builder.while_loop(again).begin_building()
kernels.sweep.over(n, stream=body)(a, b, x, guess, error, n)
x.buffer.copy_from(guess.buffer, stream=body)
kernels.decide[1, 1, body](again, error, sweeps, tolerance, most_sweeps)
body.end_building()
graph = builder.end_building().complete()

device.sync()  # The arrays were zeroed on another stream.
graph.launch(device.create_stream())

np.testing.assert_allclose(x.to_numpy(), np.linalg.solve(matrix, right_side), atol=tolerance)
count = sweeps.to_numpy()[0]
assert 1 < count < most_sweeps
print(f"One launch made {count} sweeps, and its solution matches NumPy's.")

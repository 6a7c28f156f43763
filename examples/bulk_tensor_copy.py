"""Transposes a matrix in tiles that Hopper's bulk copy engine fetches. Needs a GPU of compute capability 9.0."""

import numpy as np

import cudakit
from cudakit.core import Device
from cudakit.core.utils import StridedMemoryView

TILE = 32
transpose = cudakit.kernel(
    r"""
struct alignas(64) TensorMap { char opaque[128]; };

__global__ void transpose(const __grid_constant__ TensorMap matrix, float* out, int rows, int columns) {
    __shared__ alignas(128) float tile[TILE][TILE];
    __shared__ alignas(8) unsigned long long arrived;
    unsigned barrier = __cvta_generic_to_shared(&arrived);
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        // One thread asks for the whole tile. What lies outside the matrix arrives as zeros.
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(barrier) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     :: "r"(barrier), "r"(unsigned(sizeof tile)) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];"
                     :: "r"(unsigned(__cvta_generic_to_shared(tile))), "l"(&matrix), "r"(left), "r"(top), "r"(barrier)
                     : "memory");
    }
    __syncthreads();
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier) : "memory");
    int row = top + threadIdx.x, column = left + threadIdx.y;
    if (row < rows && column < columns) out[column * rows + row] = tile[threadIdx.x][threadIdx.y];
}""",
    define_macro={"TILE": TILE},
)

rows, columns = 1000, 300
matrix = np.random.default_rng(0).random((rows, columns), dtype=np.float32)

Device().set_current()
view = StridedMemoryView.from_any_interface(cudakit.to_device(matrix), stream_ptr=-1)
out = cudakit.empty((columns, rows), np.float32)
grid = (-(-columns // TILE), -(-rows // TILE))
transpose[grid, (TILE, TILE)](view.as_tensor_map(box_dim=(TILE, TILE)), out, rows, columns)

assert np.array_equal(out.to_numpy(), matrix.T)
print(f"{grid[0] * grid[1]} tiles were transposed, and match NumPy.")

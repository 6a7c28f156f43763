"""Multiplies matrices of halves on the tensor cores, and checks the product against NumPy.

Each block computes one tile of C. While its warps multiply one pair of tiles in shared memory with `ldmatrix` and
`mma.sync`, `cp.async` fetches the next pairs. It needs compute capability 8.0, or the CPU device.
"""

import sys

import numpy as np

import cudakit
from cudakit.core import Device

SOURCE = r"""
#include <cuda_fp16.h>

constexpr int PADDING = 8;  // halves after each row, which spread the rows over the banks

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy a tile, 16 bytes at a time. What lies outside the matrix becomes zero.
template <int ROWS, int WIDTH>
__device__ void fetch(half (&tile)[ROWS][WIDTH], const half* matrix, int top, int left, int rows, int columns) {
    constexpr int CHUNKS = (WIDTH - PADDING) / 8;
    for (int i = threadIdx.x; i < ROWS * CHUNKS; i += blockDim.x) {
        int row = i / CHUNKS, column = i % CHUNKS * 8;
        bool is_inside = top + row < rows && left + column < columns;
        const half* from = is_inside ? matrix + size_t(top + row) * columns + left + column : matrix;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :: "r"(shared_address(&tile[row][column])), "l"(from), "r"(is_inside ? 16 : 0) : "memory");
    }
}

// C = A B, where A is m by k and B is k by n, all by rows; n and k are multiples of 8. A block has four
// warps, each with a quarter of the tile. TILE_M and TILE_N are multiples of 32, and TILE_K of 16.
template <int TILE_M, int TILE_N, int TILE_K, int STAGES = 2>
__global__ void __launch_bounds__(128) matmul(const half* a, const half* b, float* c, int m, int n, int k) {
    static_assert(TILE_M % 32 == 0 && TILE_N % 32 == 0 && TILE_K % 16 == 0 && STAGES >= 2);
    __shared__ alignas(16) half as[STAGES][TILE_M][TILE_K + PADDING];
    __shared__ alignas(16) half bs[STAGES][TILE_K][TILE_N + PADDING];
    constexpr int DOWN = TILE_M / 32, ACROSS = TILE_N / 16;  // a warp's 16 by 8 pieces
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N;
    int warp_top = warp / 2 * TILE_M / 2, warp_left = warp % 2 * TILE_N / 2;
    int steps = (k + TILE_K - 1) / TILE_K;
    float sums[DOWN][ACROSS][4] = {};

    auto start = [&](int step) {
        if (step < steps) {
            fetch(as[step % STAGES], a, top, step * TILE_K, m, k);
            fetch(bs[step % STAGES], b, step * TILE_K, left, k, n);
        }
        asm volatile("cp.async.commit_group;");
    };
    for (int step = 0; step < STAGES - 1; ++step) start(step);

    for (int step = 0; step < steps; ++step) {
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
        __syncthreads();
        start(step + STAGES - 1);
        #pragma unroll
        for (int depth = 0; depth < TILE_K; depth += 16) {
            unsigned x[DOWN][4], y[ACROSS][2];
            #pragma unroll
            for (int i = 0; i < DOWN; ++i)
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                    : "=r"(x[i][0]), "=r"(x[i][1]), "=r"(x[i][2]), "=r"(x[i][3])
                    : "r"(shared_address(&as[step % STAGES][warp_top + 16 * i + lane % 16][depth + lane / 16 * 8])));
            #pragma unroll
            for (int j = 0; j < ACROSS; ++j)
                asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                    : "=r"(y[j][0]), "=r"(y[j][1])
                    : "r"(shared_address(&bs[step % STAGES][depth + lane % 16][warp_left + 8 * j])));
            #pragma unroll
            for (int i = 0; i < DOWN; ++i)
                #pragma unroll
                for (int j = 0; j < ACROSS; ++j)
                    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                        : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
                        : "r"(x[i][0]), "r"(x[i][1]), "r"(x[i][2]), "r"(x[i][3]), "r"(y[j][0]), "r"(y[j][1]));
        }
    }

    // A lane holds two neighbours in a row, and the two that are 8 rows below.
    #pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i)
        #pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
            int row = top + warp_top + 8 * i + lane / 4, column = left + warp_left + 8 * j + lane % 4 * 2;
            const float* pair = &sums[i / 2][j][i % 2 * 2];
            if (row < m && column < n) *(float2*)&c[size_t(row) * n + column] = {pair[0], pair[1]};
        }
}"""
TILE_M, TILE_N, TILE_K = 64, 64, 32

if Device().compute_capability < (8, 0):
    sys.exit("This example needs compute capability 8.0.")

m, n, k = 200, 136, 264
random = np.random.default_rng(0)
a, b = random.standard_normal((m, k)).astype(np.float16), random.standard_normal((k, n)).astype(np.float16)
c = cudakit.empty((m, n), np.float32)

matmul = cudakit.kernel(SOURCE, f"matmul<{TILE_M}, {TILE_N}, {TILE_K}>")
matmul[(-(-n // TILE_N), -(-m // TILE_M)), 128](cudakit.to_device(a), cudakit.to_device(b), c, m, n, k)

error = np.abs(c.to_numpy() - a.astype(np.float64) @ b.astype(np.float64)).max()
assert error < 2e-4, error
print(f"A {m} x {n} product matches NumPy to within {error:.1e}.")

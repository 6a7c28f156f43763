"""Sums an array in one launch with CUB's block collectives, and checks the sum against NumPy.

Each block adds up its share. The last one to finish adds up the blocks' sums, so the result is the same on every run.
"""

import numpy as np

import cudakit

THREADS = 256

total = cudakit.kernel(
    """
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>

__device__ unsigned finished;

__global__ void total(const float* x, int n, double* partial, double* result) {
    constexpr int ITEMS = 4, TILE = THREADS * ITEMS;
    using Load = cub::BlockLoad<float, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Reduce = cub::BlockReduce<double, THREADS>;
    __shared__ union { Load::TempStorage load; Reduce::TempStorage reduce; } storage;
    __shared__ bool is_last;

    double sum = 0;
    for (int start = blockIdx.x * TILE; start < n; start += gridDim.x * TILE) {
        float items[ITEMS];
        Load(storage.load).Load(x + start, items, n - start, 0.0f);
        for (float item : items) sum += item;
        __syncthreads();
    }
    sum = Reduce(storage.reduce).Sum(sum);
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (!is_last) return;

    sum = 0;
    for (int i = threadIdx.x; i < gridDim.x; i += THREADS) sum += __ldcg(partial + i);
    sum = Reduce(storage.reduce).Sum(sum);
    if (threadIdx.x == 0) *result = sum;
}""",
    define_macro={"THREADS": THREADS},
)

x = np.random.default_rng(0).standard_normal(1_000_003, np.float32)
blocks = 120
result = cudakit.empty(1, np.float64)
total[blocks, THREADS](cudakit.to_device(x), len(x), cudakit.empty(blocks, np.float64), result)

(value,) = result.to_numpy()
np.testing.assert_allclose(value, x.sum(dtype=np.float64), rtol=1e-11)
print(f"The sum of {len(x):,} floats is {float(value)!r}, as NumPy has it.")

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import empty, kernel, to_device, zeros


def test_tree_reduction_in_dynamic_shared_memory(random):
    total = kernel("""
    __global__ void total(const int* x, int* out, int n) {
        extern __shared__ int partial[];
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        partial[t] = i < n ? x[i] : 0;
        __syncthreads();
        for (int stride = blockDim.x / 2; stride > 0; stride >>= 1) {
            if (t < stride) partial[t] += partial[t + stride];
            __syncthreads();
        }
        if (t == 0) atomicAdd(out, partial[0]);
    }""")
    x, out = random.integers(-99, 99, 5000, np.int32), zeros(1, np.int32)
    total[5, 1024, None, 4096](to_device(x), out, len(x))
    assert out.to_numpy()[0] == x.sum()


def test_reduction_that_ends_in_a_volatile_warp(random):
    source = """
    template <unsigned size> __device__ void finish(volatile int* s, int t) {
        if (size >= 64) s[t] += s[t + 32];
        s[t] += s[t + 16]; s[t] += s[t + 8]; s[t] += s[t + 4];
        s[t] += s[t + 2];
        s[t] += s[t + 1];
    }
    template <class T, unsigned size> __global__ void __launch_bounds__(size) total(const T* x, T* out) {
        __shared__ T s[size];
        int t = threadIdx.x;
        s[t] = x[blockIdx.x * size + t];
        __syncthreads();
        if (size >= 128) { if (t < 64) s[t] += s[t + 64]; __syncthreads(); }
        if (t < 32) finish<size>(s, t);
        if (t == 0) out[blockIdx.x] = s[0];
    }"""
    x, out = random.integers(-99, 99, (6, 128), np.int32), empty(6, np.int32)
    kernel(source, "total<int, 128>")[6, 128](to_device(x), out)
    assert_array_equal(out.to_numpy(), x.sum(1))


def test_dot_product_with_shuffles_and_a_last_block(random):
    dot = kernel("""
    __device__ unsigned finished = 0;
    __device__ double warp_sum(double v) {
        #pragma unroll
        for (int offset = warpSize / 2; offset; offset /= 2) v += __shfl_down_sync(0xffffffff, v, offset);
        return v;
    }
    __device__ double block_sum(double v) {
        static __shared__ double sums[32];
        int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        v = warp_sum(v);
        if (lane == 0) sums[warp] = v;
        __syncthreads();
        return warp == 0 ? warp_sum(lane < blockDim.x / 32 ? sums[lane] : 0) : 0;
    }
    extern "C" __global__ void dot(const double* a, const double* b, size_t n, double* partial, double* out) {
        __shared__ bool is_last;
        double v = 0;
        for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
            v += a[i] * b[i];
        v = block_sum(v);
        if (threadIdx.x == 0) {
            partial[blockIdx.x] = v;
            __threadfence();
            is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
        }
        __syncthreads();
        if (!is_last) return;
        v = block_sum(threadIdx.x < gridDim.x ? __ldcg(partial + threadIdx.x) : 0);
        if (threadIdx.x == 0) *out = v;
    }""")
    for _ in range(2):  # the counter wraps to zero for the second launch
        (a, b), out = random.random((2, 9999)), zeros(1, np.float64)
        dot[13, 128](to_device(a), to_device(b), len(a), empty(13, np.float64), out)
        assert_allclose(out.to_numpy()[0], a @ b)


def test_argmax_of_rows_with_syncwarp(random):
    argmax = kernel("""
    struct Best { float value; int index; __device__ Best() {} };
    __global__ void argmax(const float* x, int columns, int* out) {
        __shared__ Best best[4][32];
        int lane = threadIdx.x, row = blockIdx.x * 4 + threadIdx.y;
        Best* mine = best[threadIdx.y];
        mine[lane].value = -1e30f;
        for (int c = lane; c < columns; c += 32)
            if (x[row * columns + c] > mine[lane].value) {
                mine[lane].value = x[row * columns + c];
                mine[lane].index = c;
            }
        for (int half = 16; half; half /= 2) {
            __syncwarp();
            if (lane < half && mine[lane + half].value > mine[lane].value) mine[lane] = mine[lane + half];
        }
        if (lane == 0) out[row] = mine[0].index;
    }""")
    x, out = random.random((12, 100), np.float32), empty(12, np.int32)
    argmax[3, (32, 4)](to_device(x), 100, out)
    assert_array_equal(out.to_numpy(), x.argmax(1))


def test_softmax(random):
    softmax = kernel("""
    #include <math.h>
    __global__ void softmax(const float* __restrict__ x, float* __restrict__ y, int columns) {
        x += blockIdx.x * columns, y += blockIdx.x * columns;
        float top = -INFINITY, sum = 0;
        for (int c = threadIdx.x; c < columns; c += 32) top = fmaxf(top, x[c]);
        for (int m = 16; m; m >>= 1) top = max(top, __shfl_xor_sync(~0u, top, m));
        for (int c = threadIdx.x; c < columns; c += 32) sum += y[c] = __expf(x[c] - top);
        for (int m = 16; m; m >>= 1) sum += __shfl_xor_sync(~0u, sum, m);
        for (int c = threadIdx.x; c < columns; c += 32) y[c] /= sum;
    }""")
    x, y = random.standard_normal((9, 77), np.float32), empty((9, 77), np.float32)
    softmax[9, 32](to_device(x), y, 77)
    assert_allclose(y.to_numpy(), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_layer_norm_of_halves_with_cooperative_groups(random):
    norm = kernel("""
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cuda_fp16.h>
    namespace cg = cooperative_groups;
    __global__ void norm(const half* x, half* y, int columns) {
        cg::thread_block block = cg::this_thread_block();
        cg::thread_block_tile<16> tile = cg::tiled_partition<16>(block);
        int start = (blockIdx.x * tile.meta_group_size() + tile.meta_group_rank()) * columns;
        float sum = 0, squares = 0;
        for (int c = tile.thread_rank(); c < columns; c += tile.size()) {
            float v = __half2float(x[start + c]);
            sum += v, squares += v * v;
        }
        float mean = cg::reduce(tile, sum, cg::plus<float>()) / columns;
        float scale = rsqrtf(cg::reduce(tile, squares, cg::plus<float>{}) / columns - mean * mean);
        for (int c = tile.thread_rank(); c < columns; c += tile.size())
            y[start + c] = ((float)x[start + c] - mean) * scale;
    }""")
    x, y = random.standard_normal((8, 50)).astype(np.float16), empty((8, 50), np.float16)
    norm[2, 64](to_device(x), y, 50)
    x = x.astype(np.float64)
    assert_allclose(y.to_numpy(), (x - x.mean(1)[:, None]) / x.std(1)[:, None], atol=2e-3)


def test_histogram_with_shared_atomics(random):
    histogram = kernel("""
    __global__ void histogram(const unsigned char* x, int n, unsigned* bins) {
        __shared__ unsigned local[256];
        for (int b = threadIdx.x; b < 256; b += blockDim.x) local[b] = 0;
        __syncthreads();
        for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
            atomicAdd(&local[x[i]], 1);
        __syncthreads();
        for (int b = threadIdx.x; b < 256; b += blockDim.x) atomicAdd(bins + b, local[b]);
    }""")
    x, bins = random.integers(0, 256, 30001, np.uint8), zeros(256, np.uint32)
    histogram[40, 96](to_device(x), len(x), bins)
    assert_array_equal(bins.to_numpy(), np.bincount(x))


def test_float_maximum_with_a_compare_and_swap_loop(random):
    maximum = kernel("""
    __device__ float atomicMax(float* address, float value) {
        int *word = (int*)address, old = *word, assumed;
        do {
            assumed = old;
            old = atomicCAS(word, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
        } while (old != assumed);
        return __int_as_float(old);
    }
    __global__ void maximum(const float* x, float* out) {
        __shared__ float top;
        if (threadIdx.x == 0) top = 0;
        __syncthreads();
        atomicMax(&top, x[blockIdx.x * blockDim.x + threadIdx.x]);
        __syncthreads();
        if (threadIdx.x == 0) atomicMax(out, top);
    }""")
    x, out = random.random(1000, np.float32), zeros(1, np.float32)
    maximum[10, 100](to_device(x), out)
    assert out.to_numpy()[0] == x.max()


def test_sum_under_a_spin_lock_in_shared_memory(random):
    total = kernel("""
    __global__ void total(const int* x, int* out) {
        __shared__ int lock, sum;
        if (threadIdx.x == 0) lock = sum = 0;
        __syncthreads();
        while (atomicCAS(&lock, 0, 1)) {}
        __threadfence_block();
        sum += x[blockIdx.x * blockDim.x + threadIdx.x];
        __threadfence_block();
        atomicExch(&lock, 0);
        __syncthreads();
        if (threadIdx.x == 0) out[blockIdx.x] = sum;
    }""")
    x, out = random.integers(0, 99, (2, 300), np.int32), empty(2, np.int32)
    total[2, 300](to_device(x), out)
    assert_array_equal(out.to_numpy(), x.sum(1))

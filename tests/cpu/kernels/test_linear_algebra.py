import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import empty, kernel, to_device


def test_saxpy_with_vector_loads(random):
    saxpy = kernel("""
    __global__ void saxpy(float a, const float* x, float* y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n / 4) {
            float4 u = __ldg(reinterpret_cast<const float4*>(x) + i), v = reinterpret_cast<float4*>(y)[i];
            ((float4*)y)[i] = make_float4(a * u.x + v.x, a * u.y + v.y, a * u.z + v.z, fmaf(a, u.w, v.w));
        }
        if (i < n % 4) y[n - 1 - i] += a * x[n - 1 - i];
    }""")
    x, y = random.random((2, 4003), np.float32)
    out = to_device(y)
    saxpy[4, 256](2.0, to_device(x), out, len(x))
    assert_array_equal(out.to_numpy(), 2 * x + y)


def test_tiled_matmul_with_ragged_edges(random):
    source = """
    __global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
        __shared__ float as[TILE][TILE], bs[TILE][TILE];
        int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
        float sum = 0;
        for (int t = 0; t < k; t += TILE) {
            as[ty][tx] = row < m && t + tx < k ? a[row * k + t + tx] : 0;
            bs[ty][tx] = column < n && t + ty < k ? b[(t + ty) * n + column] : 0;
            __syncthreads();
            #pragma unroll TILE
            for (int i = 0; i < TILE; ++i) sum += as[ty][i] * bs[i][tx];
            __syncthreads();
        }
        if (row < m && column < n) c[row * n + column] = sum;
    }"""
    a, b = random.random((40, 50), np.float32), random.random((50, 30), np.float32)
    c = empty((40, 30), np.float32)
    kernel(source, define_macro=("TILE", "16"))[(2, 3), (16, 16)](to_device(a), to_device(b), c, 40, 30, 50)
    assert_allclose(c.to_numpy(), a @ b, rtol=1e-5)


def test_transpose_through_a_padded_tile(random):
    transpose = kernel("""
    __global__ void transpose(const double* in, double* out, int rows, int columns) {
        __shared__ double tile[32][33];
        int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
        for (int j = 0; j < 32; j += 8)
            if (x < columns && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * columns + x];
        __syncthreads();
        x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
        for (int j = 0; j < 32; j += 8)
            if (x < rows && y + j < columns) out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
    }""")
    x, out = random.random((45, 70)), empty((70, 45), np.float64)
    transpose[(3, 2), (32, 8)](to_device(x), out, 45, 70)
    assert_array_equal(out.to_numpy(), x.T)


def test_sparse_matrix_times_vector_with_a_warp_for_each_row(random):
    multiply = kernel("""
    __global__ void multiply(int rows, const int* starts, const int* columns, const float* values,
                             const float* x, float* y) {
        int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x & 31;
        if (row >= rows) return;
        float sum = 0;
        for (int j = starts[row] + lane; j < starts[row + 1]; j += 32) sum += values[j] * x[columns[j]];
        for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
        if (lane == 0) y[row] = sum;
    }""")
    dense = random.random((30, 200), np.float32) * (random.random((30, 200)) < 0.3)
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, np.arange(31)).astype(np.int32)
    x, y = random.random(200, np.float32), empty(30, np.float32)
    multiply[8, 128](30, *map(to_device, (starts, columns.astype(np.int32), dense[rows, columns], x)), y)
    assert_allclose(y.to_numpy(), dense @ x, rtol=1e-5)


def test_quantized_matrix_times_vector(random):
    multiply = kernel("""
    __global__ void multiply(const signed char* a, const signed char* x, int* y) {
        int sum = __dp4a(((const int*)a)[blockIdx.x * 32 + threadIdx.x], ((const int*)x)[threadIdx.x], 0);
        sum = __reduce_add_sync(~0u, sum);
        if (threadIdx.x == 0) y[blockIdx.x] = sum;
    }""")
    a, x = random.integers(-128, 128, (5, 128), np.int8), random.integers(-128, 128, 128, np.int8)
    y = empty(5, np.int32)
    multiply[5, 32](to_device(a), to_device(x), y)
    assert_array_equal(y.to_numpy(), a.astype(int) @ x)


def test_fast_fourier_transform(random):
    fft = kernel("""
    __device__ float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
    __global__ void fft(float2* x) {
        __shared__ float2 s[256];
        int t = threadIdx.x;
        for (int i = t; i < 256; i += 128) s[__brev(i) >> 24] = x[i];
        for (int half = 1; half < 256; half *= 2) {
            __syncthreads();
            int k = t % half, i = t / half * 2 * half + k;
            float2 w;
            sincospif(-float(k) / half, &w.y, &w.x);
            float2 a = s[i], b = s[i + half] * w;
            s[i] = make_float2(a.x + b.x, a.y + b.y);
            s[i + half] = make_float2(a.x - b.x, a.y - b.y);
        }
        __syncthreads();
        for (int i = t; i < 256; i += 128) x[i] = s[i];
    }""")
    x = random.random(512, np.float32).view(np.complex64)
    y = to_device(x)
    fft[1, 128](y)
    assert_allclose(y.to_numpy(), np.fft.fft(x), atol=1e-4)

"""Kernels for the tests of torch and JAX, and those libraries where there is a device for them."""

import pytest
from conftest import ON_CPU, has_gpu

import cudakit

SOURCE = """
#include <cudakit/tensor.h>
using cudakit::tensor;
#define I (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void scale(const float* x, float a, float* y, int n) { if (I < n) y[I] = a * x[I]; }
__global__ void add(float* x, float a, int n) { if (I < n) x[I] += a; }
__global__ void by_habit(float* x, float* y, int n) { if (I < n) y[I] = 2 * x[I]; }
__global__ void swap(float* x, const int* unused, tensor<float, 1> y) {
    if (y.contains(I)) { float old = x[I]; x[I] = y(I), y(I) = old; }
}
__global__ void numbers(double* out, double a, unsigned long long b, bool c, float2 d) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d.x, out[4] = d.y;
}
__global__ void sum_of(const float* const* each, int count, float* y) {
    y[I] = 0;
    for (int k = 0; k < count; k++) y[I] += each[k][I];
}
__global__ void shared_size(float* y) {
    extern __shared__ float room[];
    room[threadIdx.x] = blockDim.x;
    __syncthreads();
    y[threadIdx.x] = room[blockDim.x - 1 - threadIdx.x];
}
template <class T, int TIMES = 1>
__global__ void axpy(T a, tensor<const T, 2> x, tensor<T, 2> y) {
    if (y.contains(blockIdx.y, I)) y(blockIdx.y, I) += T(TIMES) * a * x(blockIdx.y, I);
}
"""
COUNTER = """
__device__ float total;
__global__ void step(float a) { total = 2 * total + a; }
__global__ void read(float* y) { *y = total; }
"""
ops = cudakit.module(SOURCE)
PLACE = "cpu" if ON_CPU else "cuda"


def library(name):
    """Skips a whole module, before seconds go into an import that none of its tests could use."""
    if not (ON_CPU or has_gpu()):
        pytest.skip("needs a GPU or CUDAKIT_DEVICE=cpu", allow_module_level=True)
    return pytest.importorskip(name)

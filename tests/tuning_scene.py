"""One module serves nearly all of the tuner's tests, since each compile for the CPU device takes a second."""

import numpy as np

import cudakit

SOURCE = """
__global__ void add(const float* x, float* y, int n, float extra, int delay) {
    unsigned hash = 1;  // The loop needs a result: NVRTC 13.0 removes one that only counts, even in a volatile.
    for (int step = 0; threadIdx.x + blockIdx.x == 0 && step < delay; step++) hash = hash * hash + step;
    if (hash == 12345) y[0] = 0;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += x[i] + extra;
}
__global__ void copy(float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void append(int* count, int* items) { items[atomicAdd(count, 1)] = 7; }
__global__ void fault(int bad) { if (bad) __trap(); }
"""
N, SLOW = 100, 3_000_000
ops = cudakit.module(SOURCE)


def add(x, y, *, block=32, extra=0.0, delay=0, n=N, shmem_size=0):
    ops.add.over(N, block=block, shmem_size=shmem_size)(x, y, n, extra, delay)


def is_added(y, times=1):
    return np.array_equal(y.to_numpy(), 1 + times * np.arange(N))


def counting(function, **options):
    """Returns the function tuned, and a list that gets each call's keywords."""
    calls = []

    def counted(*args, **kwargs):
        calls.append(kwargs)
        return function(*args, **kwargs)

    return cudakit.tune(**options)(counted), calls


def searches(tuned, calls, *args, **kwargs):
    calls.clear()
    tuned(*args, **kwargs)
    return len(calls) > 1

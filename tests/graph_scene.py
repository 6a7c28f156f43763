"""Kernels and small tools that the graph tests share."""

import functools
import gc
import time
import weakref

import numpy as np

from cudakit.core import Buffer, Device, LaunchConfig, Program

ONE = LaunchConfig(grid=1, block=1)

SOURCE = """
extern "C" __device__ void cudaGraphSetConditional(cudaGraphConditionalHandle, unsigned);
__global__ void append(int* out, int digit) { *out = *out * 10 + digit; }
__global__ void add(int* out, int amount) { atomicAdd(out, amount); }
__global__ void scale(float* out, float factor) { *out *= factor; }
__global__ void choose(cudaGraphConditionalHandle condition, const int* value) {
    cudaGraphSetConditional(condition, *value);
}
__global__ void count_down(cudaGraphConditionalHandle condition, int* left) {
    cudaGraphSetConditional(condition, --*left > 0);
}
__global__ void through_shared(int* out, int last) {
    extern __shared__ int room[];
    room[last] = 7;
    __syncthreads();
    *out = room[last];
}
"""


@functools.cache
def _code():
    return Program(SOURCE, "c++", {"arch": f"sm_{Device().arch}"}).compile("cubin")


@functools.cache
def kernel(name):
    return _code().get_kernel(name)


def cell(stream, *values, dtype="i4"):
    """A Buffer with these numbers, or one zero."""
    host = np.array(values or [0], dtype)
    buffer = stream.device.allocate(host.nbytes, stream=stream)
    buffer.copy_from(host, stream=stream)
    stream.sync()
    return buffer


def read(buffer, stream, dtype="i4"):
    host = buffer.copy_to(np.empty(buffer.size, "u1"), stream=stream)
    stream.sync()
    return host.view(dtype).tolist()


def run(graph, stream, buffer, dtype="i4"):
    graph.launch(stream)
    return read(buffer, stream, dtype)


def watched(stream):
    """A cell, and a weak reference that dies when nothing holds its memory."""
    owner = cell(stream)
    return Buffer.from_handle(owner.handle, owner.size, owner=owner), weakref.ref(owner)


def is_released(reference, seconds=5):
    """Waits for it: the driver reports the end of a graph's use on a thread of its own."""
    deadline = time.monotonic() + seconds
    while reference() is not None and time.monotonic() < deadline:
        time.sleep(0.002)
    return reference() is None


def is_kept(reference):
    gc.collect(0)
    return not is_released(reference, 0.02)

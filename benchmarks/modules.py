"""What tensors and templates cost: in a launch, in a kernel and in a compile. Needs a GPU and torch.

Run it with `python -m benchmarks.modules`.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile

import torch

import cudakit
from cudakit.core import Device, Program

from .compiling import SAXPY, medians
from .harness import race, statement

SOURCE = """
#include <cudakit/tensor.h>
using cudakit::tensor;
__global__ void pointers(const float* x, const float* y, float* z, float a, int n) {}
template <class T, int UNROLL = 1>
__global__ void tensors(tensor<const T, 2> x, tensor<const T, 2> y, tensor<T, 2> z, T a, int n) {}

__global__ void plain_tensors(tensor<const float, 2> x, tensor<const float, 2> y, tensor<float, 2> z, float a, int n) {}

__global__ void add_by_pointers(const float* x, long long x0, long long x1, const float* y, long long y0, long long y1,
                                float* z, long long z0, long long z1, long long rows, long long columns) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    for (int row = blockIdx.y * 4; row < blockIdx.y * 4 + 4; row++)
        if (row < rows && column < columns)
            z[row * z0 + column * z1] = x[row * x0 + column * x1] + y[row * y0 + column * y1];
}
__global__ void add_by_tensors(tensor<const float, 2> x, tensor<const float, 2> y, tensor<float, 2> z) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    for (int row = blockIdx.y * 4; row < blockIdx.y * 4 + 4; row++)
        if (z.contains(row, column)) z(row, column) = x(row, column) + y(row, column);
}"""
INLINE = "__global__ void inline_kernel(const float* x, const float* y, float* z, float a, int n) {}"
SAXPY_ON_TENSORS = """
#include <cudakit/tensor.h>
extern "C" __global__ void saxpy(float a, cudakit::tensor<const float, 1> x, cudakit::tensor<float, 1> y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (y.contains(i)) y(i) += a * x(i);
}"""
TIME_CUB_INSTANCES = '''
import time, cudakit
m = cudakit.module("""
#include <cub/block/block_reduce.cuh>
template <class T> __global__ void total(T* x) {
    using Reduce = cub::BlockReduce<T, 256>;
    __shared__ typename Reduce::TempStorage scratch;
    *x = Reduce(scratch).Sum(x[threadIdx.x]);
}""")
for x in [cudakit.zeros(256, dtype) for dtype in "fdi"]:
    start = time.perf_counter()
    m.total[1, 256](x)
    print(time.perf_counter() - start)
'''


def launches(m):
    names = {
        "cudakit": cudakit,
        "INLINE": INLINE,
    }
    names |= {name: m[name] for name in ("pointers", "plain_tensors", "tensors")}
    names |= {name: torch.zeros(32, 32, device="cuda") for name in "xyz"}
    rows = {
        "three pointers": "pointers[1, 32](x, y, z, 2.0, 8)",
        "three tensors": "plain_tensors[1, 32](x, y, z, 2.0, 8)",
        "three tensors and a deduced template": "tensors[1, 32](x, y, z, 2.0, 8)",
        "the same, with `over` and a template value by keyword": "tensors.over(32)(x, y, z, 2.0, 8, UNROLL=2)",
        "three pointers, with `cudakit.kernel(source)` in the call": "cudakit.kernel(INLINE)[1, 32](x, y, z, 2.0, 8)",
    }
    times = race({row: statement(text, names) for row, text in rows.items()}, torch.cuda.synchronize)
    print("| launch | ns | more than with pointers, ns |\n|---|--:|--:|")
    for row, time in times.items():
        print(f"| {row} | {time:.0f} | {time - times['three pointers']:.0f} |")


def gpu_seconds(launch):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    launch()
    start.record()
    for _ in range(5):
        launch()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 5e3


def bandwidth(m):
    x, y, z = (torch.rand(8192, 8192, device="cuda") for _ in range(3))
    spelled_out = [each for array in (x, y, z) for each in (array, *array.stride())]
    contenders = [
        lambda: m.add_by_pointers.over(8192, 2048)(*spelled_out, *z.shape),
        lambda: m.add_by_tensors.over(8192, 2048)(x, y, z),
    ]
    rounds = [[gpu_seconds(each) for each in contenders] for _ in range(15)]
    pointers, tensors = (3 * x.nbytes / statistics.median(times) / 1e9 for times in zip(*rounds, strict=True))
    print(
        f"\nAdding matrices: {tensors:.0f} GB/s on tensors, {tensors / pointers:.3f} of that on pointers and strides."
    )


def header():
    serial, options = itertools.count(), {"arch": f"sm_{Device().arch}"}
    calls = [
        lambda source=source: Program(f"{source} // {next(serial)}", "c++", options).compile("cubin")
        for source in (SAXPY, SAXPY_ON_TENSORS)
    ]
    pointers, tensors = medians(calls, 20)
    print(
        f"saxpy compiles in {tensors * 1e3:.1f} ms, {(tensors - pointers) * 1e3:.1f} ms more than on pointers."
    )


def cub_instances():
    first, *further = map(float, subprocess.check_output([sys.executable, "-c", TIME_CUB_INSTANCES]).split())
    later = statistics.median(further)
    print(
        f"A CUB template: {first:.2f} s for one instance, {later:.2f} s for a further one ({later / first:.2f})."
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        # The second variable turns off NVRTC's own cache.
        os.environ.update(CUDAKIT_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1", CUDAKIT_CHECK="0")
        m = cudakit.module(SOURCE)
        launches(m)
        bandwidth(m)
        header()
        cub_instances()


if __name__ == "__main__":
    main()

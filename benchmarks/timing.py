"""How well `cudakit.bench` and `cudakit.tune` keep their promises. Run it as `python -m benchmarks.timing`.

`accuracy`, `compiling` or `calls` as an argument runs only that part. It needs a GPU that nothing else is using.
"""

import csv
import itertools
import os
import shutil
import subprocess
import sys
import time
import timeit
import uuid

import cudakit
from cudakit._tuning.compilers import Compilers
from cudakit.core import Device
from cudakit.pathfinder import find_nvidia_binary_utility

SOURCE = r"""
__device__ unsigned long long now() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
    return time;
}
__global__ void spin(unsigned long long nanoseconds) { for (auto start = now(); now() - start < nanoseconds;) {} }
__global__ void copy(const float4* from, float4* to) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    to[i] = from[i];
}
template <int EACH> __global__ void scale(const float* x, float* y, int n) {
    for (int step = 0, i = blockIdx.x * blockDim.x * EACH + threadIdx.x; step < EACH; step++, i += blockDim.x)
        if (i < n) y[i] = 2 * x[i];
}"""
MEBIBYTES = (64, 256, 1024)
ops = cudakit.module(SOURCE)


def copy_of(mebibytes):
    x, y = (cudakit.zeros(mebibytes << 18, "float32") for _ in range(2))
    return lambda: ops.copy.over(x.size // 4, block=256)(x, y)


def profiled():
    for size in MEBIBYTES:
        copy = copy_of(size)
        for _ in range(3):
            copy()
    Device().sync()


def accuracy():
    ops.spin[1, 1](0)
    for microseconds in (10, 0, 100, 1000):
        start = time.perf_counter()
        timing = cudakit.bench(lambda: ops.spin[1, 1](1000 * microseconds))  # noqa: B023
        print(
            f"a spin of {microseconds} µs: {timing.median * 1e6:.2f} µs, in {time.perf_counter() - start:.2f} s"
        )
    profiler = [
        shutil.which("ncu") or find_nvidia_binary_utility("ncu"),
        "--csv",
        "--clock-control=none",
        "--metrics=gpu__time_duration.sum",
        "--print-units=base",
    ]
    command = [*profiler, sys.executable, "-m", "benchmarks.timing", "profiled"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    theirs = [
        float(row[-1].replace(",", "")) / 1e3 for row in csv.reader(lines) if "gpu__time_duration.sum" in row
    ]
    for number, size in enumerate(MEBIBYTES):
        timing = cudakit.bench(copy_of(size), bytes=size << 21)
        print(f"a copy of {size} MiB: {timing}; Nsight Compute: {theirs[3 * number : 3 * number + 3]} µs")

    def scale(x, y, EACH, block):
        ops.scale.over(-(-x.size // EACH), block=block)(x, y, x.size, EACH=EACH)

    x, y = (cudakit.zeros(1 << 25, "float32") for _ in range(2))
    (tuned := cudakit.tune(EACH=[1, 2, 4, 8], block=[64, 128, 256, 1024])(scale))(x, y)
    times = {
        (*row.choices.values(),): cudakit.bench(lambda: scale(x, y, **row.choices)).median  # noqa: B023
        for row in tuned.results
    }
    print(f"the choice takes {times[*tuned.best.values()] / min(times.values()):.3f} times the best of all")


def compiling():
    sys.path.append(os.path.join(os.path.dirname(__file__), "../examples"))
    from tensor_core_matmul import SOURCE as MATMUL

    tiles = itertools.product([32, 64], [32, 64, 96, 128], [16, 32], [2, 3])
    for title, text, names in (
        ("matmuls", MATMUL, [f"matmul<{m}, {n}, {k}, {stages}>" for m, n, k, stages in tiles]),
        ("small kernels", SOURCE, [f"scale<{each}>" for each in range(1, 33)]),
    ):
        # The new text keeps every cache out of it.
        serial, parallel = (
            cudakit.module(f"{text}\n__global__ void k{uuid.uuid4().hex}() {{}}") for _ in range(2)
        )
        start = time.perf_counter()
        for name in names:
            _ = serial[name].object_code
        one = time.perf_counter() - start
        compilers, source = Compilers(), parallel._unit.images(0).source
        start = time.perf_counter()
        compilers.compile([source.job("cubin", [name]) for name in names], lambda *_: None)
        many = time.perf_counter() - start
        compilers.close()
        print(
            f"32 {title}: {one:.2f} s in turn, {many:.2f} s side by side on {len(os.sched_getaffinity(0))} cores"
        )


def calls():
    import cupy
    import torch

    def plain(a, x, y, *, ROWS, block):
        pass

    tuned = cudakit.tune(ROWS=[1, 2], block=[128])(plain)
    for library, x in {
        "cudakit": cudakit.empty((64, 64)),
        "torch": torch.empty(64, 64, device="cuda"),
        "CuPy": cupy.empty((64, 64)),
    }.items():
        tuned(2.0, x, x)
        slow, fast = (
            min(timeit.repeat(line, number=10_000, globals={"x": x, "tuned": tuned, "plain": plain})) * 1e5
            for line in ("tuned(2.0, x, x)", "plain(2.0, x, x, ROWS=1, block=128)")
        )
        print(f"a tuned call with two {library} arrays: {slow - fast:.0f} ns more")


if __name__ == "__main__":
    Device().set_current()
    for part in sys.argv[1:] or ("accuracy", "compiling", "calls"):
        globals()[part]()

"""Times compiles and cache hits beside the reference's. It needs no GPU.

Run it with `python -m benchmarks.compiling`.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from types import ModuleType

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""
HALVES = """
#include <cuda_fp16.h>
extern "C" __global__ void twice(__half* x) { x[threadIdx.x] += x[threadIdx.x]; }"""
CUB = """
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void total(const int* in, int* out) {
    using Reduce = cub::BlockReduce<int, 256>;
    __shared__ Reduce::TempStorage scratch;
    *out = Reduce(scratch).Sum(in[threadIdx.x]);
}"""
TIME_ONE_COMPILE = f"""
import time
from cudakit.core import Program
program = Program({CUB!r}, "c++", {{"arch": "sm_90"}})
start = time.perf_counter()
program.compile("cubin")
print(time.perf_counter() - start)
"""


def medians(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """Returns the median seconds of each call. They take turns, after one round that is not counted."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def cold(core: ModuleType, source: str, **options: object) -> Callable[[], object]:
    """A new source each time. For cudakit that includes the miss, the probes and the write to its cache."""
    serial = itertools.count()
    return lambda: core.Program(
        f"{source} // {next(serial)}", "c++", core.ProgramOptions(arch="sm_90", **options)
    ).compile("cubin")


def hit(core: ModuleType, **cache: object) -> Callable[[], object]:
    program = core.Program(SAXPY, "c++", core.ProgramOptions(arch="sm_90"))
    return lambda: program.compile("cubin", **cache)


def in_new_process(folder: str) -> float:
    environment = os.environ | {"CUDAKIT_CACHE_DIR": folder}
    return float(subprocess.check_output([sys.executable, "-c", TIME_ONE_COMPILE], env=environment))


def measure(folder: str) -> None:
    import cuda.core as reference
    from cuda.core.utils import FileStreamProgramCache

    from cudakit import core
    from cudakit.pathfinder import find_nvidia_header_directory

    headers = find_nvidia_header_directory("cudart")
    their_cache = FileStreamProgramCache(os.path.join(folder, "reference"))
    print("| case | cudakit | the reference | ratio |\n|---|---|---|---|")
    for case, calls, rounds in [
        ("cold compile, no headers", [cold(core, SAXPY), cold(reference, SAXPY)], 100),
        (
            "cold compile, `cuda_fp16.h`",
            [cold(core, HALVES), cold(reference, HALVES, include_path=headers)],
            30,
        ),
        ("hit on disk, no headers", [hit(core), hit(reference, cache=their_cache)], 3000),
    ]:
        ours, theirs = medians(calls, rounds)
        print(f"| {case} | {ours * 1e3:.3g} ms | {theirs * 1e3:.3g} ms | {ours / theirs:.2f} |")
    pairs = [[in_new_process(os.path.join(folder, f"cub-{n}")) for _ in range(2)] for n in range(3)]
    first, second = map(statistics.median, zip(*pairs, strict=True))
    print(f"\nCUB: {first * 1e3:.0f} ms in a first process, {second * 1e3:.0f} ms in a second", end=" ")
    print(f"({first / second:.0f} times faster)")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The reference warns where there is no driver.
        # The second variable turns off NVRTC's own cache, which it has where there is a driver.
        os.environ.update(CUDAKIT_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1", CUDAKIT_CACHE="1")
        os.environ.pop("CUDAKIT_DEVICE", None)
        measure(folder)


if __name__ == "__main__":
    main()

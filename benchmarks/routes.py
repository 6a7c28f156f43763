"""Times the launches that suit a kept graph least, on the route that cudakit picks and on the plain one.

Needs a GPU and torch: python -m benchmarks.routes
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import torch

import cudakit
from cudakit.core import Device, Kernel, LaunchConfig, Program, launch
from cudakit.core._launch import routes

SPIN = """extern "C" __global__ void spin(int cycles, int changing) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
MANY = "".join(f'extern "C" __global__ void k{number}(int, int) {{}}\n' for number in range(1000))
ONE, ROUNDS = LaunchConfig(grid=1, block=1), 15


def cases(device, pool):
    """For each case, a function that does the set-up and returns the work to time."""
    stream, spin = device.create_stream(), cudakit.kernel(SPIN)
    streams, x = [device.create_stream() for _ in range(100)], torch.zeros(1024, device="cuda")
    kernel, code = spin.kernel, Program(MANY, "c++").compile("cubin")
    thousand = [code.get_kernel(f"k{number}") for number in range(1000)]

    def each(kernels, on=(stream,), configs=(ONE,), cycles=0):
        plan = [(on[n % len(on)], configs[n % len(configs)], k, cycles, n) for n, k in enumerate(kernels)]
        return lambda: [launch(*arguments) for arguments in plan]

    def between_torchs():
        for number in range(500):
            x.add_(1)
            spin[1, 1](0, number)

    def in_threads(works):
        return lambda: list(pool.map(lambda work: work(), works))

    grids = [LaunchConfig(grid=1 + number, block=1) for number in range(7)]
    full = [LaunchConfig(grid=8 * device.properties.multiprocessor_count, block=256)]
    return {
        "a kernel launched once": lambda: each([Kernel.from_handle(kernel.handle) for _ in range(100)]),
        "a kernel launched just often enough to be kept": lambda: each(
            [Kernel.from_handle(kernel.handle)] * 645
        ),
        "10,000 launches queued": lambda: each([kernel] * 10_000),
        "the grid changes at every call": lambda: each([kernel] * 1000, configs=grids),
        "1,000 kernels in turn": lambda: each(thousand * 2),
        "100 kernels in turn": lambda: each(thousand[:100] * 100),
        "100 streams": lambda: each([kernel] * 5000, on=streams),
        "16 threads": lambda: in_threads([each([kernel] * 300, on=[own]) for own in streams[:16]]),
        "kernels of 12 µs": lambda: each([kernel] * 500, cycles=20_000),
        "kernels of 3 µs that fill the device": lambda: each([kernel] * 500, configs=full, cycles=2000),
        "between torch's operations": lambda: between_torchs,
    }


def measure(prepare, route, device):
    routes.choose(route)
    work = prepare()
    device.sync()
    start = time.perf_counter()
    work()
    queued = time.perf_counter()
    device.sync()
    return queued - start, time.perf_counter() - start


def main():
    (device := Device()).set_current()
    print(f"{device.name}\n\n| case | host time / plain | until done / plain |\n|---|--:|--:|")
    with ThreadPoolExecutor(16) as pool:
        for name, prepare in cases(device, pool).items():
            rounds = [
                [measure(prepare, route, device) for route in ("", "plain")] for _ in range(ROUNDS + 2)
            ][2:]
            host, done = (statistics.median(ours[n] / plain[n] for ours, plain in rounds) for n in (0, 1))
            print(f"| {name} | {host:.2f} | {done:.2f} |")
    routes.choose("")
    print(f"\nThe process chose the {routes.chosen()} route.")


if __name__ == "__main__":
    main()

"""Times the CPU device: two kernels with and without checking, NumPy beside them, and a compile.

Run it with `python -m benchmarks.cpu_device`. Each figure is the median of seven interleaved rounds,
in seconds of processor time on all cores, the compiler's included, from the launch to the end of the sync.
"""

import os
import resource
from statistics import median

import numpy as np

import cudakit
from cudakit.core import Device, Program, ProgramOptions

SAXPY = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""
MATMUL = """
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float as[16][16], bs[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, column = blockIdx.x * 16 + tx;
    float sum = 0;
    for (int t = 0; t < n; t += 16) {
        as[ty][tx] = a[row * n + t + tx];
        bs[ty][tx] = b[(t + ty) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += as[ty][k] * bs[k][tx];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"""
ROUNDS = 7


def processor_time():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def prepare(device, source, shape, arguments, is_checked):
    def run():
        launch(*arguments)
        device.sync()

    os.environ["CUDAKIT_CHECK"] = str(int(is_checked))
    launch = cudakit.kernel(source)[shape]
    run()
    os.environ["CUDAKIT_CHECK"] = "0"
    return run


def main():
    os.environ["CUDAKIT_DEVICE"] = "cpu"
    device = Device(0)
    device.set_current()
    random = np.random.default_rng(0)
    n = 2**24
    x, y, a = random.random(n, np.float32), np.zeros(n, np.float32), random.random((512, 512), np.float32)
    x_there, y_there, a_there, c_there = map(cudakit.to_device, (x, y, a, a))
    saxpy = SAXPY, (n // 256, 256), (2.0, x_there, y_there, n)
    matmul = MATMUL, ((32, 32), (16, 16)), (a_there, a_there, c_there, 512)
    cases = {
        "NumPy's y += a * x": lambda: np.add(y, np.float32(2) * x, out=y),
        "saxpy": prepare(device, *saxpy, False),
        "saxpy, checked": prepare(device, *saxpy, True),
        "matmul": prepare(device, *matmul, False),
        "matmul, checked": prepare(device, *matmul, True),
        "compiling saxpy": lambda: Program(SAXPY, "c++", ProgramOptions(no_cache=True)).compile("cubin"),
    }
    times = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, case in cases.items():
            start = processor_time()
            case()
            times[name].append(processor_time() - start)
    np.testing.assert_allclose(y_there.to_numpy(), 4 * (ROUNDS + 1) * x, rtol=1e-5)
    np.testing.assert_allclose(c_there.to_numpy(), a @ a, rtol=1e-4)

    seconds = {name: median(values) for name, values in times.items()}
    bases = {"saxpy": "NumPy's y += a * x", "saxpy, checked": "saxpy", "matmul, checked": "matmul"}
    print(f"{len(os.sched_getaffinity(0))} cores")
    for name, time in seconds.items():
        ratio = f"{time / seconds[bases[name]]:.1f} times {bases[name]}" if name in bases else ""
        print(f"{name:20} {time:6.3f} s  {ratio}")


if __name__ == "__main__":
    main()

"""Records a hundred small launches once, and replays them with one call."""

import numpy as np

import cudakit
from cudakit.core import Device

diffuse = cudakit.kernel("""
__global__ void diffuse(const float* before, float* after, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) after[i] = 0.5f * before[i] + 0.25f * (before[(i + n - 1) % n] + before[(i + 1) % n]);
}""")

n, steps, replays = 256, 100, 3
heat = np.random.default_rng(0).random(n, dtype=np.float32)
here, there = cudakit.to_device(heat), cudakit.to_device(heat)

stream = Device().create_stream()
with stream.capture() as graph:
    for _ in range(steps // 2):
        diffuse[1, n](here, there, n)
        diffuse[1, n](there, here, n)

for _ in range(replays):
    graph.launch(stream)

for _ in range(steps * replays):
    heat = 0.5 * heat + 0.25 * (np.roll(heat, 1) + np.roll(heat, -1))
np.testing.assert_allclose(here.to_numpy(), heat, rtol=1e-4)
print(f"{replays} launches of a graph ran {steps * replays} kernels, and match NumPy.")

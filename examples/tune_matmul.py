"""Tunes the tiles of the tensor-core matmul, and prints its speed beside torch's.

With a file's name as its argument, it also draws the candidates there, which needs matplotlib.
"""

import sys

import torch
from tensor_core_matmul import SOURCE

import cudakit

kernel = cudakit.kernel(SOURCE)


@cudakit.tune(TILE_M=[64, 128], TILE_N=[64, 128], TILE_K=[16, 32, 48, 64], STAGES=[2, 3])
def matmul(a, b, **tiles):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, device=a.device)
    kernel[(-(-n // tiles["TILE_N"]), -(-m // tiles["TILE_M"])), 128](a, b, c, m, n, k, **tiles)
    return c


size = 4096
a, b = torch.randn(2, size, size, device="cuda", dtype=torch.float16)
torch.testing.assert_close(matmul(a, b), (a.double() @ b.double()).float(), rtol=1e-4, atol=1e-2)

print(matmul.results, end="\n\n")
print(kernel.inspect(**matmul.best), end="\n\n")
print("ours: ", cudakit.bench(lambda: matmul(a, b), flops=2 * size**3))
print("torch:", cudakit.bench(lambda: a @ b, flops=2 * size**3))
if len(sys.argv) > 1:
    matmul.results.plot().figure.savefig(sys.argv[1])

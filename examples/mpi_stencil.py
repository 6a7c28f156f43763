"""Heat spreads along a rod that is split among MPI ranks, which swap their edge cells at each step.

Run it as: mpirun -n 4 python examples/mpi_stencil.py
"""

import numpy as np
from mpi4py import MPI

import cudakit
from cudakit.core import Device

CELLS, STEPS = 1000, 50  # Cells for each rank.

diffuse = cudakit.kernel("""
// `halo` has the cells just outside this rank's part; `edges` gets its new first and last cells.
__global__ void diffuse(const double* now, double* next, double2 halo, double* edges, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double left = i == 0 ? halo.x : now[i - 1], right = i == n - 1 ? halo.y : now[i + 1];
    next[i] = 0.25 * left + 0.5 * now[i] + 0.25 * right;
    if (i == 0) edges[0] = next[i];
    if (i == n - 1) edges[1] = next[i];
}""")

world = MPI.COMM_WORLD
devices = Device.get_all_devices()
device = devices[world.Split_type(MPI.COMM_TYPE_SHARED).rank % len(devices)]
device.set_current()

# The rod is a ring, so every rank has two neighbours.
before, after = (world.rank - 1) % world.size, (world.rank + 1) % world.size
rod = np.random.default_rng(0).random(CELLS * world.size)
part = rod.reshape(world.size, CELLS)[world.rank]
now, following, edges = cudakit.to_device(part), cudakit.empty(CELLS), cudakit.to_device(part[[0, -1]])

for _ in range(STEPS):
    first, last = edges.to_numpy()
    halo = (world.sendrecv(last, after, source=before), world.sendrecv(first, before, source=after))
    diffuse.over(CELLS)(now, following, halo, edges, CELLS)
    now, following = following, now

parts = world.gather((device.device_id, now.to_numpy()))
if world.rank == 0:
    for _ in range(STEPS):
        rod = 0.25 * np.roll(rod, 1) + 0.5 * rod + 0.25 * np.roll(rod, -1)
    used, pieces = zip(*parts, strict=True)
    np.testing.assert_allclose(np.concatenate(pieces), rod)
    print(f"{world.size} ranks on devices {list(used)} match NumPy.")

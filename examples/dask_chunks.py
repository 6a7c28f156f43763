"""Maps a kernel over the chunks of a Dask array, in worker processes.

The kernel travels as its source. Each worker compiles it, or finds it in the cache that the workers share.
"""

import dask.array
import numpy as np
from dask.distributed import Client, LocalCluster

import cudakit

SOURCE = """
__global__ void softplus(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = log1pf(expf(x[i]));
}"""


def apply(chunk, kernel):
    array = cudakit.to_device(chunk)
    kernel.over(array.size)(array, array.size)
    return array.to_numpy()


if __name__ == "__main__":
    values = np.linspace(-5, 5, 100_000, dtype=np.float32)
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster):
        chunks = dask.array.from_array(values, chunks=12_500)
        result = chunks.map_blocks(apply, kernel=cudakit.kernel(SOURCE), meta=values[:0]).compute()
    np.testing.assert_allclose(result, np.log1p(np.exp(values)), rtol=1e-5)
    print(f"{chunks.npartitions} chunks match NumPy.")

"""RMM's published wheel, which is compiled against the Cython interface of the runtime."""

import numpy
import rmm

pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=1 << 20)
counted = rmm.mr.StatisticsResourceAdaptor(pool)
rmm.mr.set_current_device_resource(counted)

data = numpy.arange(256, dtype="u1")
buffer = rmm.DeviceBuffer.to_device(data)
copy = rmm.DeviceBuffer(size=256)
copy.copy_from_device(buffer)
assert copy.copy_to_host().tolist() == data.tolist()
assert counted.allocation_counts.current_bytes == 512 and pool.pool_size() == 1 << 20
free, total = rmm.mr.available_device_memory()
assert 0 < free <= total

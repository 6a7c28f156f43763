"""Cuts two partitions out of a GPU, and has a kernel report which multiprocessors it ran on. Needs a GPU."""

import cudakit
from cudakit.core import ContextOptions, Device, SMResourceOptions

report = cudakit.kernel("""
__global__ void report(unsigned* sms) {
    unsigned sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    sms[blockIdx.x] = sm;
    for (long long start = clock64(); clock64() - start < 20000;) {}  // Long enough to need every multiprocessor.
}""")

device = Device()
device.set_current()
whole = device.resources.sm
groups, rest = whole.split(SMResourceOptions(count=[whole.min_partition_size] * 2))

streams = [device.create_context(ContextOptions(resources=[group])).create_stream() for group in groups]
reports = [cudakit.empty(4096, "uint32", stream=stream) for stream in streams]
for stream, sms in zip(streams, reports, strict=True):
    report[sms.size, 1, stream](sms)
first, second = (set(sms.to_numpy().tolist()) for sms in reports)

print(f"The first ran on {sorted(first)}, the second on {sorted(second)}; {rest.sm_count} were left over.")
assert not first & second and [len(first), len(second)] == [group.sm_count for group in groups]

"""Many rounds of each operation leave memory and file descriptors flat. `make stress` runs it."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest
from sample_kernels import fill

import cudakit
from cudakit.bindings import driver
from cudakit.core import DeviceMemoryResource, ObjectCode, host_launch

MIB = 2**20


def capture(device, stream, out):
    with stream.capture() as graph:
        fill[1, 1](out, 1)
    graph.launch(stream)


ROUNDS = {
    "launch": (1_000_000, lambda device, stream, out: fill[1, 1](out, 1)),
    "launch on another stream": (
        100_000,
        lambda device, stream, out: fill[1, 1, device.default_stream](out, 1),
    ),
    "stream": (100_000, lambda device, stream, out: device.create_stream()),
    "event": (100_000, lambda device, stream, out: stream.record()),
    "buffer": (100_000, lambda device, stream, out: device.allocate(4096, stream=stream)),
    "array": (100_000, lambda device, stream, out: cudakit.to_device(np.ones(512)).__dlpack__()),
    "pool": (100_000, lambda device, stream, out: DeviceMemoryResource(device, {})),
    "kernel": (
        100_000,
        lambda device, stream, out: ObjectCode.from_cubin(fill.object_code.code).get_kernel("fill"),
    ),
    "graph": (100_000, capture),
    "host function": (100_000, lambda device, stream, out: host_launch(stream, lambda: None)),
}


def usage(device):
    device.sync()
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident, -driver.cuMemGetInfo()[1], len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize(("count", "action"), ROUNDS.values(), ids=ROUNDS)
def test_nothing_grows(device, stream, count, action):
    out = cudakit.zeros(1, np.int32, stream=stream)

    def repeat(times):
        for number in range(times):
            action(device, stream, out)
            if number % 500 == 0:
                device.sync()
        return usage(device)

    before, after = repeat(count // 20), repeat(count)
    host, on_device, descriptors = np.subtract(after, before)
    print(f"host {host:+,} bytes, device {on_device:+,} bytes, descriptors {descriptors:+}")
    # One leaked 32-byte object a round would be 3 MiB.
    assert host < 2 * MIB and on_device <= 2 * MIB and descriptors == 0

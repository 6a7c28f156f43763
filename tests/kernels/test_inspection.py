import itertools

import numpy as np
import pytest

import cudakit
from cudakit._kernels import inspection

SOURCE = """
template <class T, int TILE = 256> __global__ void reverse(T* p) {
    __shared__ T tile[TILE];
    tile[threadIdx.x] = p[threadIdx.x];
    __syncthreads();
    p[threadIdx.x] = tile[TILE - 1 - threadIdx.x];
}
template <int COUNT> __device__ void shuffle(volatile float* p) {
    float a[COUNT];
    _Pragma("unroll") for (int i = 0; i < COUNT; i++) a[i] = p[i];
    _Pragma("unroll") for (int i = 0; i < COUNT; i++) p[i] = a[COUNT - 1 - i];
}
template <int COUNT> __global__ void hungry(float* p) { shuffle<COUNT>(p); }
__global__ void __launch_bounds__(128, 16) spilling(float* p) { shuffle<40>(p); }
__global__ void one(int* p) { *p = 1234567; }
"""
ops = cudakit.module(SOURCE, arch="sm_80")


def test_the_report_needs_no_gpu():
    report = ops.reverse.inspect(T="float64", TILE=4096)
    assert (report.shared_bytes, report.spill_bytes) == (32768, 0)
    assert str(report).splitlines() == [
        "reverse<double, 4096>(double*)",
        f"  sm_80: {report.registers} registers, 32,768 bytes of shared memory, no spills",
        "         50% occupancy with blocks of 256 threads, limited by shared memory",
    ]
    assert ops["reverse<float, 64>"].inspect().shared_bytes == 256


def test_the_instance_is_deduced_as_in_a_call(device):
    assert ops.reverse.inspect(cudakit.empty(4, np.int16), TILE=32).shared_bytes == 64
    with pytest.raises(cudakit.KernelArgumentError, match="T cannot be deduced"):
        ops.reverse.inspect(TILE=32)


def test_it_names_what_limits_occupancy():
    hungry, spilling, one = ops.hungry.inspect(COUNT=100), ops.spilling.inspect(), ops.one.inspect()
    assert spilling.registers == 32 and spilling.spill_bytes > 0 and "blocks of 128 threads" in str(spilling)
    found = [
        hungry.occupancy(128),
        spilling.occupancy(256),
        one.occupancy(32),
        one.occupancy((32, 24)),
        one.occupancy(128, shmem_size=100_000),
        one.occupancy(1024),
        one.occupancy(2048),
    ]
    assert [(share, share.blocks, share.limit) for share in found] == [
        (0.25, 4, "registers"),
        (0, 0, "launch bounds"),
        (0.5, 32, "the number of blocks"),
        (0.75, 2, "the block's size"),
        (1 / 16, 1, "shared memory"),
        (1, 2, ""),
        (0, 0, "the block's size"),
    ]
    with pytest.raises(ValueError, match="no block of 0"):
        one.occupancy(0)


def test_its_ptx_and_sass_are_its_own():
    report = ops.one.inspect()
    assert report.ptx.count(".entry") == 1 and "1234567" in report.ptx
    assert report.sass.count("STG") == 1 and hex(1234567) in report.sass


def test_a_missing_disassembler_gives_its_install_command(monkeypatch):
    monkeypatch.setattr(inspection, "find_nvidia_binary_utility", lambda _: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FileNotFoundError, match="pip install nvidia-cuda-nvdisasm"):
        _ = ops.one.inspect().sass


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["one", "hungry<36>", "hungry<60>", "hungry<150>", "reverse<float, 5000>"])
def test_it_agrees_with_the_driver(device, name):
    kernel = cudakit.module(SOURCE)[name]
    report, loaded = kernel.inspect(), kernel.kernel
    assert (report.registers, report.shared_bytes) == (
        loaded.attributes.num_regs,
        loaded.attributes.shared_size_bytes,
    )
    for block, shared in itertools.product([1, 32, 33, 96, 200, 256, 640, 1024], [0, 7000, 15000, 44000]):
        expected = loaded.occupancy.max_active_blocks_per_multiprocessor(block, shared)
        assert report.occupancy(block, shared).blocks == expected, (block, shared)

import ctypes
import functools
import gc
import math

import numpy as np
import pytest
from sample_kernels import fill, saxpy, stalled

import cudakit
from cudakit.bindings.driver import CUoccupancyB2DSize
from cudakit.core import CUDAError, Kernel, KernelArgumentError, LaunchConfig, ObjectCode, Program, launch

ONE = LaunchConfig(grid=1, block=1)

SOURCE = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
struct Point { float x, y; int id; };
enum class Mode : short { slow, fast = 7 };
extern "C" __global__ void echo(double* out, float f, double d, long long l, unsigned u, bool b, __half h,
                                __nv_bfloat16 bf, double2 z, Point p, Mode m, const int* maybe) {
    double seen[] = {f, d, (double)l, (double)u, (double)b, __half2float(h), __bfloat162float(bf), z.x, z.y,
                     p.x, p.y, (double)p.id, (double)(int)m, (double)(maybe == nullptr)};
    for (int i = 0; i < 14; ++i) out[i] = seen[i];
}
extern "C" __global__ void last_word(int* out, int words) {
    extern __shared__ int room[];
    room[words - 1] = words;
    *out = room[words - 1];
}
extern "C" __global__ void __launch_bounds__(64) narrow() {}
extern "C" __global__ void count_blocks(int* out) { if (threadIdx.x == 0) atomicAdd(out, 1); }
"""


class Point(ctypes.Structure):
    _fields_ = (("x", ctypes.c_float), ("y", ctypes.c_float), ("id", ctypes.c_int))


@functools.cache
def compiled():
    return Program(SOURCE, "c++").compile("cubin")


@pytest.fixture
def kernels(device):
    return compiled().get_kernel


@pytest.mark.filterwarnings("ignore:.*unsigned int cannot hold:cudakit.KernelArgumentWarning")
def test_every_kind_of_value_reaches_the_kernel(kernels, stream):
    out = cudakit.empty(14)
    values = (3, np.float32(3), np.int32(-3), -1, True, 0.5, 1.5, 1 + 2j, Point(4, 5, 6), 7, None)
    launch(stream, ONE, kernels("echo"), out, *values)
    assert out.to_numpy().tolist() == [3, 3, -3, 2**32 - 1, 1, 0.5, 1.5, 1, 2, 4, 5, 6, 7, 1]


def test_mistakes_raise_before_the_launch_and_leave_the_context_usable(device, stream):
    x, y = cudakit.to_device(np.ones(4, np.float32)), cudakit.zeros(4, np.float32)
    closed, closed_array = device.allocate(16, stream=stream), cudakit.empty(4, np.float32)
    closed.close()
    closed_array.close()
    config = LaunchConfig(grid=1, block=4)
    for wrong, words in [
        ((2.0, x, y), "takes 4 arguments, not 3"),
        ((2.0, x, y, 4, 4), "takes 4 arguments, not 5"),
        ((x, 2.0, y, 4), r"argument 1 \(\w+\) is an array"),
        ((2.0, x, y, 3.5), r"argument 4 \(\w+\) is the float 3.5"),
        ((2.0, x, y, 2**32 + 3), r"argument 4 \(\w+\) is 4294967299"),
        ((2.0, closed, y, 4), r"argument 2 \(\w+\) is a Buffer that has been closed"),
        ((2.0, closed_array, y, 4), "argument 2 .* has been closed"),
        (
            (2.0, cudakit.empty(4), y, 4),
            r"saxpy\(float, const float\*, float\*, int\): argument 2 \(x\) is a float64",
        ),
    ]:
        with pytest.raises(KernelArgumentError, match=words):
            launch(stream, config, saxpy.kernel, *wrong)
    launch(stream, config, saxpy.kernel, 2.0, x, y, 4)
    assert y.to_numpy().tolist() == [2, 2, 2, 2]


def test_calls_follow_pythons_rules_for_names_and_missing_arguments(stream):
    nothing, config = cudakit.kernel("__global__ void nothing() {}"), LaunchConfig(grid=1, block=1)
    assert launch(kernel=nothing.kernel, config=config, stream=stream) is None
    assert nothing[config, stream].__call__() is None
    for wrong, words in [
        (lambda: launch(stream, config), "at least 3 positional arguments"),
        (lambda: launch(stream, None, nothing.kernel), "config"),
        (lambda: launch(stream, config, nothing.kernel, n=1), "'n'"),
        (lambda: nothing[config, stream](n=1), "by position"),
    ]:
        with pytest.raises(TypeError, match=words):
            wrong()


def test_a_source_kernel_is_told_from_a_core_one(stream):
    with pytest.raises(TypeError, match=r"pass its \.kernel"):
        cudakit.core.graph.GraphDefinition().launch(LaunchConfig(grid=1, block=1), fill)
    with pytest.raises(TypeError, match=r"pass its \.kernel"):
        launch(stream, ONE, fill, None, 1)


def test_pageable_host_memory_is_refused(device, stream):
    if device.properties.pageable_memory_access:
        pytest.skip("this device can reach pageable memory")
    with pytest.raises(KernelArgumentError, match=r"argument 1 \(\w+\) is in host memory.*to_device"):
        launch(stream, ONE, fill.kernel, np.zeros(1, np.int32), 1)


def test_a_program_written_for_the_reference_runs(device, stream):
    x, y = (device.allocate(16, stream=stream) for _ in range(2))
    for buffer in (x, y):
        buffer.copy_from(np.arange(4, dtype=np.float32), stream=stream)
    launch(
        stream, LaunchConfig(grid=1, block=4), saxpy.kernel, np.float32(2), int(x.handle), y, ctypes.c_int(4)
    )
    result = y.copy_to(np.empty(4, np.float32), stream=stream)
    stream.sync()
    assert result.tolist() == [0, 3, 6, 9]


def test_large_shared_memory_needs_no_extra_call(kernels, stream):
    out = cudakit.zeros(1, np.int32)
    for size in (1024, 80 * 1024, 100 * 1024):
        launch(stream, LaunchConfig(grid=1, block=1, shmem_size=size), kernels("last_word"), out, size // 4)
        assert out.to_numpy() == size // 4


def test_too_much_shared_memory_gives_both_sizes(kernels, device, stream):
    most = device.properties.max_shared_memory_per_block_optin // 1024
    with pytest.raises(
        ValueError, match=rf"512 KiB of shared memory .* {most} KiB a block \(kernel 'last_word'\)"
    ):
        launch(stream, LaunchConfig(grid=1, block=1, shmem_size=512 * 1024), kernels("last_word"), None, 1)


def test_a_block_past_the_kernels_bound_names_the_bound(kernels, stream):
    with pytest.raises(CUDAError, match="128 threads, and the kernel's limit is 64") as caught:
        launch(stream, LaunchConfig(grid=1, block=128), kernels("narrow"))
    assert caught.value.call == "cuLaunchKernelEx"
    stream.sync()


def test_a_cooperative_launch_says_how_many_blocks_fit(kernels, device, stream):
    kernel, out = kernels("count_blocks"), cudakit.zeros(1, np.int32)
    fit = (
        kernel.occupancy.max_active_blocks_per_multiprocessor(256, 0) * device.properties.multiprocessor_count
    )
    launch(stream, LaunchConfig(grid=fit, block=256, is_cooperative=True), kernel, out)
    assert out.to_numpy() == fit
    with pytest.raises(ValueError, match=f"{fit + 1} blocks is more than the {fit} that fit"):
        launch(stream, LaunchConfig(grid=fit + 1, block=256, is_cooperative=True), kernel, out)


def test_priority_and_overlap_are_accepted(kernels, stream):
    out = cudakit.zeros(1, np.int32)
    config = LaunchConfig(grid=3, block=1, priority=-1, programmatic_stream_serialization=True)
    launch(stream, config, kernels("count_blocks"), out)
    assert out.to_numpy() == 3


@pytest.mark.gpu
def test_with_clusters_the_grid_counts_clusters(kernels, device, stream):
    if not device.properties.cluster_launch:
        pytest.skip("this GPU has no clusters")
    kernel, out = kernels("count_blocks"), cudakit.zeros(1, np.int32)
    config = LaunchConfig(
        grid=(3, 2), cluster=(2, 2), block=32, cluster_scheduling_policy_preference="SPREAD"
    )
    launch(stream, config, kernel, out)
    assert out.to_numpy() == 24
    assert kernel.occupancy.max_potential_cluster_size(config, stream=stream) >= 8
    assert kernel.occupancy.max_active_clusters(config, stream=stream) >= 1


def test_an_array_of_another_stream_is_waited_for(device, stream):
    with device.create_stream() as producer:
        x, y = cudakit.zeros(4, np.float32, stream=producer), cudakit.zeros(4, np.float32, stream=stream)
        ones = cudakit.to_device(np.ones(4, np.float32), stream=producer)
        saxpy[1, 4](0.0, ones, x, 4)
        with stalled(producer, seconds=0.2):
            saxpy[1, 4](5.0, ones, x, 4)
            saxpy[1, 4, stream](1.0, x, y, 4)
            stream.sync()
        assert y.to_numpy().tolist() == [5, 5, 5, 5]


def test_a_temporary_array_outlives_a_launch_on_another_stream(device, stream):
    y = cudakit.zeros(4, np.float32, stream=stream)
    saxpy[1, 4](0.0, y, y, 4)
    x = cudakit.to_device(np.ones(4, np.float32))
    with stalled(stream):
        saxpy[1, 4, stream](3.0, x, y, 4)
        del x
        gc.collect()
        _others = [cudakit.zeros(4, np.float32) for _ in range(8)]
        assert not device.default_stream.record().is_done  # Its free, and so the reuse, waits for the launch.
    assert y.to_numpy().tolist() == [3, 3, 3, 3]


def test_a_kernel_keeps_its_code_loaded(device, stream):
    kernel = (
        Program('extern "C" __global__ void k(int* out) { *out = 9; }', "c++")
        .compile("cubin")
        .get_kernel("k")
    )
    gc.collect()
    out = cudakit.zeros(1, np.int32)
    launch(stream, ONE, kernel, out)
    del kernel
    assert out.to_numpy() == 9


def test_bare_code_is_checked_by_what_is_left_of_its_signature(device, stream):
    out = cudakit.zeros(1, np.int32)
    by_size = ObjectCode.from_cubin(fill.object_code.code).get_kernel("fill")
    launch(stream, ONE, by_size, out, -5)
    assert out.to_numpy() == -5
    with pytest.raises(KernelArgumentError, match="fill takes 2 arguments"):
        launch(stream, ONE, by_size, out)
    by_name = Kernel.from_handle(saxpy.kernel.handle)
    assert by_name == saxpy.kernel
    with pytest.raises(KernelArgumentError, match="argument 2 is an int32 array"):
        launch(stream, ONE, by_name, 1, out, out, 1)


def test_a_kernel_tells_its_parameters_places(device):
    assert saxpy.kernel.num_arguments == 4
    assert saxpy.kernel.arguments_info == [(0, 4), (8, 8), (16, 8), (24, 4)]


def test_attributes_are_read_and_set_for_a_device(kernels, device):
    attributes = kernels("narrow").attributes
    assert attributes.max_threads_per_block == attributes[device].max_threads_per_block == 64
    assert attributes[0].cache_mode_ca is False
    attributes.preferred_shared_memory_carveout = 50
    assert attributes.preferred_shared_memory_carveout == 50
    with pytest.raises(AttributeError, match="num_regs is fixed"):
        attributes.num_regs = 1


def test_occupancy_follows_the_devices_limits(kernels, device):
    occupancy, limits = kernels("count_blocks").occupancy, device.properties
    assert (
        occupancy.max_active_blocks_per_multiprocessor(1024, 0)
        == limits.max_threads_per_multiprocessor // 1024
    )
    assert occupancy.max_active_blocks_per_multiprocessor(32, limits.max_shared_memory_per_block_optin) == 1
    assert occupancy.max_potential_block_size(0, 128).max_block_size == 128
    asked = []
    function = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(lambda block: asked.append(block) or 0)
    shared = CUoccupancyB2DSize(_ptr=ctypes.cast(function, ctypes.c_void_p).value)
    assert occupancy.max_potential_block_size(shared, 128).max_block_size in asked
    room = occupancy.available_dynamic_shared_memory_per_block(8, 32)
    assert math.isclose(room, limits.max_shared_memory_per_multiprocessor / 8, rel_tol=0.1)


@pytest.mark.gpu
def test_attributes_and_occupancy_match_the_references(device):
    import cuda.core

    cuda.core.Device(0).set_current()
    code = compiled().code
    ours, theirs = (each.from_cubin(code).get_kernel("echo") for each in (ObjectCode, cuda.core.ObjectCode))
    assert ours.arguments_info == theirs.arguments_info
    assert ours.occupancy.max_potential_block_size(64, 0) == theirs.occupancy.max_potential_block_size(64, 0)
    for name in dir(theirs.attributes):
        # That one is newer than some drivers.
        if not name.startswith("_") and name != "device_node_update_supported":
            assert repr(getattr(ours.attributes, name)) == repr(getattr(theirs.attributes, name)), name

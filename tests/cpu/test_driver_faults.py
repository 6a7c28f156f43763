"""Fails each driver call of core's main flows in turn. None may crash, leak, or give a wrong result."""

import functools
import gc
import itertools
import pickle
import warnings

import numpy as np
import pytest

import cudakit
from cudakit import core
from cudakit.bindings import driver as cu
from cudakit.core import CUDAError, CUDAWarning, LaunchConfig, Program, launch
from cudakit.core.graph import GraphDefinition
from cudakit.cpu._faults import failing_call, live_handles

pytestmark = pytest.mark.cpu
UNKNOWN, CAPTURE_INVALIDATED = 999, 901
SOURCE = """
__device__ int launches;
extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
"""
# Core asks these in passing, and has a safe course if they give no answer.
DISPENSABLE = {
    "cuCtxGetCurrent",
    "cuCtxGetFlags",
    "cuCtxGetId",
    "cuStreamIsCapturing",
    "cuEventQuery",
    "cuStreamQuery",
    "cuPointerGetAttribute",
}
NUMBERS = np.arange(8, dtype=np.float32)


def streams_and_events(device):
    with device.create_stream() as first, device.create_stream() as second:
        start = first.record(options={"timing_enabled": True})
        second.wait(first)
        end = second.record(options={"timing_enabled": True})
        end.sync()
        assert end - start >= 0


def buffers(device):
    with device.create_stream() as stream, device.allocate(64, stream=stream) as source:
        assert source.copy_to(stream=stream).size == 64
        stream.sync()


def arrays(device):
    assert not cudakit.zeros(8, "int32").to_numpy().any()
    assert (cudakit.to_device(NUMBERS).to_numpy() == NUMBERS).all()


@functools.cache
def pickled_code():
    return pickle.dumps(Program(SOURCE, "c++").compile("cubin"))


def compiled_program(device):
    code = pickle.loads(pickled_code())
    kernel, x = code.get_kernel("twice"), cudakit.to_device(NUMBERS)
    assert code.get_variable("launches").size == 4
    assert kernel.occupancy.max_active_blocks_per_multiprocessor(8, 0) > 0
    with device.create_stream() as stream:
        launch(stream, LaunchConfig(grid=1, block=8, shmem_size=80_000), kernel, x)
        stream.sync()
    assert (x.to_numpy() == 2 * NUMBERS).all()


def source_kernel(device):
    x = cudakit.to_device(NUMBERS)
    cudakit.kernel(SOURCE)[1, 8](x)
    assert (x.to_numpy() == 2 * NUMBERS).all()


def shared_pool(device):
    with device.create_stream() as stream, core.DeviceMemoryResource(device, {"ipc_enabled": True}) as pool:
        buffer, mapped = (
            pool.allocate(8, stream=stream),
            pool.from_allocation_handle(device, pool.allocation_handle),
        )
        core.Buffer.from_ipc_descriptor(mapped, buffer.ipc_descriptor, stream=stream).fill(1, stream=stream)


def host_memory(device):
    with device.create_stream() as stream:
        for resource in (core.PinnedMemoryResource({}), core.LegacyPinnedMemoryResource()):
            resource.allocate(8, stream=stream).fill(1, stream=stream)
        core.host_launch(stream, int)


def virtual_memory(device):
    resource = core.VirtualMemoryResource(device)
    grown = resource.modify_allocation(resource.allocate(1), 2**22)
    assert (
        core.Buffer.from_ipc_descriptor(resource, grown.ipc_descriptor, stream=device.default_stream).size
        == 2**22
    )


def captured_graph(device):
    x, twice = cudakit.to_device(NUMBERS), pickle.loads(pickled_code()).get_kernel("twice")
    with device.create_stream() as stream:
        with stream.capture() as graph:
            launch(stream, LaunchConfig(grid=1, block=8), twice, x)
        graph.launch(stream)
    assert (x.to_numpy() == 2 * NUMBERS).all()


def defined_graph(device):
    x, child, definition = cudakit.to_device(NUMBERS), GraphDefinition(), GraphDefinition()
    child.memset(x, 0, x.nbytes)
    definition.if_then(definition.create_condition(1)).then.embed(child)
    definition.instantiate().launch(device.default_stream)
    assert not x.to_numpy().any()


def settled_handles(device):
    """What is live once the work has ended, and core has dropped what it held for that work."""
    device.sync()
    gc.collect(1)
    return live_handles()


@pytest.mark.parametrize(
    "flow",
    [
        streams_and_events,
        buffers,
        arrays,
        compiled_program,
        source_kernel,
        shared_pool,
        host_memory,
        virtual_memory,
        captured_graph,
        defined_graph,
    ],
)
def test_a_failing_call_is_reported_and_leaks_nothing(device, flow):
    flow(device)  # for what core makes once and keeps
    gc.collect()
    before, context = settled_handles(device), int(cu.cuCtxGetCurrent()[1])
    for nth in itertools.count(1):
        with warnings.catch_warnings(record=True) as caught, failing_call(nth, UNKNOWN) as fault:
            warnings.simplefilter("always", CUDAWarning)
            try:
                flow(device)
                is_reported = bool(caught)
            except CUDAError as error:
                is_reported = error.status in (UNKNOWN, CAPTURE_INVALIDATED)
        if fault.call is None:
            break
        case = f"call {nth}, {fault.call}"
        assert is_reported or fault.call in DISPENSABLE, case
        assert not settled_handles(device) - before, case
        assert int(cu.cuCtxGetCurrent()[1]) == context, case
    assert nth > 5


def test_the_chosen_call_fails_and_has_no_effect(device):
    before = live_handles()
    with failing_call(2) as fault:
        (_, event), (status, _) = cu.cuEventCreate(0), cu.cuStreamCreate(0)
    assert (fault.call, status) == ("cuStreamCreate", cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
    assert live_handles() - before == {"event": 1}
    cu.cuEventDestroy(event)
    assert not live_handles() - before

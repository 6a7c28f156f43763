"""One scenario for each kind of parameter, on the real driver or the CPU device."""

import ctypes
import gc
import os
import threading

import numpy as np
import pytest
from bindings.shorthands import filled, ok

from cudakit.bindings import driver as d

pytestmark = pytest.mark.device
gpu = pytest.mark.gpu

SOURCE = b"""
struct Pair { int a; float b; };
extern "C" __global__ void gather(double* out, signed char c, unsigned u, float f, double x, Pair p, int e) {
    out[0] = c; out[1] = u; out[2] = f; out[3] = x; out[4] = p.a; out[5] = p.b; out[6] = e;
    out[7] = gridDim.x;
}"""
GATHERED = [-3, 2**32 - 1, 0.5, 0.25, 7, 1.5, 2]
HOST, DEVICE = d.CUmemorytype.CU_MEMORYTYPE_HOST, d.CUmemorytype.CU_MEMORYTYPE_DEVICE


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_float))


def download(memory, count, dtype):
    array = np.empty(count, dtype)
    ok(d.cuCtxSynchronize())
    ok(d.cuMemcpyDtoH(array, memory, array.nbytes))
    return array


@pytest.fixture(autouse=True)
def context():
    ok(d.cuInit(0))
    context = ok(d.cuDevicePrimaryCtxRetain(ok(d.cuDeviceGet(0))))
    ok(d.cuCtxPushCurrent(context))
    yield context
    assert ok(d.cuCtxPopCurrent()) == context


@pytest.fixture
def queue():
    queue = ok(d.cuStreamCreate(0))
    yield queue
    ok(d.cuStreamDestroy(queue))


@pytest.fixture
def memory():
    memory = ok(d.cuMemAlloc(4096))
    ok(d.cuMemsetD8(memory, 0, 4096))
    yield memory
    ok(d.cuMemFree(memory))


@pytest.fixture
def graph():
    graph = ok(d.cuGraphCreate(0))
    yield graph
    ok(d.cuGraphDestroy(graph))


@pytest.fixture
def gather(device):
    from cudakit.core import Program

    module = ok(d.cuModuleLoadData(Program(SOURCE.decode(), "c++").compile("cubin").code))
    yield ok(d.cuModuleGetFunction(module, b"gather"))
    ok(d.cuModuleUnload(module))


def gather_arguments(memory):
    values = (memory, -3, -1, 0.5, ctypes.c_double(0.25), Pair(7, 1.5), DEVICE)
    return values, (None, ctypes.c_byte, ctypes.c_uint, ctypes.c_float, ctypes.c_double, None, None)


def run_graph(graph, queue):
    executable = ok(d.cuGraphInstantiate(graph, 0))
    ok(d.cuGraphLaunch(executable, queue))
    ok(d.cuStreamSynchronize(queue))
    ok(d.cuGraphExecDestroy(executable))


def test_a_launch_takes_floats_for_its_sizes_and_the_rarer_parameters(gather, memory):
    from cudakit.bindings import runtime

    pair = runtime.dim3()
    pair.x, pair.y = 7, int(np.float32(1.5).view("u4"))
    values = (memory, b"\xfd", 2**32 - 1, ctypes.c_float(0.5), ctypes.c_float(0.25), pair, DEVICE)
    types = (None, ctypes.c_char, ctypes.c_uint, ctypes.c_float, ctypes.c_double, None, None)
    ok(d.cuLaunchKernel(gather, (1000 + 255) / 256, 1.0, 1, 1, 1, 1, 0, 0, (values, types), 0))
    assert download(memory, 8, "f8").tolist() == [*GATHERED, 4]


def test_occupancy_calls_a_function_given_as_ptr(gather):
    asked = []
    function = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(lambda block: asked.append(block) or 0)
    shared = d.CUoccupancyB2DSize(_ptr=ctypes.cast(function, ctypes.c_void_p).value)
    _, block = ok(d.cuOccupancyMaxPotentialBlockSize(gather, shared, 0, 0))
    assert block in asked


def test_a_failed_call_has_none_for_its_outputs():
    assert d.cuDeviceGet(1000) == (d.CUresult.CUDA_ERROR_INVALID_DEVICE, None)
    assert d.cuDeviceGetName(64, 1000) == (d.CUresult.CUDA_ERROR_INVALID_DEVICE, None)


def test_a_result_that_is_held_never_changes():
    held = [d.cuDeviceGet(0), d.cuDeviceGet(1000), d.cuDeviceGet(0)]
    for ordinal in (1000, 0, 1000):
        d.cuDeviceGet(ordinal)
    assert held == [(0, d.CUdevice(0)), (d.CUresult.CUDA_ERROR_INVALID_DEVICE, None), (0, d.CUdevice(0))]
    assert held[0][1].getPtr() != held[2][1].getPtr()


def test_text_fills_the_length_asked_for():
    name = ok(d.cuDeviceGetName(200, 0))
    assert len(name) == 200
    assert name.partition(b"\0")[0].isascii() and name[0]


def test_a_copy_larger_than_its_host_buffer_is_refused(memory):
    with pytest.raises(ValueError, match="'dstHost': its length is 8, but the count is 9"):
        d.cuMemcpyDtoH(bytearray(8), memory, 9)


def test_a_2d_copy_takes_its_rows_from_a_temporary_array(memory):
    copy = filled(d.CUDA_MEMCPY2D(), srcMemoryType=HOST, srcPitch=8, srcXInBytes=2, WidthInBytes=4, Height=3)
    filled(copy, srcHost=np.arange(24, dtype="u1"), dstMemoryType=DEVICE, dstDevice=memory, dstPitch=4)
    gc.collect()
    ok(d.cuMemcpy2D(copy))
    assert np.array_equal(download(memory, 12, "u1"), np.arange(24).reshape(3, 8)[:, 2:6].ravel())


def test_a_3d_copy_takes_a_box(memory):
    source = np.arange(4 * 4 * 4, dtype="u1")
    copy = filled(d.CUDA_MEMCPY3D(), srcMemoryType=HOST, srcHost=source, srcPitch=4, srcHeight=4, srcZ=1)
    filled(
        copy,
        dstMemoryType=DEVICE,
        dstDevice=memory,
        dstPitch=2,
        dstHeight=3,
        WidthInBytes=2,
        Height=3,
        Depth=2,
    )
    ok(d.cuMemcpy3D(copy))
    assert np.array_equal(download(memory, 12, "u1"), source.reshape(4, 4, 4)[1:3, :3, :2].ravel())


def test_a_batch_of_copies_takes_lists(memory, queue):
    ok(d.cuMemcpyHtoD(memory, b"abcdefgh", 8))
    start, attributes = int(memory), filled(d.CUmemcpyAttributes(), srcAccessOrder=1)
    ok(
        d.cuMemcpyBatchAsync(
            [start + 8, start + 12], [start + 4, memory], [4, 4], 2, [attributes], [0], 1, queue
        )
    )
    assert download(memory, 16, "u1").tobytes() == b"abcdefghefghabcd"


def test_kernel_arguments_are_values_with_their_types(gather, memory, queue):
    ok(d.cuLaunchKernel(gather, 1, 1, 1, 1, 1, 1, 0, queue, gather_arguments(memory), 0))
    assert download(memory, 8, "f8").tolist() == [*GATHERED, 1]


@pytest.mark.parametrize("by_address", [False, True])
def test_kernel_arguments_are_an_array_of_addresses(gather, memory, by_address):
    cells = [
        np.array([value], dtype)
        for value, dtype in zip((int(memory), -3, 2**32 - 1, 0.5, 0.25), "QbIfd", strict=True)
    ]
    cells += [np.array([(7, 1.5)], "i4,f4"), np.array([2], "i4")]
    addresses = np.array([cell.ctypes.data for cell in cells], np.uint64)
    ok(
        d.cuLaunchKernel(
            gather, 1, 1, 1, 1, 1, 1, 0, 0, addresses.ctypes.data if by_address else addresses, 0
        )
    )
    assert download(memory, 8, "f8").tolist() == [*GATHERED, 1]


def test_launch_attributes_outlive_their_list(gather, memory, queue):
    config = filled(
        d.CUlaunchConfig(), gridDimX=2, gridDimY=1, gridDimZ=1, blockDimX=1, blockDimY=1, blockDimZ=1
    )
    attribute = filled(d.CUlaunchAttribute(), id=d.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
    attribute.value.cooperative = 1
    filled(config, hStream=queue, attrs=[attribute], numAttrs=1)
    del attribute
    gc.collect()
    ok(d.cuLaunchKernelEx(config, gather, gather_arguments(memory), 0))
    assert download(memory, 8, "f8").tolist() == [*GATHERED, 2]


def test_a_kernel_node_in_a_union_keeps_its_arguments(gather, memory, graph, queue):
    node = filled(d.CUgraphNodeParams(), type=d.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL)
    filled(
        node.kernel, func=gather, gridDimX=3, gridDimY=1, gridDimZ=1, blockDimX=1, blockDimY=1, blockDimZ=1
    )
    node.kernel.kernelParams = gather_arguments(memory)
    gc.collect()
    added = ok(d.cuGraphAddNode(graph, None, None, 0, node))
    assert ok(d.cuGraphKernelNodeGetParams(added)).gridDimX == 3
    run_graph(graph, queue)
    assert download(memory, 8, "f8").tolist() == [*GATHERED, 3]


def test_a_graph_tells_its_count_and_then_its_nodes_and_edges(graph):
    first = ok(d.cuGraphAddEmptyNode(graph, [], 0))
    second = ok(d.cuGraphAddEmptyNode(graph, [first], 1))
    assert ok(d.cuGraphGetNodes(graph)) == [[], 2]
    assert set(ok(d.cuGraphGetNodes(graph, numNodes=2))[0]) == {first, second}
    starts, ends, data, count = ok(d.cuGraphGetEdges(graph, 1))
    assert (starts, ends, data[0].type, count) == ([first], [second], 0, 1)


def test_the_driver_fills_a_conditional_nodes_bodies(graph, context):
    node = filled(d.CUgraphNodeParams(), type=d.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL)
    filled(
        node.conditional,
        handle=ok(d.cuGraphConditionalHandleCreate(graph, context, 1, 1)),
        size=1,
        ctx=context,
    )
    ok(d.cuGraphAddNode(graph, None, None, 0, node))
    (body,) = node.conditional.phGraph_out
    assert ok(d.cuGraphGetNodes(body)) == [[], 0]


def test_a_capture_lends_its_dependencies(memory, queue):
    ok(d.cuStreamBeginCapture(queue, d.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    ok(d.cuMemsetD8Async(memory, 1, 8, queue))
    status, _, graph, nodes, edges, count = ok(d.cuStreamGetCaptureInfo(queue))
    assert ok(d.cuStreamEndCapture(queue)) == graph
    assert (status.name, len(edges), count) == ("CU_STREAM_CAPTURE_STATUS_ACTIVE", 1, 1)
    assert nodes == ok(d.cuGraphGetNodes(graph, 1))[0]
    ok(d.cuGraphDestroy(graph))


def test_a_pointers_attributes_have_their_own_types(memory, context):
    kinds = d.CUpointer_attribute
    asked = [
        kinds.CU_POINTER_ATTRIBUTE_CONTEXT,
        kinds.CU_POINTER_ATTRIBUTE_IS_MANAGED,
        kinds.CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ]
    asked.append(kinds.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
    values = ok(d.cuPointerGetAttributes(4, asked, int(memory) + 8))
    assert values == [context, False, 4096, memory]
    assert [type(value) for value in values] == [d.CUcontext, bool, int, d.CUdeviceptr]
    assert [ok(d.cuPointerGetAttribute(kind, int(memory) + 8)) for kind in asked] == values


def test_a_pools_attribute_is_set_and_read_at_its_own_width():
    properties = filled(d.CUmemPoolProps(), allocType=d.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED)
    properties.location.type = d.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    pool, threshold = (
        ok(d.cuMemPoolCreate(properties)),
        d.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
    )
    ok(d.cuMemPoolSetAttribute(pool, threshold, d.cuuint64_t(2**40 + 1)))
    assert ok(d.cuMemPoolGetAttribute(pool, threshold)) == d.cuuint64_t(2**40 + 1)
    ok(d.cuMemPoolDestroy(pool))


def test_a_ranges_attribute_may_be_a_list():
    managed = ok(d.cuMemAllocManaged(4096, 1))
    here = filled(d.CUmemLocation(), type=d.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, id=0)
    ok(d.cuMemAdvise(managed, 4096, d.CUmem_advise.CU_MEM_ADVISE_SET_ACCESSED_BY, here))
    users, kinds = [0, d.CU_DEVICE_INVALID], d.CUmem_range_attribute
    assert ok(d.cuMemRangeGetAttribute(8, kinds.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, managed, 4096)) == users
    asked = [kinds.CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, kinds.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY]
    assert ok(d.cuMemRangeGetAttributes([4, 8], asked, 2, managed, 4096)) == [0, users]
    ok(d.cuMemFree(managed))


def test_a_callback_runs_while_its_caller_waits(queue):
    seen = []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
        lambda data: seen.append((data, threading.get_ident()))
    )
    address = ctypes.cast(callback, ctypes.c_void_p).value
    for form in (callback, address, d.CUhostFn(address), d.CUhostFn(_ptr=ctypes.addressof(callback))):
        ok(d.cuLaunchHostFunc(queue, form, 42))
    ok(d.cuStreamSynchronize(queue))
    assert [data for data, _ in seen] == [42] * 4
    assert seen[0][1] != threading.get_ident()


@gpu
def test_a_links_log_is_written_after_its_options_went_out_of_scope():
    log, options = bytearray(1000), d.CUjit_option
    keys = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    link = ok(d.cuLinkCreate(2, keys, [log, np.uint32(len(log))]))
    gc.collect()
    ptx = b".version 7.0\n.target sm_75\nnonsense\0"
    assert d.cuLinkAddData(link, d.CUjitInputType.CU_JIT_INPUT_PTX, ptx, len(ptx), b"bad.ptx", 0, [], [])[0]
    assert b"nonsense" in log
    ok(d.cuLinkDestroy(link))
    log.clear()  # no longer pinned


@gpu
def test_a_link_lends_its_cubin():
    link = ok(d.cuLinkCreate(0, None, None))
    ptx = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\0"
    ok(d.cuLinkAddData(link, d.CUjitInputType.CU_JIT_INPUT_PTX, ptx, len(ptx), b"nothing", 0, [], []))
    address, size = ok(d.cuLinkComplete(link))
    assert ctypes.string_at(address, size).startswith(b"\x7fELF")
    ok(d.cuLinkDestroy(link))


@gpu
def test_a_tensor_map_takes_lists_of_its_rank(memory):
    shape = (2, memory, [32, 16], [128], [8, 8], [1, 1], 0, 0, 0, 0)
    tensor_map = ok(d.cuTensorMapEncodeTiled(d.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32, *shape))
    assert tensor_map.getPtr() % 128 == 0
    assert int(tensor_map.opaque[0]) == int(memory)


@gpu
def test_a_split_fills_a_list_of_structs():
    whole = ok(d.cuDeviceGetDevResource(0, d.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM))
    groups, count, rest = ok(d.cuDevSmResourceSplitByCount(2, whole, 0, 8))
    assert count == 2
    assert sum(part.sm.smCount for part in (*groups, rest)) == whole.sm.smCount


@gpu
def test_an_exported_handle_has_the_type_asked_for():
    properties = filled(d.CUmemAllocationProp(), type=1, requestedHandleTypes=1)
    properties.location.type = d.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    handle = ok(d.cuMemCreate(ok(d.cuMemGetAllocationGranularity(properties, 0)), properties, 0))
    descriptor = ok(d.cuMemExportToShareableHandle(handle, 1, 0))
    ok(d.cuMemRelease(ok(d.cuMemImportFromShareableHandle(descriptor, 1))))
    os.close(descriptor)
    ok(d.cuMemRelease(handle))

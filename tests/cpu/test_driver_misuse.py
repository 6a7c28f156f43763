"""Each misuse of the driver gets the status that NVIDIA's (version 580, on Hopper) gives it."""

import os

import pytest
from cpu.driver_scene import (
    DESCRIPTOR,
    MIB,
    Mode,
    Place,
    Scene,
    access,
    node_params,
    ok,
    on_thread,
    physical_props,
    place,
    pool_props,
)

from cudakit.bindings import driver as cu

pytestmark = pytest.mark.device
Advice, Function = cu.CUmem_advise, cu.CUfunction_attribute
Pointer, Pool = cu.CUpointer_attribute, cu.CUmemPool_attribute


def last(*results):
    """The result of the last of several steps."""
    return results[-1]


REFUSED = {
    "COOPERATIVE_LAUNCH_TOO_LARGE": [
        lambda s: cu.cuLaunchCooperativeKernel(s.function(b"idle"), 99999, 1, 1, 32, 1, 1, 0, s.stream, 0),
    ],
    "FILE_NOT_FOUND": [
        lambda s: cu.cuLibraryLoadFromFile(b"/no/such/file", [], [], 0, [], [], 0),
    ],
    "GRAPH_EXEC_UPDATE_FAILURE": [
        lambda s: last((executable := s.instantiate()), s.node, cu.cuGraphExecUpdate(executable, s.graph)),
    ],
    "HOST_MEMORY_NOT_REGISTERED": [
        lambda s: cu.cuMemHostUnregister(s.pageable),
    ],
    "ILLEGAL_STATE": [
        lambda s: cu.cuStreamWaitEvent(s.stream, s.event, 1),
        lambda s: cu.cuEventRecordWithFlags(s.event, s.stream, 1),
        lambda s: cu.cuStreamBeginCapture(s.capturing, Mode.CU_STREAM_CAPTURE_MODE_GLOBAL),
        lambda s: cu.cuStreamEndCapture(s.stream),
        lambda s: cu.cuGraphDestroy(ok(cu.cuStreamGetCaptureInfo(s.capturing))[2]),
        lambda s: cu.cuStreamUpdateCaptureDependencies(s.stream, [], None, 0, 0),
    ],
    "INVALID_CLUSTER_SIZE": [
        lambda s: s.launch_cluster(3, 2),
        lambda s: s.launch_cluster(32, 32),
    ],
    "INVALID_CONTEXT": [
        lambda s: on_thread(cu.cuCtxPopCurrent),
        lambda s: on_thread(cu.cuCtxGetDevice),
        lambda s: on_thread(cu.cuCtxSynchronize),
        lambda s: on_thread(cu.cuMemGetInfo),
        lambda s: on_thread(cu.cuCtxGetStreamPriorityRange),
        lambda s: on_thread(lambda: cu.cuMemAlloc(8)),
        lambda s: on_thread(lambda: cu.cuMemAllocHost(8)),
        lambda s: on_thread(lambda: cu.cuStreamCreate(0)),
        lambda s: on_thread(lambda: cu.cuEventCreate(0)),
        lambda s: on_thread(lambda: cu.cuStreamSynchronize(0)),
        lambda s: on_thread(lambda: cu.cuStreamSynchronize(2)),
        lambda s: last(s.kernel, on_thread(lambda: cu.cuKernelGetFunction(s.kernel))),
        lambda s: last(s.node, on_thread(lambda: cu.cuGraphInstantiate(s.graph, 0))),
        lambda s: last(
            s.managed,
            on_thread(lambda: cu.cuMemAdvise(s.managed, 8, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place())),
        ),
        lambda s: cu.cuIpcOpenEventHandle(ok(cu.cuIpcGetEventHandle(s.new_event(6)))),
        lambda s: last(
            s.memory,
            on_thread(
                lambda: cu.cuPointerGetAttribute(Pointer.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, s.memory)
            ),
        ),
    ],
    "INVALID_DEVICE": [
        lambda s: cu.cuDeviceGet(99),
        lambda s: cu.cuDeviceGetName(64, 99),
        lambda s: cu.cuDevicePrimaryCtxRetain(99),
        lambda s: cu.cuDeviceGetDefaultMemPool(99),
        lambda s: cu.cuMemPrefetchAsync(s.managed, 8, place(number=99), 0, s.stream),
        lambda s: cu.cuMemPoolSetAccess(
            s.pool, access(cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_NONE), 1
        ),
    ],
    "INVALID_HANDLE": [
        lambda s: cu.cuStreamDestroy(0),
        lambda s: cu.cuStreamDestroy(1),
        lambda s: cu.cuStreamWaitEvent(s.stream, 0, 0),
        lambda s: cu.cuEventDestroy(0),
        lambda s: cu.cuEventElapsedTime(s.event, s.event),
        lambda s: cu.cuEventElapsedTime(s.recorded(s.stream, 2), s.recorded(s.stream)),
        lambda s: cu.cuIpcGetEventHandle(s.event),
        lambda s: cu.cuFuncGetAttribute(Function.CU_FUNC_ATTRIBUTE_NUM_REGS, int(s.kernel)),
        lambda s: cu.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, s.stream, 0, 0),
        lambda s: cu.cuFuncSetAttribute(
            int(s.kernel), Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8
        ),
    ],
    "INVALID_VALUE": [
        lambda s: cu.cuInit(1),
        lambda s: cu.cuCtxPushCurrent(0),
        lambda s: cu.cuStreamCreate(8),
        lambda s: cu.cuStreamWaitEvent(s.stream, s.event, 8),
        lambda s: cu.cuEventCreate(64),
        lambda s: cu.cuEventCreate(4),
        lambda s: cu.cuMemAlloc(0),
        lambda s: cu.cuMemHostAlloc(8, 64),
        lambda s: cu.cuMemAllocManaged(0, 1),
        lambda s: cu.cuMemAllocManaged(8, 0),
        lambda s: cu.cuMemFree(s.memory + 8),
        lambda s: cu.cuMemFree(s.pinned),
        lambda s: cu.cuMemFree(s.pageable),
        lambda s: last(cu.cuMemFree(s.memory), cu.cuMemFree(s.memory)),
        lambda s: cu.cuMemFreeHost(s.memory),
        lambda s: cu.cuMemFreeHost(s.pageable),
        lambda s: cu.cuMemHostRegister(s.pinned, 8, 0),
        lambda s: cu.cuMemHostGetDevicePointer(s.pageable, 0),
        lambda s: cu.cuPointerGetAttribute(Pointer.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, s.pageable),
        lambda s: cu.cuPointerGetAttribute(Pointer.CU_POINTER_ATTRIBUTE_HOST_POINTER, s.memory),
        lambda s: cu.cuMemcpyAsync(s.memory, s.pageable, 4097, s.stream),
        lambda s: cu.cuMemcpyAsync(s.pageable, s.memory + 8, 4096, s.stream),
        lambda s: cu.cuMemcpyAsync(s.pooled, s.pageable, 4097, s.stream),
        lambda s: cu.cuMemcpyAsync(0, s.memory, 8, s.stream),
        lambda s: cu.cuMemcpyHtoD(s.pageable, s.pinned, 8),
        lambda s: cu.cuMemcpyDtoD(s.memory, s.pageable, 8),
        lambda s: cu.cuMemsetD8Async(s.pageable, 0, 8, s.stream),
        lambda s: cu.cuMemsetD8Async(s.memory, 0, 4097, s.stream),
        lambda s: cu.cuMemsetD32Async(s.memory + 2, 0, 1, s.stream),
        lambda s: cu.cuMemsetD2D8Async(s.memory, 4, 0, 8, 2, s.stream),
        lambda s: cu.cuMemAdvise(s.memory, 8, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place()),
        lambda s: cu.cuMemAdvise(s.managed, 0, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place()),
        lambda s: cu.cuMemAdvise(s.managed, 8, Advice.CU_MEM_ADVISE_SET_PREFERRED_LOCATION, place(number=99)),
        lambda s: cu.cuMemPrefetchAsync(s.memory, 8, place(), 0, s.stream),
        lambda s: cu.cuMemPrefetchAsync(s.managed, 8, place(), 1, s.stream),
        lambda s: cu.cuMemFreeAsync(s.pageable, s.stream),
        lambda s: cu.cuMemFreeAsync(s.pooled + 8, s.stream),
        lambda s: last(cu.cuMemFreeAsync(s.pooled, s.stream), cu.cuMemFreeAsync(s.pooled, s.stream)),
        lambda s: cu.cuMemPoolCreate(cu.CUmemPoolProps()),
        lambda s: cu.cuMemPoolCreate(pool_props(location=place(number=99))),
        lambda s: cu.cuMemPoolCreate(
            pool_props(location=place(Place.CU_MEM_LOCATION_TYPE_HOST), handleTypes=DESCRIPTOR)
        ),
        lambda s: cu.cuMemPoolCreate(
            pool_props(location=place(Place.CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT))
        ),
        lambda s: cu.cuMemPoolCreate(pool_props(location=place(Place.CU_MEM_LOCATION_TYPE_HOST_NUMA, 99))),
        lambda s: cu.cuMemPoolDestroy(ok(cu.cuDeviceGetDefaultMemPool(0))),
        lambda s: cu.cuMemPoolSetAttribute(s.pool, Pool.CU_MEMPOOL_ATTR_USED_MEM_HIGH, cu.cuuint64_t(1)),
        lambda s: cu.cuMemPoolExportToShareableHandle(s.pool, DESCRIPTOR, 0),
        lambda s: cu.cuMemPoolExportPointer(s.pooled),
        lambda s: cu.cuMemAddressReserve(1000, 0, 0, 0),
        lambda s: cu.cuMemAddressFree(s.reserved, 2 * MIB),
        lambda s: cu.cuMemAddressFree(s.map(s.reserved), 8 * MIB),
        lambda s: cu.cuMemCreate(1000, physical_props(), 0),
        lambda s: cu.cuMemMap(s.map(s.reserved), 2 * MIB, 0, s.physical, 0),
        lambda s: cu.cuMemMap(s.reserved + 4096, 2 * MIB, 0, s.physical, 0),
        lambda s: cu.cuMemUnmap(s.map(s.reserved, 4 * MIB), 2 * MIB),
        lambda s: cu.cuMemSetAccess(s.reserved, 2 * MIB, access(), 1),
        lambda s: cu.cuMemcpyHtoD(s.map(s.reserved), s.pageable, 8),
        lambda s: cu.cuMemFree(s.map(s.reserved)),
        lambda s: cu.cuMemRetainAllocationHandle(s.memory),
        lambda s: cu.cuMemExportToShareableHandle(s.physical, DESCRIPTOR, 0),
        lambda s: cu.cuKernelGetParamInfo(s.kernel, 2),
        lambda s: cu.cuKernelSetAttribute(Function.CU_FUNC_ATTRIBUTE_NUM_REGS, 8, s.kernel, 0),
        lambda s: cu.cuKernelSetAttribute(
            Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MIB, s.kernel, 0
        ),
        lambda s: cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(s.function(b"idle"), 0, 0),
        lambda s: cu.cuOccupancyAvailableDynamicSMemPerBlock(s.function(b"idle"), 99, 1024),
        lambda s: cu.cuLaunchKernel(s.function(b"add"), 1, 1, 1, 1, 1, 1, 0, s.stream, 0, 0),
        lambda s: s.launch(grid=(0, 1, 1)),
        lambda s: s.launch(grid=(1, 65536, 1)),
        lambda s: s.launch(block=(1, 1, 65)),
        lambda s: s.launch(block=(32, 33, 1)),
        lambda s: s.launch(shared=48 * 1024 + 1),
        lambda s: last(
            cu.cuEventRecord(s.event, s.capturing),
            cu.cuStreamEndCapture(s.capturing),
            cu.cuEventSynchronize(s.event),
        ),
        lambda s: last(
            cu.cuEventRecord(s.event, s.capturing),
            cu.cuStreamEndCapture(s.capturing),
            cu.cuStreamWaitEvent(s.stream, s.event, 0),
        ),
        lambda s: last(s.memory, cu.cuMemcpyAsync(s.memory, s.pageable, 4097, s.capturing)),
        lambda s: last(s.pooled, cu.cuMemFreeAsync(s.pooled, s.capturing)),
        lambda s: cu.cuGraphCreate(1),
        lambda s: cu.cuGraphDestroy(0),
        lambda s: cu.cuGraphLaunch(0, s.stream),
        lambda s: s.add("EMPTY", [s.node, s.node]),
        lambda s: s.add("EMPTY", [s.node], s.new_graph()),
        lambda s: s.add("MEM_FREE", free__dptr=s.memory),
        lambda s: cu.cuGraphAddDependencies(s.graph, [s.node], [s.node], None, 1),
        lambda s: cu.cuGraphAddDependencies(s.graph, [s.node], [s.add_fill(after=[s.node])], None, 1),
        lambda s: last(
            cu.cuGraphAddDependencies(s.graph, [s.add_fill(after=[s.node])], [s.node], None, 1),
            cu.cuGraphInstantiate(s.graph, 0),
        ),
        lambda s: cu.cuGraphRemoveDependencies(s.graph, [s.node], [s.add_fill()], None, 1),
        lambda s: cu.cuGraphKernelNodeGetParams(s.node),
        lambda s: cu.cuGraphNodeSetParams(s.node, node_params("EMPTY")),
        lambda s: cu.cuGraphNodeFindInClone(s.node, s.new_graph()),
        lambda s: cu.cuGraphInstantiate(s.graph, 2),
        lambda s: cu.cuGraphInstantiate(s.graph, 64),
        lambda s: cu.cuGraphInstantiate(s.graph, 4),
        lambda s: last(s.node, cu.cuGraphInstantiate(s.graph, 5)),
        lambda s: cu.cuGraphNodeSetEnabled(s.instantiate(), s.node, 0),
        lambda s: last((empty := ok(s.add("EMPTY"))), cu.cuGraphNodeSetEnabled(s.instantiate(), empty, 0)),
        lambda s: last(
            s.add_allocation(),
            cu.cuGraphLaunch(twice := s.instantiate(), s.stream),
            cu.cuGraphLaunch(twice, s.stream),
        ),
        lambda s: last(
            (made := s.add_allocation()),
            s.add("MEM_FREE", made[:1], free__dptr=made[1]),
            s.add("MEM_FREE", made[:1], free__dptr=made[1]),
        ),
        lambda s: last(s.condition, cu.cuGraphInstantiate(s.graph, 0)),
        lambda s: last(
            s.add_conditional(), cu.cuGraphAddNode(s.graph, [], None, 0, s.conditional("IF", 1, s.condition))
        ),
        lambda s: cu.cuGraphAddNode(s.graph, [], None, 0, s.conditional("WHILE", 2, s.condition)),
        lambda s: cu.cuGraphAddNode(s.new_graph(), [], None, 0, s.conditional("IF", 1, s.condition)),
        lambda s: cu.cuGraphDestroy(s.add_conditional()[0]),
        lambda s: last(
            s.add("EVENT_RECORD", (), s.add_conditional()[0], eventRecord__event=s.event),
            cu.cuGraphInstantiate(s.graph, 0),
        ),
        lambda s: cu.cuUserObjectCreate(0, s.host_function(int), 1, 0),
        lambda s: cu.cuUserObjectCreate(0, s.host_function(int), 0, 1),
        lambda s: cu.cuMemcpyAsync(0, s.memory, 8, s.capturing),
        lambda s: cu.cuMemDiscardBatchAsync([cu.CUdeviceptr(s.managed)], [MIB], 1, 0, 1),
        lambda s: s.add("MEM_ALLOC", alloc__poolProps=pool_props(), alloc__bytesize=0),
        lambda s: last(
            (x := s.add_allocation()),
            s.add("MEM_FREE", x[:1], free__dptr=x[1]),
            s.add("MEM_FREE", (), s.new_graph(), free__dptr=x[1]),
        ),
        lambda s: last(
            (x := s.add_allocation()),
            cu.cuGraphLaunch(s.instantiate(), s.stream),
            s.add("MEM_FREE", x[:1], free__dptr=x[1]),
        ),
        lambda s: last((x := s.add_allocation()), cu.cuMemFreeAsync(x[1], s.stream)),
        lambda s: s.add(
            "MEMSET",
            memset__dst=s.memory,
            memset__elementSize=1,
            memset__width=0,
            memset__height=1,
            memset__ctx=s.context,
        ),
        lambda s: last((x := s.instantiate()), cu.cuGraphNodeSetEnabled(x, s.node, 0)),
    ],
    "MAP_FAILED": [
        lambda s: cu.cuIpcOpenEventHandle(cu.CUipcEventHandle()),
    ],
    "NOT_FOUND": [
        lambda s: cu.cuMemGetAddressRange(s.pageable),
        lambda s: cu.cuLibraryGetKernel(s.library, b"missing"),
        lambda s: cu.cuLibraryGetGlobal(s.library, b"missing"),
    ],
    "NOT_PERMITTED": [
        lambda s: cu.cuModuleUnload(ok(cu.cuLibraryGetModule(s.library))),
    ],
    "NOT_SUPPORTED": [
        lambda s: cu.cuMemMap(s.reserved, 4 * MIB, 0, s.physical, 0),
        lambda s: last(s.add_allocation(), cu.cuGraphClone(s.graph)),
        lambda s: last(s.add_allocation(), s.add("GRAPH", (), s.new_graph(), graph__graph=s.graph)),
        lambda s: last(s.add_allocation(), cu.cuGraphDestroyNode(s.node)),
        lambda s: last(s.add_allocation(), s.instantiate(), cu.cuGraphInstantiate(s.graph, 0)),
        lambda s: last(s.add_conditional(), cu.cuGraphClone(s.graph)),
        lambda s: last(s.add_conditional(), s.add("GRAPH", (), s.new_graph(), graph__graph=s.graph)),
        lambda s: last(s.add_conditional(), s.instantiate(), cu.cuGraphInstantiate(s.graph, 0)),
        lambda s: cu.cuMemAllocFromPoolAsync(
            8, s.new_pool(location=place(Place.CU_MEM_LOCATION_TYPE_HOST)), s.capturing
        ),
        lambda s: cu.cuMemAllocFromPoolAsync(
            8, s.new_pool(location=place(Place.CU_MEM_LOCATION_TYPE_HOST_NUMA)), s.capturing
        ),
        lambda s: cu.cuMemAllocFromPoolAsync(8, s.new_pool(handleTypes=DESCRIPTOR), s.capturing),
        lambda s: cu.cuGraphInstantiate(s.add_conditional()[0], 0),
    ],
    "OPERATING_SYSTEM": [
        lambda s: cu.cuGraphDebugDotPrint(s.graph, b"/no/such/folder/graph.dot", 0),
    ],
    "OUT_OF_MEMORY": [
        lambda s: cu.cuMemAlloc(1 << 50),
        lambda s: cu.cuMemAllocAsync(1 << 50, s.stream),
        lambda s: cu.cuMemAllocFromPoolAsync(256 * MIB, s.new_pool(maxSize=2 * MIB), s.stream),
        lambda s: cu.cuMemCreate(1 << 50, physical_props(), 0),
        lambda s: cu.cuMemAllocAsync(1 << 50, s.capturing),
    ],
    "PEER_ACCESS_NOT_ENABLED": [
        lambda s: cu.cuCtxDisablePeerAccess(s.context),
    ],
    "PEER_ACCESS_UNSUPPORTED": [
        lambda s: cu.cuCtxEnablePeerAccess(s.context, 0),
    ],
    "STREAM_CAPTURE_IMPLICIT": [
        lambda s: last(s.capture(flags=0), cu.cuStreamIsCapturing(1)),
    ],
    "STREAM_CAPTURE_INVALIDATED": [
        lambda s: last(cu.cuStreamQuery(s.capturing), cu.cuStreamEndCapture(s.capturing)),
    ],
    "STREAM_CAPTURE_UNJOINED": [
        lambda s: last(s.library, s.launch(stream=s.fork(s.capturing)), cu.cuStreamEndCapture(s.capturing)),
    ],
    "STREAM_CAPTURE_UNSUPPORTED": [
        lambda s: cu.cuStreamBeginCapture(1, Mode.CU_STREAM_CAPTURE_MODE_GLOBAL),
    ],
    "STREAM_CAPTURE_WRONG_THREAD": [
        lambda s: last(s.capturing, on_thread(lambda: cu.cuStreamEndCapture(s.capturing))),
    ],
    "UNKNOWN": [
        lambda s: cu.cuMemPoolImportFromShareableHandle(
            s.own((0, os.open(os.devnull, 0)), os.close), DESCRIPTOR, 0
        ),
    ],
}

# The driver for CUDA 13.2 accepts these.
REFUSED_UNTIL_13_0 = {
    "INVALID_VALUE": [lambda s: cu.cuMemFreeAsync(s.pinned, s.stream), lambda s: s.add("HOST")],
    "NOT_SUPPORTED": [lambda s: cu.cuMemFreeAsync(s.managed, s.stream)],
}

# These are refused, and also invalidate the capture.
FATAL_TO_A_CAPTURE = {
    "CAPTURED_EVENT": [
        lambda s: cu.cuEventQuery(s.recorded(s.capturing)),
        lambda s: cu.cuEventSynchronize(s.recorded(s.capturing)),
    ],
    "INVALID_VALUE": [
        lambda s: last(s.library, s.launch(block=(0, 1, 1), stream=s.capturing)),
    ],
    "STREAM_CAPTURE_IMPLICIT": [
        lambda s: cu.cuStreamWaitEvent(1, s.recorded(s.capturing), 0),
        lambda s: last(s.capture(flags=0), cu.cuEventRecord(s.event, 1)),
        lambda s: last(s.capture(flags=0), cu.cuStreamGetCtx(1)),
        lambda s: last(s.capture(flags=0), cu.cuStreamGetFlags(1)),
        lambda s: last(s.capture(flags=0), cu.cuStreamSynchronize(1)),
    ],
    "STREAM_CAPTURE_INVALIDATED": [
        lambda s: last(cu.cuStreamQuery(s.capturing), cu.cuEventRecord(s.event, s.capturing)),
        lambda s: last(cu.cuStreamQuery(s.capturing), cu.cuStreamGetCtx(s.capturing)),
        lambda s: last(cu.cuStreamQuery(s.capturing), cu.cuStreamGetPriority(s.capturing)),
    ],
    "STREAM_CAPTURE_ISOLATION": [
        lambda s: last(cu.cuEventRecord(s.event, s.stream), cu.cuStreamWaitEvent(s.capturing, s.event, 0)),
        lambda s: last(
            cu.cuEventRecord(s.event, s.stream),
            cu.cuCtxSynchronize(),
            cu.cuStreamWaitEvent(s.capturing, s.event, 0),
        ),
    ],
    "STREAM_CAPTURE_MERGE": [
        lambda s: cu.cuStreamWaitEvent(s.capturing, s.recorded(s.capture()), 0),
    ],
    "STREAM_CAPTURE_UNMATCHED": [
        lambda s: cu.cuStreamEndCapture(s.fork(s.capturing)),
    ],
    "STREAM_CAPTURE_UNSUPPORTED": [
        lambda s: cu.cuStreamSynchronize(s.capturing),
        lambda s: cu.cuStreamQuery(s.capturing),
        lambda s: cu.cuStreamGetId(s.capturing),
        lambda s: cu.cuStreamGetFlags(s.capturing),
        lambda s: cu.cuStreamGetDevice(s.capturing),
        lambda s: last(s.capturing, cu.cuCtxSynchronize()),
        lambda s: last(s.capture(Mode.CU_STREAM_CAPTURE_MODE_RELAXED), cu.cuCtxSynchronize()),
        lambda s: last(s.capturing, cu.cuStreamSynchronize(s.stream)),
        lambda s: last(s.capturing, cu.cuStreamQuery(s.stream)),
        lambda s: last(s.recorded(s.stream), s.capturing, cu.cuEventQuery(s.event)),
        lambda s: last(cu.cuEventRecord(s.event, s.stream), s.capturing, cu.cuEventQuery(s.event)),
        lambda s: last(cu.cuEventRecord(s.event, s.stream), s.capturing, cu.cuEventSynchronize(s.event)),
        lambda s: last(s.capturing, cu.cuMemAlloc(8)),
        lambda s: last(s.capturing, cu.cuMemAllocHost(8)),
        lambda s: last(s.capturing, cu.cuMemAllocManaged(8, 1)),
        lambda s: last(s.capturing, cu.cuMemAllocAsync(8, s.stream)),
        lambda s: last(s.capturing, cu.cuMemPoolCreate(pool_props())),
        lambda s: last(s.capturing, cu.cuMemHostRegister(s.pageable, 8, 0)),
        lambda s: last(s.pool, s.capturing, cu.cuMemPoolTrimTo(s.pool, 0)),
        lambda s: last(s.memory, s.capturing, cu.cuMemFree(s.memory)),
        lambda s: last(s.pinned, s.capturing, cu.cuMemFreeHost(s.pinned)),
        lambda s: last(s.memory, s.capturing, on_thread(lambda: cu.cuMemFree(s.memory))),
        lambda s: last(s.managed, cu.cuMemPrefetchAsync(s.managed, 8, place(), 0, s.capturing)),
        lambda s: last(s.library, s.capturing, cu.cuLibraryUnload(s.library)),
        lambda s: last(s.node, cu.cuGraphLaunch(s.instantiate(), s.capturing)),
        lambda s: last(s.node, s.capturing, cu.cuGraphInstantiate(s.graph, 0)),
        lambda s: last(s.pool, s.capturing, cu.cuMemPoolDestroy(s.pool)),
        lambda s: last(s.node, (x := s.instantiate()), s.capturing, cu.cuGraphExecDestroy(x)),
        lambda s: last(s.pool, s.capturing, cu.cuMemPoolSetAccess(s.pool, access(), 1)),
        lambda s: last(
            s.pool, s.capturing, cu.cuMemPoolGetAttribute(s.pool, Pool.CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        ),
        lambda s: last(
            s.pool,
            s.capturing,
            cu.cuMemPoolSetAttribute(s.pool, Pool.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, cu.cuuint64_t(1)),
        ),
        lambda s: last(
            s.managed,
            s.capturing,
            cu.cuMemAdvise(s.managed, 8, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place()),
        ),
        lambda s: cu.cuMemDiscardBatchAsync([cu.CUdeviceptr(s.managed)], [MIB], 1, 0, s.capturing),
        lambda s: last(cu.cuStreamQuery(s.capturing), cu.cuStreamGetFlags(s.capturing)),
        lambda s: last(cu.cuStreamQuery(s.capturing), cu.cuStreamSynchronize(s.capturing)),
        lambda s: last(s.capture(Mode.CU_STREAM_CAPTURE_MODE_RELAXED), cu.cuStreamGetFlags(s.streams[0])),
    ],
}

ALLOWED_IN_A_CAPTURE = [
    lambda s: cu.cuStreamGetPriority(s.capturing),
    lambda s: cu.cuStreamGetCtx(s.capturing),
    lambda s: cu.cuStreamWaitEvent(s.capturing, s.event, 0),
    lambda s: last(s.capturing, cu.cuEventRecord(s.event, 1)),
    lambda s: last(s.capturing, cu.cuMemGetInfo()),
    lambda s: last(s.memory, s.capturing, cu.cuMemcpyHtoD(s.memory, s.pageable, 8)),
    lambda s: last(s.memory, cu.cuMemcpyAsync(s.memory, s.pageable, 8, s.capturing)),
    lambda s: last(s.memory, cu.cuMemcpyAsync(s.pageable, s.memory, 8, s.capturing)),
    lambda s: last(s.node, (x := s.instantiate()), s.capturing, cu.cuGraphLaunch(x, s.stream)),
    lambda s: last(s.node, (x := s.instantiate()), s.capturing, cu.cuGraphUpload(x, s.stream)),
    lambda s: last(s.node, (x := s.instantiate()), s.capturing, cu.cuGraphExecUpdate(x, s.graph)),
    lambda s: last(s.capturing, cu.cuDeviceGetMemPool(0)),
    lambda s: last(s.capturing, cu.cuDeviceGraphMemTrim(0)),
    lambda s: last(
        s.kernel,
        s.capturing,
        cu.cuKernelSetAttribute(Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 80000, s.kernel, 0),
    ),
]


def line_of(steps):
    return f"line {steps.__code__.co_firstlineno}"


def cases(table):
    return [
        pytest.param(steps, getattr(cu.CUresult, f"CUDA_ERROR_{name}"), id=line_of(steps))
        for name, group in table.items()
        for steps in group
    ]


def has_invalid_capture(scene):
    invalidated = cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_INVALIDATED
    return any(cu.cuStreamIsCapturing(stream)[1] == invalidated for stream in scene.streams)


@pytest.fixture(scope="module", autouse=True)
def lasting_context():
    """Saves each case the making of a context, which takes a GPU a good part of a second."""
    with Scene():
        yield


@pytest.mark.parametrize(("steps", "status"), cases(REFUSED))
def test_a_misuse_is_refused_with_its_status(steps, status):
    with Scene() as scene:
        assert (steps(scene)[0], has_invalid_capture(scene)) == (status, False)


@pytest.mark.parametrize(("steps", "status"), cases(REFUSED_UNTIL_13_0))
def test_a_misuse_that_newer_drivers_accept_is_refused(steps, status):
    if ok(cu.cuDriverGetVersion()) > 13000:
        pytest.skip("this driver is newer than CUDA 13.0's")
    test_a_misuse_is_refused_with_its_status(steps, status)


@pytest.mark.parametrize(("steps", "status"), cases(FATAL_TO_A_CAPTURE))
def test_an_illegal_call_invalidates_the_capture(steps, status):
    with Scene() as scene:
        assert (steps(scene)[0], has_invalid_capture(scene)) == (status, True)


@pytest.mark.parametrize("steps", ALLOWED_IN_A_CAPTURE, ids=line_of)
def test_a_legal_call_leaves_the_capture_valid(steps):
    with Scene() as scene:
        assert (steps(scene)[0], has_invalid_capture(scene)) == (0, False)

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
    "COOPERATIVE_LAUNCH_TOO_LARGE": {
        "cooperative grid larger than the device": lambda s: cu.cuLaunchCooperativeKernel(
            s.function(b"idle"), 99999, 1, 1, 32, 1, 1, 0, s.stream, 0
        ),
    },
    "FILE_NOT_FOUND": {
        "load a missing file": lambda s: cu.cuLibraryLoadFromFile(b"/no/such/file", [], [], 0, [], [], 0),
    },
    "GRAPH_EXEC_UPDATE_FAILURE": {
        "update from a graph with another node": lambda s: last(
            (executable := s.instantiate()), s.node, cu.cuGraphExecUpdate(executable, s.graph)
        ),
    },
    "HOST_MEMORY_NOT_REGISTERED": {
        "unregister pageable memory": lambda s: cu.cuMemHostUnregister(s.pageable),
    },
    "ILLEGAL_STATE": {
        "external wait outside a capture": lambda s: cu.cuStreamWaitEvent(s.stream, s.event, 1),
        "external record outside a capture": lambda s: cu.cuEventRecordWithFlags(s.event, s.stream, 1),
        "begin a capture twice": lambda s: cu.cuStreamBeginCapture(
            s.capturing, Mode.CU_STREAM_CAPTURE_MODE_GLOBAL
        ),
        "end a capture that never began": lambda s: cu.cuStreamEndCapture(s.stream),
        "destroy the graph being captured": lambda s: cu.cuGraphDestroy(
            ok(cu.cuStreamGetCaptureInfo(s.capturing))[2]
        ),
        "set capture dependencies outside a capture": lambda s: cu.cuStreamUpdateCaptureDependencies(
            s.stream, [], None, 0, 0
        ),
    },
    "INVALID_CLUSTER_SIZE": {
        "grid not a multiple of the cluster": lambda s: s.launch_cluster(3, 2),
        "cluster of 32 blocks": lambda s: s.launch_cluster(32, 32),
    },
    "INVALID_CONTEXT": {
        "pop with no context": lambda s: on_thread(cu.cuCtxPopCurrent),
        "get the device with no context": lambda s: on_thread(cu.cuCtxGetDevice),
        "synchronize with no context": lambda s: on_thread(cu.cuCtxSynchronize),
        "memory info with no context": lambda s: on_thread(cu.cuMemGetInfo),
        "priority range with no context": lambda s: on_thread(cu.cuCtxGetStreamPriorityRange),
        "allocate with no context": lambda s: on_thread(lambda: cu.cuMemAlloc(8)),
        "allocate pinned memory with no context": lambda s: on_thread(lambda: cu.cuMemAllocHost(8)),
        "create a stream with no context": lambda s: on_thread(lambda: cu.cuStreamCreate(0)),
        "create an event with no context": lambda s: on_thread(lambda: cu.cuEventCreate(0)),
        "synchronize the null stream with no context": lambda s: on_thread(lambda: cu.cuStreamSynchronize(0)),
        "synchronize the per-thread stream with no context": lambda s: on_thread(
            lambda: cu.cuStreamSynchronize(2)
        ),
        "get a function with no context": lambda s: last(
            s.kernel, on_thread(lambda: cu.cuKernelGetFunction(s.kernel))
        ),
        "instantiate with no context": lambda s: last(
            s.node, on_thread(lambda: cu.cuGraphInstantiate(s.graph, 0))
        ),
        "advise with no context": lambda s: last(
            s.managed,
            on_thread(lambda: cu.cuMemAdvise(s.managed, 8, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place())),
        ),
        "open an IPC event in its own process": lambda s: cu.cuIpcOpenEventHandle(
            ok(cu.cuIpcGetEventHandle(s.new_event(6)))
        ),
        "get a device pointer with no context": lambda s: last(
            s.memory,
            on_thread(
                lambda: cu.cuPointerGetAttribute(Pointer.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, s.memory)
            ),
        ),
    },
    "INVALID_DEVICE": {
        "get a missing device": lambda s: cu.cuDeviceGet(99),
        "name a missing device": lambda s: cu.cuDeviceGetName(64, 99),
        "retain the context of a missing device": lambda s: cu.cuDevicePrimaryCtxRetain(99),
        "default pool of a missing device": lambda s: cu.cuDeviceGetDefaultMemPool(99),
        "prefetch to a missing device": lambda s: cu.cuMemPrefetchAsync(
            s.managed, 8, place(number=99), 0, s.stream
        ),
        "deny a device its own pool": lambda s: cu.cuMemPoolSetAccess(
            s.pool, access(cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_NONE), 1
        ),
    },
    "INVALID_HANDLE": {
        "destroy the null stream": lambda s: cu.cuStreamDestroy(0),
        "destroy the legacy stream": lambda s: cu.cuStreamDestroy(1),
        "wait for a null event": lambda s: cu.cuStreamWaitEvent(s.stream, 0, 0),
        "destroy a null event": lambda s: cu.cuEventDestroy(0),
        "time unrecorded events": lambda s: cu.cuEventElapsedTime(s.event, s.event),
        "time an event without timing": lambda s: cu.cuEventElapsedTime(
            s.recorded(s.stream, 2), s.recorded(s.stream)
        ),
        "export an ordinary event": lambda s: cu.cuIpcGetEventHandle(s.event),
        "read a kernel as a function": lambda s: cu.cuFuncGetAttribute(
            Function.CU_FUNC_ATTRIBUTE_NUM_REGS, int(s.kernel)
        ),
        "launch a null function": lambda s: cu.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, s.stream, 0, 0),
        "configure a kernel as a function": lambda s: cu.cuFuncSetAttribute(
            int(s.kernel), Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8
        ),
    },
    "INVALID_VALUE": {
        "initialize with flags": lambda s: cu.cuInit(1),
        "push a null context": lambda s: cu.cuCtxPushCurrent(0),
        "unknown stream flag": lambda s: cu.cuStreamCreate(8),
        "unknown wait flag": lambda s: cu.cuStreamWaitEvent(s.stream, s.event, 8),
        "unknown event flag": lambda s: cu.cuEventCreate(64),
        "IPC event with timing": lambda s: cu.cuEventCreate(4),
        "allocate nothing": lambda s: cu.cuMemAlloc(0),
        "unknown pinned memory flag": lambda s: cu.cuMemHostAlloc(8, 64),
        "allocate no managed memory": lambda s: cu.cuMemAllocManaged(0, 1),
        "managed memory with no attach flag": lambda s: cu.cuMemAllocManaged(8, 0),
        "free inside an allocation": lambda s: cu.cuMemFree(s.memory + 8),
        "free pinned as device memory": lambda s: cu.cuMemFree(s.pinned),
        "free pageable as device memory": lambda s: cu.cuMemFree(s.pageable),
        "free twice": lambda s: last(cu.cuMemFree(s.memory), cu.cuMemFree(s.memory)),
        "free device as pinned memory": lambda s: cu.cuMemFreeHost(s.memory),
        "free pageable as pinned memory": lambda s: cu.cuMemFreeHost(s.pageable),
        "register pinned memory": lambda s: cu.cuMemHostRegister(s.pinned, 8, 0),
        "device pointer of pageable memory": lambda s: cu.cuMemHostGetDevicePointer(s.pageable, 0),
        "memory type of pageable memory": lambda s: cu.cuPointerGetAttribute(
            Pointer.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, s.pageable
        ),
        "host pointer of device memory": lambda s: cu.cuPointerGetAttribute(
            Pointer.CU_POINTER_ATTRIBUTE_HOST_POINTER, s.memory
        ),
        "copy past the destination": lambda s: cu.cuMemcpyAsync(s.memory, s.pageable, 4097, s.stream),
        "copy past the source": lambda s: cu.cuMemcpyAsync(s.pageable, s.memory + 8, 4096, s.stream),
        "copy past pool memory": lambda s: cu.cuMemcpyAsync(s.pooled, s.pageable, 4097, s.stream),
        "copy to null": lambda s: cu.cuMemcpyAsync(0, s.memory, 8, s.stream),
        "copy to pageable as device memory": lambda s: cu.cuMemcpyHtoD(s.pageable, s.pinned, 8),
        "copy from pageable as device memory": lambda s: cu.cuMemcpyDtoD(s.memory, s.pageable, 8),
        "fill pageable memory": lambda s: cu.cuMemsetD8Async(s.pageable, 0, 8, s.stream),
        "fill past the end": lambda s: cu.cuMemsetD8Async(s.memory, 0, 4097, s.stream),
        "fill misaligned words": lambda s: cu.cuMemsetD32Async(s.memory + 2, 0, 1, s.stream),
        "fill rows wider than the pitch": lambda s: cu.cuMemsetD2D8Async(s.memory, 4, 0, 8, 2, s.stream),
        "advise on device memory": lambda s: cu.cuMemAdvise(
            s.memory, 8, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place()
        ),
        "advise on no bytes": lambda s: cu.cuMemAdvise(
            s.managed, 0, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place()
        ),
        "prefer a missing device": lambda s: cu.cuMemAdvise(
            s.managed, 8, Advice.CU_MEM_ADVISE_SET_PREFERRED_LOCATION, place(number=99)
        ),
        "prefetch device memory": lambda s: cu.cuMemPrefetchAsync(s.memory, 8, place(), 0, s.stream),
        "prefetch with flags": lambda s: cu.cuMemPrefetchAsync(s.managed, 8, place(), 1, s.stream),
        "free pageable memory on a stream": lambda s: cu.cuMemFreeAsync(s.pageable, s.stream),
        "free inside pool memory": lambda s: cu.cuMemFreeAsync(s.pooled + 8, s.stream),
        "free pool memory twice": lambda s: last(
            cu.cuMemFreeAsync(s.pooled, s.stream), cu.cuMemFreeAsync(s.pooled, s.stream)
        ),
        "pool with blank properties": lambda s: cu.cuMemPoolCreate(cu.CUmemPoolProps()),
        "pool on a missing device": lambda s: cu.cuMemPoolCreate(pool_props(location=place(number=99))),
        "shareable host pool with no NUMA node": lambda s: cu.cuMemPoolCreate(
            pool_props(location=place(Place.CU_MEM_LOCATION_TYPE_HOST), handleTypes=DESCRIPTOR)
        ),
        "pool on the current NUMA node": lambda s: cu.cuMemPoolCreate(
            pool_props(location=place(Place.CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT))
        ),
        "pool on a missing NUMA node": lambda s: cu.cuMemPoolCreate(
            pool_props(location=place(Place.CU_MEM_LOCATION_TYPE_HOST_NUMA, 99))
        ),
        "destroy the default pool": lambda s: cu.cuMemPoolDestroy(ok(cu.cuDeviceGetDefaultMemPool(0))),
        "set a high-water mark above zero": lambda s: cu.cuMemPoolSetAttribute(
            s.pool, Pool.CU_MEMPOOL_ATTR_USED_MEM_HIGH, cu.cuuint64_t(1)
        ),
        "export a private pool": lambda s: cu.cuMemPoolExportToShareableHandle(s.pool, DESCRIPTOR, 0),
        "export memory of a private pool": lambda s: cu.cuMemPoolExportPointer(s.pooled),
        "reserve an odd size": lambda s: cu.cuMemAddressReserve(1000, 0, 0, 0),
        "free part of a reservation": lambda s: cu.cuMemAddressFree(s.reserved, 2 * MIB),
        "free a mapped reservation": lambda s: cu.cuMemAddressFree(s.map(s.reserved), 8 * MIB),
        "physical memory of an odd size": lambda s: cu.cuMemCreate(1000, physical_props(), 0),
        "map over a mapping": lambda s: cu.cuMemMap(s.map(s.reserved), 2 * MIB, 0, s.physical, 0),
        "map at a misaligned address": lambda s: cu.cuMemMap(s.reserved + 4096, 2 * MIB, 0, s.physical, 0),
        "unmap part of a mapping": lambda s: cu.cuMemUnmap(s.map(s.reserved, 4 * MIB), 2 * MIB),
        "grant access to unmapped addresses": lambda s: cu.cuMemSetAccess(s.reserved, 2 * MIB, access(), 1),
        "copy to a mapping with no access": lambda s: cu.cuMemcpyHtoD(s.map(s.reserved), s.pageable, 8),
        "free a mapping as device memory": lambda s: cu.cuMemFree(s.map(s.reserved)),
        "retain the handle of device memory": lambda s: cu.cuMemRetainAllocationHandle(s.memory),
        "export private physical memory": lambda s: cu.cuMemExportToShareableHandle(
            s.physical, DESCRIPTOR, 0
        ),
        "parameter past the last": lambda s: cu.cuKernelGetParamInfo(s.kernel, 2),
        "set a read-only kernel attribute": lambda s: cu.cuKernelSetAttribute(
            Function.CU_FUNC_ATTRIBUTE_NUM_REGS, 8, s.kernel, 0
        ),
        "allow more shared memory than exists": lambda s: cu.cuKernelSetAttribute(
            Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MIB, s.kernel, 0
        ),
        "occupancy of an empty block": lambda s: cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            s.function(b"idle"), 0, 0
        ),
        "shared memory for more blocks than fit": lambda s: cu.cuOccupancyAvailableDynamicSMemPerBlock(
            s.function(b"idle"), 99, 1024
        ),
        "launch without arguments": lambda s: cu.cuLaunchKernel(
            s.function(b"add"), 1, 1, 1, 1, 1, 1, 0, s.stream, 0, 0
        ),
        "empty grid": lambda s: s.launch(grid=(0, 1, 1)),
        "grid too tall": lambda s: s.launch(grid=(1, 65536, 1)),
        "block too deep": lambda s: s.launch(block=(1, 1, 65)),
        "block of too many threads": lambda s: s.launch(block=(32, 33, 1)),
        "shared memory past the default limit": lambda s: s.launch(shared=48 * 1024 + 1),
        "synchronize an event of an ended capture": lambda s: last(
            cu.cuEventRecord(s.event, s.capturing),
            cu.cuStreamEndCapture(s.capturing),
            cu.cuEventSynchronize(s.event),
        ),
        "wait for an event of an ended capture": lambda s: last(
            cu.cuEventRecord(s.event, s.capturing),
            cu.cuStreamEndCapture(s.capturing),
            cu.cuStreamWaitEvent(s.stream, s.event, 0),
        ),
        "capture a copy past the end": lambda s: last(
            s.memory, cu.cuMemcpyAsync(s.memory, s.pageable, 4097, s.capturing)
        ),
        "capture the free of outside memory": lambda s: last(
            s.pooled, cu.cuMemFreeAsync(s.pooled, s.capturing)
        ),
        "create a graph with flags": lambda s: cu.cuGraphCreate(1),
        "destroy a null graph": lambda s: cu.cuGraphDestroy(0),
        "launch a null graph": lambda s: cu.cuGraphLaunch(0, s.stream),
        "depend on a node twice": lambda s: s.add("EMPTY", [s.node, s.node]),
        "depend on a node of another graph": lambda s: s.add("EMPTY", [s.node], s.new_graph()),
        "free node for device memory": lambda s: s.add("MEM_FREE", free__dptr=s.memory),
        "edge from a node to itself": lambda s: cu.cuGraphAddDependencies(
            s.graph, [s.node], [s.node], None, 1
        ),
        "add an edge twice": lambda s: cu.cuGraphAddDependencies(
            s.graph, [s.node], [s.add_fill(after=[s.node])], None, 1
        ),
        "instantiate a cycle": lambda s: last(
            cu.cuGraphAddDependencies(s.graph, [s.add_fill(after=[s.node])], [s.node], None, 1),
            cu.cuGraphInstantiate(s.graph, 0),
        ),
        "remove a missing edge": lambda s: cu.cuGraphRemoveDependencies(
            s.graph, [s.node], [s.add_fill()], None, 1
        ),
        "kernel parameters of a fill node": lambda s: cu.cuGraphKernelNodeGetParams(s.node),
        "change the type of a node": lambda s: cu.cuGraphNodeSetParams(s.node, node_params("EMPTY")),
        "find a node in a graph that is no clone": lambda s: cu.cuGraphNodeFindInClone(s.node, s.new_graph()),
        "instantiate with upload but no stream": lambda s: cu.cuGraphInstantiate(s.graph, 2),
        "unknown instantiate flag": lambda s: cu.cuGraphInstantiate(s.graph, 64),
        "empty graph for device launch": lambda s: cu.cuGraphInstantiate(s.graph, 4),
        "device launch with automatic freeing": lambda s: last(s.node, cu.cuGraphInstantiate(s.graph, 5)),
        "disable a node newer than the executable": lambda s: cu.cuGraphNodeSetEnabled(
            s.instantiate(), s.node, 0
        ),
        "disable an empty node": lambda s: last(
            (empty := ok(s.add("EMPTY"))), cu.cuGraphNodeSetEnabled(s.instantiate(), empty, 0)
        ),
        "relaunch a graph whose memory is not freed": lambda s: last(
            s.add_allocation(),
            cu.cuGraphLaunch(twice := s.instantiate(), s.stream),
            cu.cuGraphLaunch(twice, s.stream),
        ),
        "two free nodes in one graph": lambda s: last(
            (made := s.add_allocation()),
            s.add("MEM_FREE", made[:1], free__dptr=made[1]),
            s.add("MEM_FREE", made[:1], free__dptr=made[1]),
        ),
        "instantiate with an unused condition": lambda s: last(
            s.condition, cu.cuGraphInstantiate(s.graph, 0)
        ),
        "one condition for two nodes": lambda s: last(
            s.add_conditional(), cu.cuGraphAddNode(s.graph, [], None, 0, s.conditional("IF", 1, s.condition))
        ),
        "loop with two bodies": lambda s: cu.cuGraphAddNode(
            s.graph, [], None, 0, s.conditional("WHILE", 2, s.condition)
        ),
        "condition of another graph": lambda s: cu.cuGraphAddNode(
            s.new_graph(), [], None, 0, s.conditional("IF", 1, s.condition)
        ),
        "destroy a conditional body": lambda s: cu.cuGraphDestroy(s.add_conditional()[0]),
        "event node in a conditional body": lambda s: last(
            s.add("EVENT_RECORD", (), s.add_conditional()[0], eventRecord__event=s.event),
            cu.cuGraphInstantiate(s.graph, 0),
        ),
        "user object with no flag": lambda s: cu.cuUserObjectCreate(0, s.host_function(int), 1, 0),
        "user object with no reference": lambda s: cu.cuUserObjectCreate(0, s.host_function(int), 0, 1),
        "capture a copy to null": lambda s: cu.cuMemcpyAsync(0, s.memory, 8, s.capturing),
        "discard on the legacy stream": lambda s: cu.cuMemDiscardBatchAsync(
            [cu.CUdeviceptr(s.managed)], [MIB], 1, 0, 1
        ),
        "allocation node of no bytes": lambda s: s.add(
            "MEM_ALLOC", alloc__poolProps=pool_props(), alloc__bytesize=0
        ),
        "free nodes in two graphs": lambda s: last(
            (x := s.add_allocation()),
            s.add("MEM_FREE", x[:1], free__dptr=x[1]),
            s.add("MEM_FREE", (), s.new_graph(), free__dptr=x[1]),
        ),
        "add a free node after a launch": lambda s: last(
            (x := s.add_allocation()),
            cu.cuGraphLaunch(s.instantiate(), s.stream),
            s.add("MEM_FREE", x[:1], free__dptr=x[1]),
        ),
        "free graph memory before a launch": lambda s: last(
            (x := s.add_allocation()), cu.cuMemFreeAsync(x[1], s.stream)
        ),
        "fill node of no width": lambda s: s.add(
            "MEMSET",
            memset__dst=s.memory,
            memset__elementSize=1,
            memset__width=0,
            memset__height=1,
            memset__ctx=s.context,
        ),
    },
    "MAP_FAILED": {
        "open a blank IPC event": lambda s: cu.cuIpcOpenEventHandle(cu.CUipcEventHandle()),
    },
    "NOT_FOUND": {
        "address range of pageable memory": lambda s: cu.cuMemGetAddressRange(s.pageable),
        "missing kernel": lambda s: cu.cuLibraryGetKernel(s.library, b"missing"),
        "missing variable": lambda s: cu.cuLibraryGetGlobal(s.library, b"missing"),
    },
    "NOT_PERMITTED": {
        "unload the module of a library": lambda s: cu.cuModuleUnload(ok(cu.cuLibraryGetModule(s.library))),
    },
    "NOT_SUPPORTED": {
        "map more than the physical memory": lambda s: cu.cuMemMap(s.reserved, 4 * MIB, 0, s.physical, 0),
        "clone a graph that allocates": lambda s: last(s.add_allocation(), cu.cuGraphClone(s.graph)),
        "embed a graph that allocates": lambda s: last(
            s.add_allocation(), s.add("GRAPH", (), s.new_graph(), graph__graph=s.graph)
        ),
        "destroy a node of a graph that allocates": lambda s: last(
            s.add_allocation(), cu.cuGraphDestroyNode(s.node)
        ),
        "instantiate a graph that allocates twice": lambda s: last(
            s.add_allocation(), s.instantiate(), cu.cuGraphInstantiate(s.graph, 0)
        ),
        "clone a conditional graph": lambda s: last(s.add_conditional(), cu.cuGraphClone(s.graph)),
        "embed a conditional graph": lambda s: last(
            s.add_conditional(), s.add("GRAPH", (), s.new_graph(), graph__graph=s.graph)
        ),
        "instantiate a conditional graph twice": lambda s: last(
            s.add_conditional(), s.instantiate(), cu.cuGraphInstantiate(s.graph, 0)
        ),
        "capture an allocation from a host pool": lambda s: cu.cuMemAllocFromPoolAsync(
            8, s.new_pool(location=place(Place.CU_MEM_LOCATION_TYPE_HOST)), s.capturing
        ),
        "capture an allocation from a NUMA pool": lambda s: cu.cuMemAllocFromPoolAsync(
            8, s.new_pool(location=place(Place.CU_MEM_LOCATION_TYPE_HOST_NUMA)), s.capturing
        ),
        "capture an allocation from a shareable pool": lambda s: cu.cuMemAllocFromPoolAsync(
            8, s.new_pool(handleTypes=DESCRIPTOR), s.capturing
        ),
        "instantiate a conditional body": lambda s: cu.cuGraphInstantiate(s.add_conditional()[0], 0),
    },
    "OPERATING_SYSTEM": {
        "write DOT into a missing folder": lambda s: cu.cuGraphDebugDotPrint(
            s.graph, b"/no/such/folder/graph.dot", 0
        ),
    },
    "OUT_OF_MEMORY": {
        "allocate a petabyte": lambda s: cu.cuMemAlloc(1 << 50),
        "allocate a petabyte on a stream": lambda s: cu.cuMemAllocAsync(1 << 50, s.stream),
        "allocate past the size of a pool": lambda s: cu.cuMemAllocFromPoolAsync(
            256 * MIB, s.new_pool(maxSize=2 * MIB), s.stream
        ),
        "a petabyte of physical memory": lambda s: cu.cuMemCreate(1 << 50, physical_props(), 0),
        "capture the allocation of a petabyte": lambda s: cu.cuMemAllocAsync(1 << 50, s.capturing),
    },
    "PEER_ACCESS_NOT_ENABLED": {
        "disable peer access that is off": lambda s: cu.cuCtxDisablePeerAccess(s.context),
    },
    "PEER_ACCESS_UNSUPPORTED": {
        "make a context its own peer": lambda s: cu.cuCtxEnablePeerAccess(s.context, 0),
    },
    "STREAM_CAPTURE_IMPLICIT": {
        "ask the legacy stream beside a blocking capture": lambda s: last(
            s.capture(flags=0), cu.cuStreamIsCapturing(1)
        ),
    },
    "STREAM_CAPTURE_INVALIDATED": {
        "end an invalid capture": lambda s: last(
            cu.cuStreamQuery(s.capturing), cu.cuStreamEndCapture(s.capturing)
        ),
    },
    "STREAM_CAPTURE_UNJOINED": {
        "end a capture with an unjoined stream": lambda s: last(
            s.library, s.launch(stream=s.fork(s.capturing)), cu.cuStreamEndCapture(s.capturing)
        ),
    },
    "STREAM_CAPTURE_UNSUPPORTED": {
        "capture the legacy stream": lambda s: cu.cuStreamBeginCapture(1, Mode.CU_STREAM_CAPTURE_MODE_GLOBAL),
    },
    "STREAM_CAPTURE_WRONG_THREAD": {
        "end a capture on another thread": lambda s: last(
            s.capturing, on_thread(lambda: cu.cuStreamEndCapture(s.capturing))
        ),
    },
    "UNKNOWN": {
        "import a pool from an ordinary file": lambda s: cu.cuMemPoolImportFromShareableHandle(
            s.own((0, os.open(os.devnull, 0)), os.close), DESCRIPTOR, 0
        ),
    },
}

# The driver for CUDA 13.2 accepts these.
REFUSED_UNTIL_13_0 = {
    "INVALID_VALUE": {
        "free pinned memory on a stream": lambda s: cu.cuMemFreeAsync(s.pinned, s.stream),
        "host node with no function": lambda s: s.add("HOST"),
    },
    "NOT_SUPPORTED": {"free managed memory on a stream": lambda s: cu.cuMemFreeAsync(s.managed, s.stream)},
}

# These are refused, and also invalidate the capture.
FATAL_TO_A_CAPTURE = {
    "CAPTURED_EVENT": {
        "query a captured event": lambda s: cu.cuEventQuery(s.recorded(s.capturing)),
        "synchronize a captured event": lambda s: cu.cuEventSynchronize(s.recorded(s.capturing)),
    },
    "INVALID_VALUE": {
        "launch an empty block": lambda s: last(s.library, s.launch(block=(0, 1, 1), stream=s.capturing)),
    },
    "STREAM_CAPTURE_IMPLICIT": {
        "legacy stream waits for a captured event": lambda s: cu.cuStreamWaitEvent(
            1, s.recorded(s.capturing), 0
        ),
        "record on the legacy stream": lambda s: last(s.capture(flags=0), cu.cuEventRecord(s.event, 1)),
        "context of the legacy stream": lambda s: last(s.capture(flags=0), cu.cuStreamGetCtx(1)),
        "flags of the legacy stream": lambda s: last(s.capture(flags=0), cu.cuStreamGetFlags(1)),
        "synchronize the legacy stream": lambda s: last(s.capture(flags=0), cu.cuStreamSynchronize(1)),
    },
    "STREAM_CAPTURE_INVALIDATED": {
        "record in an invalid capture": lambda s: last(
            cu.cuStreamQuery(s.capturing), cu.cuEventRecord(s.event, s.capturing)
        ),
        "context of a stream in an invalid capture": lambda s: last(
            cu.cuStreamQuery(s.capturing), cu.cuStreamGetCtx(s.capturing)
        ),
        "priority of a stream in an invalid capture": lambda s: last(
            cu.cuStreamQuery(s.capturing), cu.cuStreamGetPriority(s.capturing)
        ),
    },
    "STREAM_CAPTURE_ISOLATION": {
        "wait for an outside event": lambda s: last(
            cu.cuEventRecord(s.event, s.stream), cu.cuStreamWaitEvent(s.capturing, s.event, 0)
        ),
        "wait for a finished outside event": lambda s: last(
            cu.cuEventRecord(s.event, s.stream),
            cu.cuCtxSynchronize(),
            cu.cuStreamWaitEvent(s.capturing, s.event, 0),
        ),
    },
    "STREAM_CAPTURE_MERGE": {
        "wait for an event of another capture": lambda s: cu.cuStreamWaitEvent(
            s.capturing, s.recorded(s.capture()), 0
        ),
    },
    "STREAM_CAPTURE_UNMATCHED": {
        "end on a forked stream": lambda s: cu.cuStreamEndCapture(s.fork(s.capturing)),
    },
    "STREAM_CAPTURE_UNSUPPORTED": {
        "synchronize the stream": lambda s: cu.cuStreamSynchronize(s.capturing),
        "query the stream": lambda s: cu.cuStreamQuery(s.capturing),
        "ID of the stream": lambda s: cu.cuStreamGetId(s.capturing),
        "flags of the stream": lambda s: cu.cuStreamGetFlags(s.capturing),
        "device of the stream": lambda s: cu.cuStreamGetDevice(s.capturing),
        "synchronize the context": lambda s: last(s.capturing, cu.cuCtxSynchronize()),
        "synchronize the context in relaxed mode": lambda s: last(
            s.capture(Mode.CU_STREAM_CAPTURE_MODE_RELAXED), cu.cuCtxSynchronize()
        ),
        "synchronize another stream": lambda s: last(s.capturing, cu.cuStreamSynchronize(s.stream)),
        "query another stream": lambda s: last(s.capturing, cu.cuStreamQuery(s.stream)),
        "query an unrecorded event": lambda s: last(
            s.recorded(s.stream), s.capturing, cu.cuEventQuery(s.event)
        ),
        "query an outside event": lambda s: last(
            cu.cuEventRecord(s.event, s.stream), s.capturing, cu.cuEventQuery(s.event)
        ),
        "synchronize an outside event": lambda s: last(
            cu.cuEventRecord(s.event, s.stream), s.capturing, cu.cuEventSynchronize(s.event)
        ),
        "allocate device memory": lambda s: last(s.capturing, cu.cuMemAlloc(8)),
        "allocate pinned memory": lambda s: last(s.capturing, cu.cuMemAllocHost(8)),
        "allocate managed memory": lambda s: last(s.capturing, cu.cuMemAllocManaged(8, 1)),
        "allocate on another stream": lambda s: last(s.capturing, cu.cuMemAllocAsync(8, s.stream)),
        "create a pool": lambda s: last(s.capturing, cu.cuMemPoolCreate(pool_props())),
        "register host memory": lambda s: last(s.capturing, cu.cuMemHostRegister(s.pageable, 8, 0)),
        "trim a pool": lambda s: last(s.pool, s.capturing, cu.cuMemPoolTrimTo(s.pool, 0)),
        "free device memory": lambda s: last(s.memory, s.capturing, cu.cuMemFree(s.memory)),
        "free pinned memory": lambda s: last(s.pinned, s.capturing, cu.cuMemFreeHost(s.pinned)),
        "free on another thread": lambda s: last(
            s.memory, s.capturing, on_thread(lambda: cu.cuMemFree(s.memory))
        ),
        "prefetch": lambda s: last(s.managed, cu.cuMemPrefetchAsync(s.managed, 8, place(), 0, s.capturing)),
        "unload a library": lambda s: last(s.library, s.capturing, cu.cuLibraryUnload(s.library)),
        "launch a graph into the capture": lambda s: last(
            s.node, cu.cuGraphLaunch(s.instantiate(), s.capturing)
        ),
        "instantiate a graph": lambda s: last(s.node, s.capturing, cu.cuGraphInstantiate(s.graph, 0)),
        "destroy a pool": lambda s: last(s.pool, s.capturing, cu.cuMemPoolDestroy(s.pool)),
        "destroy an executable": lambda s: last(
            s.node, (x := s.instantiate()), s.capturing, cu.cuGraphExecDestroy(x)
        ),
        "grant access to a pool": lambda s: last(
            s.pool, s.capturing, cu.cuMemPoolSetAccess(s.pool, access(), 1)
        ),
        "read a pool attribute": lambda s: last(
            s.pool, s.capturing, cu.cuMemPoolGetAttribute(s.pool, Pool.CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        ),
        "set a pool attribute": lambda s: last(
            s.pool,
            s.capturing,
            cu.cuMemPoolSetAttribute(s.pool, Pool.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, cu.cuuint64_t(1)),
        ),
        "advise": lambda s: last(
            s.managed,
            s.capturing,
            cu.cuMemAdvise(s.managed, 8, Advice.CU_MEM_ADVISE_SET_READ_MOSTLY, place()),
        ),
        "discard": lambda s: cu.cuMemDiscardBatchAsync([cu.CUdeviceptr(s.managed)], [MIB], 1, 0, s.capturing),
        "flags of a stream in an invalid capture": lambda s: last(
            cu.cuStreamQuery(s.capturing), cu.cuStreamGetFlags(s.capturing)
        ),
        "synchronize a stream in an invalid capture": lambda s: last(
            cu.cuStreamQuery(s.capturing), cu.cuStreamSynchronize(s.capturing)
        ),
        "flags of the stream in relaxed mode": lambda s: last(
            s.capture(Mode.CU_STREAM_CAPTURE_MODE_RELAXED), cu.cuStreamGetFlags(s.streams[0])
        ),
    },
}

ALLOWED_IN_A_CAPTURE = {
    "priority of the stream": lambda s: cu.cuStreamGetPriority(s.capturing),
    "context of the stream": lambda s: cu.cuStreamGetCtx(s.capturing),
    "wait for an unrecorded event": lambda s: cu.cuStreamWaitEvent(s.capturing, s.event, 0),
    "record on the legacy stream": lambda s: last(s.capturing, cu.cuEventRecord(s.event, 1)),
    "memory info": lambda s: last(s.capturing, cu.cuMemGetInfo()),
    "synchronous copy": lambda s: last(s.memory, s.capturing, cu.cuMemcpyHtoD(s.memory, s.pageable, 8)),
    "copy from pageable memory": lambda s: last(
        s.memory, cu.cuMemcpyAsync(s.memory, s.pageable, 8, s.capturing)
    ),
    "copy to pageable memory": lambda s: last(
        s.memory, cu.cuMemcpyAsync(s.pageable, s.memory, 8, s.capturing)
    ),
    "launch a graph on another stream": lambda s: last(
        s.node, (x := s.instantiate()), s.capturing, cu.cuGraphLaunch(x, s.stream)
    ),
    "upload a graph on another stream": lambda s: last(
        s.node, (x := s.instantiate()), s.capturing, cu.cuGraphUpload(x, s.stream)
    ),
    "update an executable": lambda s: last(
        s.node, (x := s.instantiate()), s.capturing, cu.cuGraphExecUpdate(x, s.graph)
    ),
    "get the current pool": lambda s: last(s.capturing, cu.cuDeviceGetMemPool(0)),
    "trim graph memory": lambda s: last(s.capturing, cu.cuDeviceGraphMemTrim(0)),
    "set a kernel attribute": lambda s: last(
        s.kernel,
        s.capturing,
        cu.cuKernelSetAttribute(Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 80000, s.kernel, 0),
    ),
}


def cases(table):
    return [
        pytest.param(steps, getattr(cu.CUresult, f"CUDA_ERROR_{status}"), id=name)
        for status, group in table.items()
        for name, steps in group.items()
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


@pytest.mark.parametrize("steps", ALLOWED_IN_A_CAPTURE.values(), ids=ALLOWED_IN_A_CAPTURE)
def test_a_legal_call_leaves_the_capture_valid(steps):
    with Scene() as scene:
        assert (steps(scene)[0], has_invalid_capture(scene)) == (0, False)

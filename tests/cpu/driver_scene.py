"""Driver objects for a test to use and misuse: each is made on first use, and all are released after."""

import contextlib
import ctypes
import functools
import threading

from cudakit.bindings import driver as cu
from cudakit.core._compiler.program import Program

MIB = 1 << 20
Mode, NodeType, Place = cu.CUstreamCaptureMode, cu.CUgraphNodeType, cu.CUmemLocationType
DESCRIPTOR = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
PINNED = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
lazy = functools.cached_property
SOURCE = """
#include <cuda_device_runtime_api.h>
extern "C" __global__ void idle() {}
extern "C" __global__ void add(int* total, int amount) { *total += amount; }
extern "C" __global__ void count_to_five(int* total, cudaGraphConditionalHandle loop) {
  cudaGraphSetConditional(loop, ++*total < 5);
}
"""


def ok(result):
    """The outputs of a call that must succeed."""
    status, *outputs = result
    assert status == 0, (status, cu.cuGetErrorString(status)[1])
    return outputs[0] if len(outputs) == 1 else outputs


def filled(struct, **members):
    """Sets a struct's members. Two underscores in a name reach into an inner struct."""
    for path, value in members.items():
        *outer, name = path.split("__")
        setattr(functools.reduce(getattr, outer, struct), name, value)
    return struct


def on_thread(function):
    """The result of a function on a new thread, which has no current context."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def place(kind=Place.CU_MEM_LOCATION_TYPE_DEVICE, number=0):
    return filled(cu.CUmemLocation(), type=kind, id=number)


def pool_props(**members):
    return filled(cu.CUmemPoolProps(), **{"allocType": PINNED, "location": place()} | members)


def physical_props(**members):
    return filled(cu.CUmemAllocationProp(), **{"type": PINNED, "location": place()} | members)


def access(flags=cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE):
    return [filled(cu.CUmemAccessDesc(), location=place(), flags=flags)]


def node_params(kind, **members):
    return filled(cu.CUgraphNodeParams(), type=getattr(NodeType, f"CU_GRAPH_NODE_TYPE_{kind}"), **members)


@functools.cache
def image():
    major, minor = ok(cu.cuDeviceComputeCapability(0))
    return bytes(Program(SOURCE, "c++", {"arch": f"sm_{major}{minor}"}).compile("cubin").code)


class Scene(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        ok(cu.cuInit(0))
        self.context = self.own(cu.cuDevicePrimaryCtxRetain(0), lambda _: cu.cuDevicePrimaryCtxRelease(0))
        ok(cu.cuCtxPushCurrent(self.context))
        self.callback(cu.cuCtxPopCurrent)
        self.streams = []

    def __exit__(self, *exception):
        for stream in self.streams:
            if cu.cuStreamIsCapturing(stream)[1]:
                status, graph = cu.cuStreamEndCapture(stream)
                if status == 0:
                    cu.cuGraphDestroy(graph)
        cu.cuCtxSynchronize()
        return super().__exit__(*exception)

    def own(self, result, release):
        handle = ok(result)
        self.callback(release, handle)
        return handle

    def new_stream(self, flags=1):
        self.streams.append(self.own(cu.cuStreamCreate(flags), cu.cuStreamDestroy))
        return self.streams[-1]

    def new_event(self, flags=0):
        return self.own(cu.cuEventCreate(flags), cu.cuEventDestroy)

    def new_graph(self):
        return self.own(cu.cuGraphCreate(0), cu.cuGraphDestroy)

    def new_pool(self, **members):
        return self.own(cu.cuMemPoolCreate(pool_props(**members)), cu.cuMemPoolDestroy)

    def capture(self, mode=Mode.CU_STREAM_CAPTURE_MODE_GLOBAL, flags=1):
        stream = self.new_stream(flags)
        ok(cu.cuStreamBeginCapture(stream, mode))
        return stream

    def recorded(self, stream, flags=0):
        event = self.new_event(flags)
        ok(cu.cuEventRecord(event, stream))
        return event

    def fork(self, stream):
        """A new stream that waits for this one."""
        follower = self.new_stream()
        ok(cu.cuStreamWaitEvent(follower, self.recorded(stream), 0))
        return follower

    def host_function(self, function):
        pointer = HostFunction(lambda _: function())
        self.callback(lambda: pointer)
        return cu.CUhostFn(ctypes.cast(pointer, ctypes.c_void_p).value)

    def hold_up(self, stream):
        """Keeps a stream busy until the event that it returns is set."""
        gate = threading.Event()
        ok(cu.cuLaunchHostFunc(stream, self.host_function(lambda: gate.wait(20)), 0))
        return gate

    def add(self, kind, after=(), graph=None, **members):
        graph = self.graph if graph is None else graph
        return cu.cuGraphAddNode(graph, list(after), None, len(after), node_params(kind, **members))

    def add_fill(self, value=0, after=(), graph=None):
        params = {"dst": self.memory, "value": value, "elementSize": 4, "width": 1, "height": 1}
        members = {f"memset__{name}": given for name, given in params.items()}
        return ok(self.add("MEMSET", after, graph, memset__ctx=self.context, **members))

    def add_allocation(self, graph=None):
        node = ok(self.add("MEM_ALLOC", (), graph, alloc__poolProps=pool_props(), alloc__bytesize=64))
        address = ok(cu.cuGraphMemAllocNodeGetParams(node)).dptr
        self.callback(cu.cuMemFree, address)  # in case a launch has left it allocated
        return node, address

    def conditional(self, kind, size, handle):
        kind = getattr(cu.CUgraphConditionalNodeType, f"CU_GRAPH_COND_TYPE_{kind}")
        members = {"handle": handle, "type": kind, "size": size, "ctx": self.context}
        return node_params("CONDITIONAL", **{f"conditional__{name}": v for name, v in members.items()})

    def add_conditional(self, kind="IF", size=1, handle=None):
        """Returns the graphs of its bodies."""
        params = self.conditional(kind, size, self.condition if handle is None else handle)
        ok(cu.cuGraphAddNode(self.graph, [], None, 0, params))
        return list(params.conditional.phGraph_out)[:size]

    def instantiate(self, graph=None, flags=0):
        graph = self.graph if graph is None else graph
        return self.own(cu.cuGraphInstantiate(graph, flags), cu.cuGraphExecDestroy)

    def function(self, name):
        return ok(cu.cuKernelGetFunction(ok(cu.cuLibraryGetKernel(self.library, name))))

    def launch(self, grid=(1, 1, 1), block=(1, 1, 1), shared=0, stream=None):
        stream = self.stream if stream is None else stream
        return cu.cuLaunchKernel(self.function(b"idle"), *grid, *block, shared, stream, 0, 0)

    def launch_cluster(self, grid, cluster):
        attribute = filled(
            cu.CUlaunchAttribute(),
            id=cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            value__clusterDim__x=cluster,
            value__clusterDim__y=1,
            value__clusterDim__z=1,
        )
        shape = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"} | {"gridDimX": grid}
        config = filled(cu.CUlaunchConfig(), hStream=self.stream, attrs=[attribute], numAttrs=1, **shape)
        return cu.cuLaunchKernelEx(config, self.function(b"idle"), 0, 0)

    def read(self, address, count=1):
        """The 32-bit integers at an address, once all work has ended."""
        numbers = (ctypes.c_int * count)()
        ok(cu.cuCtxSynchronize())
        ok(cu.cuMemcpyDtoH(ctypes.addressof(numbers), address, 4 * count))
        return list(numbers)

    def map(self, address, size=2 * MIB):
        physical = self.own(cu.cuMemCreate(size, physical_props(), 0), cu.cuMemRelease)
        ok(cu.cuMemMap(address, size, 0, physical, 0))
        self.callback(cu.cuMemUnmap, address, size)
        return address

    stream = lazy(new_stream)
    event = lazy(new_event)
    graph = lazy(new_graph)
    pool = lazy(new_pool)
    capturing = lazy(capture)
    node = lazy(add_fill)
    memory = lazy(lambda s: int(s.own(cu.cuMemAlloc(4096), cu.cuMemFree)))
    pinned = lazy(lambda s: int(s.own(cu.cuMemAllocHost(4096), cu.cuMemFreeHost)))
    managed = lazy(lambda s: int(s.own(cu.cuMemAllocManaged(MIB, 1), cu.cuMemFree)))
    pooled = lazy(lambda s: int(s.own(cu.cuMemAllocAsync(4096, s.stream), cu.cuMemFree)))
    host_array = lazy(lambda s: (ctypes.c_char * 8192)())
    pageable = lazy(lambda s: ctypes.addressof(s.host_array))
    library = lazy(lambda s: s.own(cu.cuLibraryLoadData(image(), [], [], 0, [], [], 0), cu.cuLibraryUnload))
    kernel = lazy(lambda s: ok(cu.cuLibraryGetKernel(s.library, b"add")))
    condition = lazy(lambda s: ok(cu.cuGraphConditionalHandleCreate(s.graph, s.context, 1, 1)))
    physical = lazy(lambda s: s.own(cu.cuMemCreate(2 * MIB, physical_props(), 0), cu.cuMemRelease))
    reserved = lazy(
        lambda s: int(
            s.own(cu.cuMemAddressReserve(8 * MIB, 0, 0, 0), lambda a: cu.cuMemAddressFree(a, 8 * MIB))
        )
    )

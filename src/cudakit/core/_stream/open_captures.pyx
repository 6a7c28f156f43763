"""Knows which captures are open, and has their graphs keep alive what the captured work uses."""

from cudakit.core._context.current cimport is_green
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.gil cimport release_gil, retake_gil
from cudakit.core._native.resource cimport check, is_capturing

from _thread import _local

from cudakit.core._native.driver import call

# For the graph of each open capture of ours: what its nodes use, by node, and its context.
cdef dict captures = {}
cdef object this_thread = _local()
open_captures = 0

cdef int NO_DESTRUCTOR_SYNC = 1, MOVE_REFERENCE = 1


def watch_capture(graph, dict uses, Handle context):
    """From now on, what each node that is captured into `graph` uses goes into `uses`."""
    global open_captures
    captures[graph] = uses, context
    open_captures = len(captures)


def unwatch_capture(graph):
    global open_captures
    del captures[graph]
    open_captures = len(captures)


def has_open_capture(Handle context):
    """Whether waiting for a context would spoil a capture. A primary context also waits for its green ones."""
    cdef Handle other
    cdef bint is_its_green
    for _, other in captures.values():
        is_its_green = other.device == context.device and is_green(other) and not is_green(context)
        if other.value == context.value or is_its_green:
            return True
    return False


def is_stream_capturing(uintptr_t stream):
    """Whether work on a stream would go into a capture, or break one."""
    return is_capturing(stream)


def is_stream_watched(uintptr_t stream):
    """Whether work on a stream goes into a capture of ours."""
    cdef uintptr_t graph, node
    return open_captures > 0 and locate_capture(stream, &graph, &node) and graph in captures


def swap_thread_capture(Handle stream):
    """Chooses where this thread's launches go when they name no stream. Returns the last choice."""
    previous = thread_capture()
    this_thread.capture = stream
    return previous


cdef Handle thread_capture():
    return getattr(this_thread, "capture", None)


cdef bint locate_capture(uintptr_t stream, uintptr_t* graph, uintptr_t* last_node) except -1:
    """Whether a stream is capturing; if so into which graph, and which node it has just added, or 0."""
    cdef cu.CUstreamCaptureStatus state = cu.CU_STREAM_CAPTURE_STATUS_NONE
    cdef cu.CUgraph found = NULL
    cdef const cu.CUgraphNode* ends = NULL
    cdef const cu.CUgraphEdgeData* edge_data = NULL
    cdef size_t count = 0
    released = release_gil(False)
    status = cu.cuStreamGetCaptureInfo(<cu.CUstream>stream, &state, NULL, &found, &ends, &edge_data, &count)
    retake_gil(released)
    if status != cu.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
        check(status, "cuStreamGetCaptureInfo")
    if status or state != cu.CU_STREAM_CAPTURE_STATUS_ACTIVE:
        return False
    graph[0], last_node[0] = <uintptr_t>found, <uintptr_t>ends[0] if count == 1 else 0
    return True


cpdef bint keep_in_capture(uintptr_t stream, dict uses) except -1:
    """If the work just queued on a stream went into a capture of ours, gives its node `uses`, and returns True."""
    if not open_captures:
        return False
    return give_last_node(stream, {role: owner for role, owner in uses.items() if not is_graph_memory(owner)})


cdef bint give_last_node(uintptr_t stream, uses) except -1:
    cdef uintptr_t graph, node
    cdef tuple capture = captures.get(graph) if locate_capture(stream, &graph, &node) else None
    if capture is None:
        return False
    # Work of no size adds no node, and must not displace what the node before it uses.
    if not node or (<dict>capture[0]).setdefault(node, uses) is not uses:
        capture[0][id(uses)] = uses
    return True


cdef bint is_graph_memory(owner) noexcept:
    """Captures do not hold memory from an allocation node: closing it must add the node that frees it."""
    if type(owner) is not Handle:
        return False
    return (<Handle>owner).is_captured or is_graph_memory((<Handle>owner).parent)  # A slice's is the whole.


cdef int keep_in_graph(uintptr_t stream, objects) except -1:
    """Has the graph that a stream is capturing keep `objects`, whoever began the capture."""
    cdef uintptr_t graph, node
    if not locate_capture(stream, &graph, &node):
        return 0
    if graph in captures:
        uses = {"held": objects}
        captures[graph][0][id(uses)] = uses
    else:
        keep_with_graph(graph, objects)
    return 0


def keep_with_graph(graph, thing):
    """Keeps `thing` alive as long as a graph, its clones, its executables and their launches, in a user object."""
    from cudakit.core._stream.callbacks import GIVE_BACK, lend

    user_object = lend(thing, lambda lent: call("cuUserObjectCreate", lent, GIVE_BACK, 1, NO_DESTRUCTOR_SYNC))
    try:
        call("cuGraphRetainUserObject", graph, user_object, 1, MOVE_REFERENCE)
    except Exception:
        call("cuUserObjectRelease", user_object, 1)
        raise

"""Knows which captures are open, and has their graphs keep alive what the captured work uses."""

from cudakit.core._context.current cimport is_green
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport check, is_capturing

from _thread import _local

from cudakit.core._native.driver import call
from cudakit.core._native.errors import CUDAError

# For the graph of each open capture of ours: what its nodes use, by node, and its context.
cdef dict captures = {}
cdef object this_thread = _local()
# For each capture that another library began, by its ID and graph: the _Kept that the graph owns.
cdef object kept_for_others = None
cdef list kept_for_good = []

cdef extern from "driver.h":
    enum:
        CU_GRAPH_USER_OBJECT_MOVE
        CU_USER_OBJECT_NO_DESTRUCTOR_SYNC

cdef struct Location:
    cu.cuuint64_t capture
    uintptr_t graph
    uintptr_t last_node


class _Kept(list):
    """All that our work in another library's graph uses. It is one user object, since each slows the launches."""


def watch_capture(graph, dict uses, Handle context):
    """From now on, what each node that is captured into `graph` uses goes into `uses`."""
    captures[graph] = uses, context


def unwatch_capture(graph):
    del captures[graph]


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
    return locate_capture(stream).graph in captures


def swap_thread_capture(Handle stream):
    """Chooses where this thread's launches go when they name no stream. Returns the last choice."""
    previous = getattr(this_thread, "capture", None)
    this_thread.capture = stream
    return previous


cdef Handle thread_capture():
    return getattr(this_thread, "capture", None) if captures else None


cdef Location locate_capture(uintptr_t stream) except *:
    """Which graph a stream is capturing, or 0; and which node it has just added, or 0."""
    cdef cu.CUstreamCaptureStatus state = cu.CU_STREAM_CAPTURE_STATUS_NONE
    cdef cu.cuuint64_t number = 0
    cdef cu.CUgraph graph = NULL
    cdef const cu.CUgraphNode* ends = NULL
    cdef const cu.CUgraphEdgeData* edge_data = NULL
    cdef size_t count = 0
    with nogil:
        status = cu.cuStreamGetCaptureInfo(<cu.CUstream>stream, &state, &number, &graph, &ends, &edge_data, &count)
    if status != cu.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
        check(status, "cuStreamGetCaptureInfo")
    if status or state != cu.CU_STREAM_CAPTURE_STATUS_ACTIVE:
        return Location(0, 0, 0)
    return Location(number, <uintptr_t>graph, <uintptr_t>ends[0] if count == 1 else 0)


cpdef int keep_in_capture(uintptr_t stream, uses) except -1:
    """Has the graph that a stream is capturing keep what the last work uses, whoever began the capture."""
    cdef Location at = locate_capture(stream)
    cdef tuple ours = captures.get(at.graph)
    if ours is None:
        return keep_for_other_code(at, uses) if at.graph else 0
    # Work of no size adds no node, and must not displace what the node before it uses.
    if not at.last_node or (<dict>ours[0]).setdefault(at.last_node, uses) is not uses:
        ours[0][id(uses)] = uses
    return 0


cdef int keep_for_other_code(Location at, uses) except -1:
    global kept_for_others
    if kept_for_others is None:
        from weakref import WeakValueDictionary

        kept_for_others = WeakValueDictionary()
    if (kept := kept_for_others.get((at.capture, at.graph))) is None:
        kept = kept_for_others[at.capture, at.graph] = _Kept()
        try:
            keep_with_graph(at.graph, kept)
        except CUDAError as error:
            if error.call != "cuGraphRetainUserObject":
                raise
            kept_for_good.append(kept)  # The driver lets no graph that is inside another have a user object.
    kept.append(uses)
    return 0


cdef bint is_graph_memory(owner) noexcept:
    """Captures do not hold memory from an allocation node: closing it must add the node that frees it."""
    if type(owner) is not Handle:
        return False
    return (<Handle>owner).is_captured or is_graph_memory((<Handle>owner).parent)  # A slice's is the whole.


def keep_with_graph(graph, thing):
    """Keeps `thing` alive as long as a graph, its clones, its executables and their launches, in a user object."""
    from cudakit.core._stream.callbacks import GIVE_BACK, lend

    flags = CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
    user_object = lend(thing, lambda lent: call("cuUserObjectCreate", lent, GIVE_BACK, 1, flags))
    try:
        call("cuGraphRetainUserObject", graph, user_object, 1, CU_GRAPH_USER_OBJECT_MOVE)
    except Exception:
        call("cuUserObjectRelease", user_object, 1)
        raise

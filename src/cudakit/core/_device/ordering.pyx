"""Orders one stream after another, and keeps objects alive until a stream or a captured graph is done with them."""

from cudakit.core._device.current cimport context_of, primary_context
from cudakit.core._native cimport driver as cu
from cudakit.core._native.gil cimport release_gil, retake_gil
from cudakit.core._native.resource cimport check, enter, is_capturing, leave, new_handle, postponed

from _thread import _local
from collections import deque

from cudakit.core._driver import call

# For each (context, stream): pairs of an event and what must live until then, oldest first. They are polled,
# because a host callback would stall the stream for longer than a small kernel runs.
cdef dict held = {}

# For the graph of each open capture of ours: what its nodes use, by node, and its context.
cdef dict captures = {}
cdef object this_thread = _local()
open_captures = 0

cdef int NO_DESTRUCTOR_SYNC = 1, MOVE_REFERENCE = 1


cdef cu.CUresult destroy_event(uintptr_t event, uintptr_t stream) noexcept nogil:
    return cu.cuEventDestroy(<cu.CUevent>event)


cdef Handle new_event_handle(Handle context, unsigned int flags):
    cdef cu.CUevent event = NULL
    cdef bint pushed = enter(context)
    released = release_gil(flags != cu.CU_EVENT_DISABLE_TIMING)
    status = cu.cuEventCreate(&event, flags)
    retake_gil(released)
    leave(pushed)
    check(status, "cuEventCreate")
    return new_handle(<uintptr_t>event, context, destroy_event)


cdef int record(Handle event, uintptr_t stream, bint is_plain) except -1:
    """A plain event, with no timing or other option, takes no place in the stream's queue."""
    released = release_gil(not is_plain)
    status = cu.cuEventRecord(<cu.CUevent>event.value, <cu.CUstream>stream)
    retake_gil(released)
    return check(status, "cuEventRecord")


cdef int wait_for_event(uintptr_t stream, Handle event) except -1:
    with nogil:
        status = cu.cuStreamWaitEvent(<cu.CUstream>stream, <cu.CUevent>event.value, 0)
    return check(status, "cuStreamWaitEvent")


def is_stream_capturing(uintptr_t stream):
    """Whether work on a stream would go into a capture, or break one."""
    return is_capturing(stream)


cdef Handle mark(uintptr_t stream, Handle context):
    """A new event at the present end of a stream."""
    cdef bint pushed = enter(context)
    try:
        event = new_event_handle(context, cu.CU_EVENT_DISABLE_TIMING)
        record(event, stream, True)
    finally:
        leave(pushed)
    return event


cpdef int wait_for_stream(uintptr_t stream, uintptr_t producer, Handle producer_context) except -1:
    """Makes later work on `stream` follow the work that is on `producer` now."""
    return wait_for_event(stream, mark(producer, producer_context))


cpdef int wait_for_producer(uintptr_t stream, Handle context, uintptr_t producer, Handle producer_context) except -1:
    """Orders `stream` after the stream that wrote an array, unless they are the same or either is capturing."""
    # A green context (only they have a parent) has default streams of its own, and an array does not say whose it means.
    if producer <= cu.PER_THREAD_STREAM and producer_context.parent is not None:
        wait_for_producer(stream, context, producer, primary_context(producer_context.device))
    if (stream or cu.LEGACY_STREAM) == (producer or cu.LEGACY_STREAM):
        if stream > cu.PER_THREAD_STREAM or context.value == producer_context.value:
            return 0
    if is_capturing(stream):
        return 0
    cdef cu.CUcontext own = NULL
    if producer > cu.PER_THREAD_STREAM:
        check(cu.cuStreamGetCtx(<cu.CUstream>producer, &own), "cuStreamGetCtx")
        producer_context = context_of(<uintptr_t>own)
    cdef bint pushed = enter(producer_context)
    cdef bint is_recording = is_capturing(producer)
    leave(pushed)
    return 0 if is_recording else wait_for_stream(stream, producer, producer_context)


cpdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1:
    """Keeps `objects` alive until the work that is on a stream now has finished, or is a graph's no more."""
    cdef uintptr_t graph, node
    release_finished()
    if not is_capturing(stream):
        entry = (mark(stream, context), objects)
        held.setdefault((context.value, stream), deque()).append(entry)
    elif locate_capture(stream, &graph, &node):
        if graph in captures:
            uses = {"held": objects}
            captures[graph][0][id(uses)] = uses
        else:
            keep_with_graph(graph, objects)
    return 0


cdef int hold_until_event(Handle event, objects) except -1:
    """Keeps `objects` alive until the work before a recorded event has finished."""
    held.setdefault(event.value, deque()).append((event, objects))
    return release_finished()


cpdef int release_finished() except -1:
    """Drops what was held for work that has finished, and destroys what a capture had put off."""
    if postponed:
        del postponed[:]
    if not held:
        return 0
    # Nothing is dropped until the capture mode is restored. Other threads may take from the queues meanwhile.
    cdef list finished = []
    cdef cu.CUevent event
    cdef cu.CUstreamCaptureMode mode = cu.CU_STREAM_CAPTURE_MODE_RELAXED
    check(cu.cuThreadExchangeStreamCaptureMode(&mode), "cuThreadExchangeStreamCaptureMode")
    for key, queue in list(held.items()):
        while queue:
            finished.append(oldest := queue[0])
            event = <cu.CUevent>(<Handle>oldest[0]).value
            released = release_gil(False)
            status = cu.cuEventQuery(event)
            retake_gil(released)
            if status == cu.CUDA_ERROR_NOT_READY:
                break
            if queue and queue[0] is oldest:
                queue.popleft()
        if not queue and held.get(key) is queue:
            del held[key]
    cu.cuThreadExchangeStreamCaptureMode(&mode)
    return 0


def watch_capture(graph, dict uses, Handle context):
    """From now on, what each node that is captured into `graph` uses goes into `uses`."""
    global open_captures
    captures[graph] = uses, context.value
    open_captures = len(captures)


def unwatch_capture(graph):
    global open_captures
    del captures[graph]
    open_captures = len(captures)


def has_open_capture(Handle context):
    return any([entry[1] == context.value for entry in list(captures.values())])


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
    with nogil:
        status = cu.cuStreamGetCaptureInfo(<cu.CUstream>stream, &state, NULL, &found, &ends, &edge_data, &count)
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


def keep_with_graph(graph, thing):
    """Keeps `thing` alive as long as a graph, its clones, its executables and their launches, in a user object."""
    from cudakit.core._device import callbacks

    callbacks.drop_returned()
    lent = callbacks.lend(thing)
    try:
        user_object = call("cuUserObjectCreate", lent, callbacks.GIVE_BACK, 1, NO_DESTRUCTOR_SYNC)
    except Exception:
        callbacks.take_back(lent)
        raise
    try:
        call("cuGraphRetainUserObject", graph, user_object, 1, MOVE_REFERENCE)
    except Exception:
        call("cuUserObjectRelease", user_object, 1)
        raise

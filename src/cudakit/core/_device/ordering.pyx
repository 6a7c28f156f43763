"""Orders one stream after another, and keeps objects alive until a stream has finished with them."""

from cudakit.core._device.current cimport context_of
from cudakit.core._native cimport driver as cu
from cudakit.core._native.resource cimport check, enter, is_capturing, leave, new_handle, postponed

from collections import deque

# For each (context, stream): pairs of an event and what must live until then, oldest first. They are polled,
# because a host callback would stall the stream for longer than a small kernel runs.
cdef dict held = {}


cdef cu.CUresult destroy_event(uintptr_t event, uintptr_t stream) noexcept nogil:
    return cu.cuEventDestroy(<cu.CUevent>event)


cdef Handle new_event_handle(Handle context, unsigned int flags):
    cdef cu.CUevent event = NULL
    cdef bint pushed = enter(context)
    with nogil:
        status = cu.cuEventCreate(&event, flags)
    leave(pushed)
    check(status, "cuEventCreate")
    return new_handle(<uintptr_t>event, context, destroy_event)


cdef int record(Handle event, uintptr_t stream) except -1:
    with nogil:
        status = cu.cuEventRecord(<cu.CUevent>event.value, <cu.CUstream>stream)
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
        record(event, stream)
    finally:
        leave(pushed)
    return event


cpdef int wait_for_stream(uintptr_t stream, uintptr_t producer, Handle producer_context) except -1:
    """Makes later work on `stream` follow the work that is on `producer` now."""
    return wait_for_event(stream, mark(producer, producer_context))


cpdef int wait_for_producer(uintptr_t stream, Handle context, uintptr_t producer, Handle producer_context) except -1:
    """Orders `stream` after the stream that wrote an array, unless they are the same or either is capturing."""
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
    """Keeps `objects` alive until the work that is on a stream now has finished."""
    release_finished()
    if not is_capturing(stream):
        entry = (mark(stream, context), objects)
        held.setdefault((context.value, stream), deque()).append(entry)
    return 0


cpdef int release_finished() except -1:
    """Drops what was held for work that has finished, and destroys what a capture had put off."""
    if postponed:
        del postponed[:]
    if not held:
        return 0
    # Nothing is dropped, and so no other thread runs, until the queues are in order again.
    cdef list finished = []
    cdef cu.CUstreamCaptureMode mode = cu.CU_STREAM_CAPTURE_MODE_RELAXED
    check(cu.cuThreadExchangeStreamCaptureMode(&mode), "cuThreadExchangeStreamCaptureMode")
    for key, queue in list(held.items()):
        while queue and cu.cuEventQuery(<cu.CUevent>(<Handle>queue[0][0]).value) != cu.CUDA_ERROR_NOT_READY:
            finished.append(queue.popleft())
        if not queue:
            held.pop(key, None)
    cu.cuThreadExchangeStreamCaptureMode(&mode)
    return 0

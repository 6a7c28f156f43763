"""Orders one stream after another, with events."""

from cudakit.core._context.current cimport context_of, is_green, primary_context
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.gil cimport release_gil, retake_gil
from cudakit.core._native.resource cimport check, enter, is_capturing, leave, new_handle


cdef cu.CUresult destroy_event(uintptr_t event, uintptr_t stream) noexcept nogil:
    return cu.cuEventDestroy(<cu.CUevent>event)


cdef Handle new_event_handle(Handle context, unsigned int flags):
    """An event in `context`, which must be current."""
    cdef cu.CUevent event = NULL
    released = release_gil(flags != cu.CU_EVENT_DISABLE_TIMING)
    status = cu.cuEventCreate(&event, flags)
    retake_gil(released)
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


cdef Handle mark(uintptr_t stream, Handle context):
    """A new event at the present end of a stream."""
    cdef bint pushed = enter(context)
    try:
        event = new_event_handle(context, cu.CU_EVENT_DISABLE_TIMING)
        record(event, stream, True)
    finally:
        leave(pushed)
    return event


cpdef int wait_for_producer(uintptr_t stream, Handle context, uintptr_t producer, Handle producer_context) except -1:
    """Orders `stream` after the stream that wrote an array, unless they are the same or either is capturing."""
    # An array does not say whose default stream it means.
    if producer <= cu.PER_THREAD_STREAM and is_green(producer_context):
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
    return 0 if is_recording else wait_for_event(stream, mark(producer, producer_context))

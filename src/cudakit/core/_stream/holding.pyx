"""Keeps objects alive until a stream has finished the work that uses them."""

from cudakit.core._stream.open_captures cimport keep_in_graph
from cudakit.core._stream.ordering cimport mark
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.gil cimport release_gil, retake_gil
from cudakit.core._native.resource cimport check, is_capturing, postponed

from collections import deque

# For each (context, stream): pairs of an event and what must live until then, oldest first. They are polled,
# because a host callback would stall the stream for longer than a small kernel runs.
cdef dict held = {}


cpdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1:
    """Keeps `objects` alive until the work that is on a stream now has finished, or is a graph's no more."""
    release_finished()
    if is_capturing(stream):
        return keep_in_graph(stream, objects)
    entry = (mark(stream, context), objects)
    held.setdefault((context.value, stream), deque()).append(entry)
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

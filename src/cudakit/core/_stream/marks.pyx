"""The events that cudakit records for itself, to order streams and to know when work has ended.

Each driver call here releases the GIL, and beside a busy Python thread it takes 5 ms to get it back. So events are
reused, and are asked about and destroyed many at a time.
"""

cimport cython
from libcpp.vector cimport vector

from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport check, enter, leave, new_handle, was_reset

# For each primary context, the events of the Marks that have been dropped since the last sync.
cdef dict spare = {}


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Mark:
    """A recorded event, which returns to the spare ones when it is dropped."""

    def __dealloc__(self):
        if self.event is not None and self.event.context.life and spare is not None:
            if (events := spare.get(self.event.context)) is None:
                events = spare[self.event.context] = []
            (<list>events).append(self.event)


cdef cu.CUresult destroy_event(uintptr_t event, uintptr_t stream) noexcept nogil:
    return cu.cuEventDestroy(<cu.CUevent>event)


cdef Handle new_event_handle(Handle context, unsigned int flags):
    """An event in `context`, which must be current."""
    cdef cu.CUevent event = NULL
    with nogil:
        status = cu.cuEventCreate(&event, flags)
    check(status, "cuEventCreate")
    return new_handle(<uintptr_t>event, context, destroy_event)


cdef Mark mark(uintptr_t stream, Handle context):
    """Records an event on a stream of `context`."""
    cdef Mark made = Mark.__new__(Mark)
    cdef list events = spare.get(context)
    cdef bint pushed = (not events or stream <= cu.PER_THREAD_STREAM) and enter(context)
    try:
        made.event = events.pop() if events else new_event_handle(context, cu.CU_EVENT_DISABLE_TIMING)
        with nogil:
            status = cu.cuEventRecord(<cu.CUevent>made.event.value, <cu.CUstream>stream)
        check(status, "cuEventRecord")
    finally:
        leave(pushed)
    return made


cdef int wait_for_event(uintptr_t stream, Handle event) except -1:
    with nogil:
        status = cu.cuStreamWaitEvent(<cu.CUstream>stream, <cu.CUevent>event.value, 0)
    return check(status, "cuStreamWaitEvent")


cpdef list count_finished(list runs):
    """For each list of events, counts the completed ones at its start. An event after failed work has completed."""
    cdef vector[vector[uintptr_t]] events = vector[vector[uintptr_t]](len(runs))
    cdef vector[size_t] counts = vector[size_t](len(runs))
    cdef size_t run
    cdef uintptr_t value
    cdef Handle event
    for run in range(events.size()):
        for event in <list>runs[run]:
            events[run].push_back(0 if was_reset(event.context) else event.value)
    # In any other mode, asking would invalidate a capture that is open anywhere in the process.
    cdef cu.CUstreamCaptureMode mode = cu.CU_STREAM_CAPTURE_MODE_RELAXED
    check(cu.cuThreadExchangeStreamCaptureMode(&mode), "cuThreadExchangeStreamCaptureMode")
    with nogil:
        for run in range(events.size()):
            for value in events[run]:
                if value and cu.cuEventQuery(<cu.CUevent>value) == cu.CUDA_ERROR_NOT_READY:
                    break
                counts[run] += 1
        cu.cuThreadExchangeStreamCaptureMode(&mode)
    return counts


cdef int destroy_spare_events() except -1:
    cdef vector[uintptr_t] values
    cdef Handle event
    if not spare:
        return 0
    while spare:
        context, events = spare.popitem()
        for event in () if was_reset(context) else events:
            values.push_back(event.value)
            event.destructor = NULL
    with nogil:
        for value in values:
            destroy_event(value, 0)
    return 0

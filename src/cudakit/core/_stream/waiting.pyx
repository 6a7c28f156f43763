"""Makes the host wait for a stream or an event, so that Ctrl-C can end the wait.

The driver's own wait cannot end early, so the thread that handles signals polls instead, which is as quick. But only
the driver's wait flushes what kernels have printed and lets pools return freed memory, and after polling it costs
1.7 microseconds. So it is left out only where it would come often, and no such work for it is known.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident

from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.gil cimport release_gil, retake_gil
from cudakit.core._native.resource cimport Handle, check
from cudakit.core._stream.holding cimport release_finished

from cudakit.core._context.current import within
from cudakit.core._native.driver import call, error_for
from cudakit.core._stream.open_captures import has_open_capture

ctypedef cu.CUresult (*Query)(void* handle) noexcept nogil

cdef extern from "cudakit/core/_stream/polling.h" nogil:
    int64_t nanoseconds()
    cu.CUresult poll_for_a_slice(Query query, void* handle, bint may_spin, int64_t start)

cdef int ILLEGAL_IN_CAPTURE = 900
# In nanoseconds. One wait of the driver's in each such time costs under 1%.
cdef int64_t SHORT = 200_000
cdef unsigned long main_thread = 0
cdef bint may_print = False


def sync_context(Handle context not None):
    """Waits until all the work of a context has finished."""
    # The driver would refuse too, but would spoil the captures, other threads' among them.
    if has_open_capture(context):
        raise error_for(ILLEGAL_IN_CAPTURE, "cuCtxSynchronize")
    with within(context):
        call("cuCtxSynchronize")
    release_finished()


def expect_printing():
    """Notes that code which may call printf has been loaded."""
    global may_print
    may_print = True


cdef cu.CUresult query_stream(void* stream) noexcept nogil:
    return cu.cuStreamQuery(<cu.CUstream>stream)


cdef cu.CUresult query_event(void* event) noexcept nogil:
    return cu.cuEventQuery(<cu.CUevent>event)


cdef bint handles_signals() except -1:
    global main_thread
    if not main_thread:
        import threading

        main_thread = threading.main_thread().ident
    return <unsigned long>PyThread_get_thread_ident() == main_thread


cdef bint poll(Query query, uintptr_t handle, bint may_spin, const char* call, bint* was_done) except -1:
    """Waits if this thread handles signals. Returns whether the work is then known to have ended well."""
    if not handles_signals():
        return False
    released = release_gil(False)
    cdef cu.CUresult status = query(<void*>handle)
    retake_gil(released)
    was_done[0] = status != cu.CUDA_ERROR_NOT_READY
    cdef int64_t start = 0 if was_done[0] else nanoseconds()
    while status == cu.CUDA_ERROR_NOT_READY:
        PyErr_CheckSignals()
        with nogil:
            status = poll_for_a_slice(query, <void*>handle, may_spin, start)
    if status >= ILLEGAL_IN_CAPTURE:  # A second call would only find the capture that this one has spoilt.
        check(status, call)
    return status == cu.CUDA_SUCCESS


cdef int wait_on_host_for_stream(uintptr_t stream, bint has_our_work, bint has_freed, int64_t* flushed_at) except -1:
    """The flags are about the time since the last wait. `flushed_at` is when the driver last waited for the stream."""
    cdef bint was_done = False
    if poll(query_stream, stream, True, "cuStreamSynchronize", &was_done) and not has_freed:
        # If work was running and none was ours, it was another library's, which may have printed.
        if (not may_print if has_our_work else was_done) and nanoseconds() - flushed_at[0] < SHORT:
            return 0
    with nogil:
        status = cu.cuStreamSynchronize(<cu.CUstream>stream)
    flushed_at[0] = nanoseconds()
    return check(status, "cuStreamSynchronize")


cdef int wait_on_host_for_event(uintptr_t event, bint may_spin) except -1:
    cdef bint was_done = False
    cdef int64_t start = nanoseconds()
    if poll(query_event, event, may_spin, "cuEventSynchronize", &was_done):
        if not may_print and nanoseconds() - start < SHORT:
            return 0
    with nogil:
        status = cu.cuEventSynchronize(<cu.CUevent>event)
    return check(status, "cuEventSynchronize")

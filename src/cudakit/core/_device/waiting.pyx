"""Makes the host wait for a stream or an event, so that Ctrl-C can end the wait.

The driver's own wait cannot end early, so the thread that handles signals polls instead, which is as quick. But only
the driver's wait flushes what kernels have printed and lets pools return freed memory, and after polling it costs
1.7 microseconds. So it follows a short wait only if there may be such work for it.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident

from cudakit.core._native cimport driver as cu
from cudakit.core._native.resource cimport check

ctypedef cu.CUresult (*Query)(void* handle) noexcept nogil

cdef extern from "cudakit/core/_device/polling.h" nogil:
    cppclass Poller:
        cu.CUresult poll(Query query, void* handle, bint may_spin)
        bint has_been_long()

cdef int ILLEGAL_IN_CAPTURE = 900
cdef unsigned long main_thread = 0
cdef bint may_print = False


def expect_printing():
    """Notes that code which may call printf has been loaded."""
    global may_print
    may_print = True


cdef cu.CUresult query_stream(void* stream) noexcept nogil:
    return cu.cuStreamQuery(<cu.CUstream>stream)


cdef cu.CUresult query_event(void* event) noexcept nogil:
    return cu.cuEventQuery(<cu.CUevent>event)


cdef bint poll(Query query, uintptr_t handle, bint may_spin, const char* call) except -1:
    """Returns whether polling was enough. If not, the driver's wait must follow."""
    global main_thread
    if not main_thread:
        import threading

        main_thread = threading.main_thread().ident
    cdef Poller poller
    while <unsigned long>PyThread_get_thread_ident() == main_thread:
        with nogil:
            status = poller.poll(query, <void*>handle, may_spin)
        if status >= ILLEGAL_IN_CAPTURE:  # A second call would only find the capture that this one has spoilt.
            check(status, call)
        if status != cu.CUDA_ERROR_NOT_READY:
            return status == cu.CUDA_SUCCESS and not may_print and not poller.has_been_long()
        PyErr_CheckSignals()
    return False


cdef int wait_on_host_for_stream(uintptr_t stream, bint has_our_work, bint has_freed) except -1:
    """The flags are about the time since the last wait. Other libraries' work alone is left to the driver."""
    if has_our_work and poll(query_stream, stream, True, "cuStreamSynchronize") and not has_freed:
        return 0
    with nogil:
        status = cu.cuStreamSynchronize(<cu.CUstream>stream)
    return check(status, "cuStreamSynchronize")


cdef int wait_on_host_for_event(uintptr_t event, bint may_spin) except -1:
    if poll(query_event, event, may_spin, "cuEventSynchronize"):
        return 0
    with nogil:
        status = cu.cuEventSynchronize(<cu.CUevent>event)
    return check(status, "cuEventSynchronize")

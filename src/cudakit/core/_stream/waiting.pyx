"""Makes the host wait for a stream, an event or a context, and then releases what the finished work held.

The driver's own wait cannot end early. So the thread that handles signals polls first, and Ctrl-C can end that.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident

from cudakit.core._context.current cimport context_for_stream
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport check, enter_if_default, leave
from cudakit.core._stream.holding cimport release_finished

from cudakit.core._context.current import within
from cudakit.core._native import driver
from cudakit.core._native.driver import call, error_for
from cudakit.core._stream.open_captures import has_open_capture

cdef extern from "cudakit/core/_stream/polling.h" nogil:
    cppclass Wait:
        Wait()
        Wait(void* handle, bint is_event, cu.CUcontext context, bint must_sleep)
        cu.CUresult finish()
        cu.CUresult for_a_slice()

cdef unsigned long main_thread = 0
cdef object check_reports = None


def after_each_wait(function):
    """Has each wait end by calling a function, which raises for the faults that kernels have only reported."""
    global check_reports
    check_reports = function


cdef inline int end_wait() except -1:
    release_finished()
    if check_reports is not None:
        check_reports()
    return 0


cdef int sync_stream(Handle stream) except -1:
    cdef Handle context = context_for_stream(stream)
    cdef bint pushed = enter_if_default(stream)
    try:
        return run(Wait(<void*>stream.value, False, <cu.CUcontext>context.value, False), "cuStreamSynchronize")
    finally:
        leave(pushed)


cdef int sync_event(Handle event, bint must_sleep) except -1:
    return run(Wait(<void*>event.value, True, <cu.CUcontext>event.context.value, must_sleep), "cuEventSynchronize")


def sync_context(Handle context not None):
    """Waits until all the work of a context has finished."""
    # The driver would refuse too, but would spoil the captures, other threads' among them.
    if has_open_capture(context):
        raise error_for(driver.ILLEGAL_IN_CAPTURE, "cuCtxSynchronize")
    with within(context):
        call("cuCtxSynchronize")
    end_wait()


cdef int run(Wait wait, const char* name) except -1:
    cdef bint is_interruptible = handles_signals()
    while True:
        with nogil:
            status = wait.for_a_slice() if is_interruptible else wait.finish()
        if status != cu.CUDA_ERROR_NOT_READY:
            check(status, name)
            return end_wait()
        PyErr_CheckSignals()


cdef inline bint handles_signals() except -1:
    global main_thread
    if not main_thread:
        import threading

        main_thread = threading.main_thread().ident
    return <unsigned long>PyThread_get_thread_ident() == main_thread

"""The C functions that the driver calls on threads of its own.

Only a user's Python function takes the GIL there. Nothing is freed there, because a destructor may call CUDA.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic
from libcpp.mutex cimport mutex
from libcpp.vector cimport vector

from cudakit.core._native.resource cimport postponed, set_in_callback

import atexit
import time

cdef extern from "Python.h":
    int Py_AddPendingCall(int (*function)(void*) noexcept, void* argument) nogil

ctypedef void (*Function)(void*) noexcept nogil

cdef struct HostCopy:
    void* destination
    const void* source
    size_t size

cdef double SECONDS_TO_FINISH_AT_EXIT = 5

# A thread that asks for the GIL of an interpreter that is shutting down is killed, inside the driver.
cdef atomic[bint] is_exiting
cdef atomic[int] running

cdef mutex returned_lock
cdef vector[PyObject*] returned


cdef bint begin() noexcept nogil:
    """Whether Python can still be used. If so, exit waits until `running` is decremented."""
    running.fetch_add(1)
    if is_exiting.load():
        running.fetch_sub(1)
        return False
    return True


@atexit.register
def _stop():
    is_exiting.store(True)
    deadline = time.monotonic() + SECONDS_TO_FINISH_AT_EXIT
    while running.load() and time.monotonic() < deadline:
        time.sleep(0.001)


@cython.final
@cython.no_gc_clear
cdef class HostFunction:
    """A Python callable, or the C function at `address` with its data, as a `CUhostFn` and its argument.

    It must stay alive while the driver can call it.
    """

    cdef readonly object callable
    cdef object storage
    cdef Function native
    cdef void* data

    def __init__(self, callable, uintptr_t address=0, uintptr_t data=0, storage=None):
        self.callable, self.storage = callable, storage
        self.native, self.data = <Function>address, <void*>data

    @property
    def function(self):
        return <uintptr_t>run

    @property
    def argument(self):
        return <uintptr_t><void*>self


cdef void run(void* function) noexcept nogil:
    if not begin():
        return
    set_in_callback(True)
    if (<HostFunction>function).native != NULL:
        (<HostFunction>function).native((<HostFunction>function).data)
    else:
        host_callback(function)
    set_in_callback(False)
    running.fetch_sub(1)


cdef void host_callback(void* function) noexcept with gil:
    # Being noexcept, it hands an exception to sys.unraisablehook.
    (<HostFunction>function).callable()


cdef void run_once(void* function) noexcept nogil:
    run(function)
    give_back(function)


def lend(thing, hand_over):
    """Returns `hand_over(argument)`. Unless that raises, `thing` lives until GIVE_BACK is called with the argument."""
    drop_returned()
    Py_INCREF(thing)
    try:
        return hand_over(<uintptr_t><void*>thing)
    except Exception:
        Py_XDECREF(<PyObject*>thing)
        raise


cdef void give_back(void* thing) noexcept nogil:
    if not begin():
        return
    returned_lock.lock()
    returned.push_back(<PyObject*>thing)
    cdef bint is_first = returned.size() == 1
    returned_lock.unlock()
    if is_first:
        Py_AddPendingCall(drop_on_main_thread, NULL)
    running.fetch_sub(1)


cdef int drop_on_main_thread(void* unused) noexcept:
    drop_returned()
    return 0


cdef void drop_returned() noexcept:
    """Releases the objects that the driver has finished with, and the handles that host functions could not destroy."""
    cdef vector[PyObject*] things
    returned_lock.lock()
    things.swap(returned)
    returned_lock.unlock()
    for thing in things:
        Py_XDECREF(thing)
    del postponed[:]


cdef void copy_on_host(const HostCopy* copy) noexcept nogil:
    if copy.size:
        memcpy(copy.destination, copy.source, copy.size)


RUN_ONCE = <uintptr_t>run_once
GIVE_BACK = <uintptr_t>give_back
COPY_ON_HOST = <uintptr_t>copy_on_host

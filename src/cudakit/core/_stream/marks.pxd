cimport cython
from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle


@cython.final
cdef class Mark:
    cdef readonly Handle event


cdef Handle new_event_handle(Handle context, unsigned int flags)
cdef Mark mark(uintptr_t stream, Handle context)
cdef int wait_for_event(uintptr_t stream, Handle event) except -1
cpdef list count_finished(list runs)
cdef int destroy_spare_events() except -1

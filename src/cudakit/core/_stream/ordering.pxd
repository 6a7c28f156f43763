from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

cdef Handle new_event_handle(Handle context, unsigned int flags)
cdef int record(Handle event, uintptr_t stream, bint is_plain) except -1
cdef Handle mark(uintptr_t stream, Handle context)
cdef int wait_for_event(uintptr_t stream, Handle event) except -1
cpdef int wait_for_producer(uintptr_t stream, Handle context, uintptr_t producer, Handle producer_context) except -1

from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

cdef Handle new_event_handle(Handle context, unsigned int flags)
cdef int record(Handle event, uintptr_t stream, bint is_plain) except -1
cdef int wait_for_event(uintptr_t stream, Handle event) except -1
cpdef int wait_for_stream(uintptr_t stream, uintptr_t producer, Handle producer_context) except -1
cpdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1
cdef int hold_until_event(Handle event, objects) except -1
cpdef int release_finished() except -1
cpdef int wait_for_producer(uintptr_t stream, Handle context, uintptr_t producer, Handle producer_context) except -1

# How many of our captures are open in the process. While it is 0, the functions below need not be called.
cdef Py_ssize_t open_captures
cpdef bint keep_in_capture(uintptr_t stream, dict uses) except -1
cdef bint give_last_node(uintptr_t stream, uses) except -1
cdef bint is_graph_memory(owner) noexcept
cdef Handle thread_capture()

from libc.stdint cimport int64_t, uintptr_t

cdef int wait_on_host_for_stream(uintptr_t stream, bint has_our_work, bint has_freed, int64_t* flushed_at) except -1
cdef int wait_on_host_for_event(uintptr_t event, bint may_spin) except -1

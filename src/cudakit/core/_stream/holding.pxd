from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

cpdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1
cdef int hold_until_event(Handle event, objects) except -1
cpdef int release_finished() except -1

from cudakit.core._native.resource cimport Handle

cdef int sync_stream(Handle stream) except -1
cdef int sync_event(Handle event, bint must_sleep) except -1

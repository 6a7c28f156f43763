from libc.stdint cimport int64_t

from cudakit.core._native.resource cimport Handle, Resource


cdef class Stream(Resource):
    cdef object _is_nonblocking  # None until it is known.
    cdef size_t _uses_at_sync
    cdef size_t _releases_at_sync
    cdef int64_t _flushed_at


# Counts the calls that may have queued work on any stream.
cdef size_t uses


cpdef Stream stream_of(Handle handle, is_nonblocking=*)
cpdef Handle stream_handle(stream)

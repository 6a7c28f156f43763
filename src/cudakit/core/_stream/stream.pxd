from cudakit.core._native.resource cimport Handle, Resource


cdef class Stream(Resource):
    cdef object _is_nonblocking  # None until it is known.


cpdef Stream stream_of(Handle handle, is_nonblocking=*)
cpdef Handle stream_handle(stream)

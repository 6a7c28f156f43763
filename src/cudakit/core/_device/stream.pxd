from cudakit.core._native.resource cimport Handle, Resource


cdef class Stream(Resource):
    pass


cpdef Stream stream_of(Handle handle)
cpdef Handle stream_handle(stream)

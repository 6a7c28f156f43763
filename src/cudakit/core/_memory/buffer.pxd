from cudakit.core._native.resource cimport Handle, Resource


cdef class Buffer(Resource):
    cdef public size_t _size
    cdef object _memory_resource
    cdef bint _is_slice


cdef Buffer new_buffer(Handle memory, size_t size, memory_resource)

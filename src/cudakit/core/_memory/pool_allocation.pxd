from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._native.resource cimport Resource


cdef class Pool(Resource):
    cdef public bint _is_mapped

    cdef Buffer allocate_on(self, wanted, stream)

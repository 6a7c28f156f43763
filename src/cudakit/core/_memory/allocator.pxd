from cudakit.core._memory.pool_allocation cimport Pool


cdef class Allocator:
    cdef int device
    cdef object chosen
    cdef Pool pool  # The resource, if it allocates as a plain pool does.

    cpdef allocate(self, size, stream)


cpdef Allocator allocator_of(int device)

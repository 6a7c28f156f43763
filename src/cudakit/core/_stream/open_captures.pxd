from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

cdef Handle thread_capture()
cpdef int keep_in_capture(uintptr_t stream, uses) except -1
cdef bint is_graph_memory(owner) noexcept

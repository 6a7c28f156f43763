from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

# How many of our captures are open in the process. While it is 0, the next three need not be called.
cdef Py_ssize_t open_captures
cpdef bint keep_in_capture(uintptr_t stream, dict uses) except -1
cdef bint give_last_node(uintptr_t stream, uses) except -1
cdef Handle thread_capture()

cdef bint is_graph_memory(owner) noexcept
cdef int keep_in_graph(uintptr_t stream, objects) except -1

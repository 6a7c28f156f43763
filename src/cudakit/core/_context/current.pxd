from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

cpdef Handle primary_context(int device)
cpdef Handle context_of(uintptr_t value)
cpdef bint is_active(int device) except -1
cpdef Handle current_on(int device)
cpdef Handle context_on(int device)
cdef Handle context_of_stream(uintptr_t stream)
cpdef Handle context_for_stream(Handle stream)


cdef inline bint is_green(Handle context) noexcept:
    """Whether it is a green context that cudakit created. A green context has its own default streams."""
    return context.parent is not None

from libc.stdint cimport uint32_t, uintptr_t

from cudakit.core._native.resource cimport Resource


# What a launch must know of an array: a summary of description.py's Description.
cdef struct Facts:
    uintptr_t address
    uintptr_t stream
    uint32_t dtype
    int device
    bint is_contiguous
    bint is_readonly
    bint is_empty


cdef class KnownArray(Resource):
    cdef Facts _facts


cdef bint is_known_array(array) noexcept
cdef object read_array(array, Facts* facts, const Facts* previous, previous_array)

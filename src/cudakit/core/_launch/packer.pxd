cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint32_t, uintptr_t

from cudakit.core._memory.reader cimport Facts
from cudakit.core._native.resource cimport Handle


cdef enum Takes:
    NOTHING
    INTEGER
    FLOAT
    DOUBLE


# What the packer needs of a Rule, and what it has learnt from it.
cdef struct Slot:
    size_t offset
    size_t size
    Takes int_as
    Takes float_as
    bint takes_array
    bint takes_buffer
    bint needs_writable
    uintptr_t alignment_mask
    uint32_t fitting_dtype
    PyObject* verbatim_type


cdef struct ArrayArgument:
    Facts facts
    Py_ssize_t position


@cython.final
cdef class Plan:
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef size_t size
    cdef readonly str title
    cdef readonly tuple rules
    cdef list verbatim_types
    cdef Arguments spare


@cython.final
cdef class Arguments:
    cdef char* data
    cdef void** pointers
    cdef PyObject** owners
    cdef Py_ssize_t owner_count
    cdef ArrayArgument* arrays
    cdef Py_ssize_t array_count
    cdef int device
    cpdef list kept(self)


cdef Arguments pack(Plan plan, tuple values)
cdef void recycle(Plan plan, Arguments arguments) noexcept

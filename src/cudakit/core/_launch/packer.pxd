cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint32_t, uintptr_t

from cudakit.core._arrays.reader cimport Facts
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
    PyObject* array_type
    PyObject* verbatim_type
    Py_ssize_t verbatim_offset  # Where the bits lie in each object of that type, or 0 if its buffer must be asked.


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
    cdef dict known_types  # Holds the slots' types, so that their addresses cannot be reused.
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


cdef Arguments pack(Plan plan, PyObject* const* values, Py_ssize_t count)


cdef inline void drop_owners(Arguments arguments) noexcept:
    cdef Py_ssize_t number, count = arguments.owner_count
    arguments.owner_count = 0
    for number in range(count):
        Py_XDECREF(arguments.owners[number])


cdef inline void recycle(Plan plan, Arguments arguments) noexcept:
    """Gives arguments that are no longer needed to the next launch of the kernel."""
    drop_owners(arguments)
    plan.spare = arguments

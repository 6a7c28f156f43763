cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t
from libcpp.vector cimport vector

from cudakit.core._arrays.reader cimport Reading
from cudakit.core._launch.tensors cimport TensorForm
from cudakit.core._stream.queueing cimport Operand


cdef enum Takes:
    NOTHING
    INTEGER
    FLOAT
    DOUBLE


# One parameter: the facts of its Rule that the fast path needs, and the last types that the Rule accepted.
cdef struct Slot:
    size_t offset
    size_t size
    Takes int_as
    Takes float_as
    int64_t lowest, highest  # The range of integers that are passed with no further check.
    bint takes_null
    bint takes_array
    bint takes_buffer
    bint needs_writable
    uintptr_t alignment_mask
    uint32_t fitting_dtype
    PyObject* array_type
    PyObject* verbatim_type
    Py_ssize_t verbatim_offset  # Where the bits lie in each object of that type, or 0 if its buffer must be asked.
    uint64_t verbatim_sign  # The top bit, if a value of that type that has it is suspect.
    bint is_address  # Then a value of that type must lie between `lowest` and `highest` too.
    TensorForm tensor


@cython.final
cdef class Plan:
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef size_t size
    cdef readonly str title
    cdef readonly tuple rules
    cdef dict known_types  # Holds the slots' types, so that their addresses cannot be reused.
    cdef dict parts  # By position: the plan and the offsets of the parts of its last aggregate.
    cdef Arguments spare
    cdef bint checks_bounds


@cython.final
cdef class Arguments:
    cdef char* data
    cdef void** pointers
    cdef vector[Operand] operands  # Each has a reference to its owner.
    cdef list buffers  # A graph keeps these objects too, for programs that watch them with weak references.


cdef Arguments pack(Plan plan, PyObject* const* values, Py_ssize_t count, Reading* reading)


cdef inline void drop_owners(Arguments arguments) noexcept:
    cdef PyObject* owner
    while not arguments.operands.empty():
        owner = arguments.operands.back().owner
        arguments.operands.pop_back()
        Py_XDECREF(owner)


cdef inline void recycle(Plan plan, Arguments arguments) noexcept:
    """Gives arguments that are no longer needed to the next launch of the kernel."""
    drop_owners(arguments)
    plan.spare = arguments

from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle


# Which allocator an operand's memory comes from. From EXCHANGED on, `stream` is the current stream of its library.
cdef enum Origin:
    FOREIGN  # Nothing is known of how it is freed.
    BUFFER  # Ours: `owner` is a Handle, and it belongs to the stream that will free it.
    ARRAY  # Ours, with a stream of its own in `home`.
    EXCHANGED  # As FOREIGN, from another library with DLPack's C exchange API.
    POOLED  # CuPy's or torch's, which is reused in the order of that stream.
    TENSOR  # As POOLED, and `owner` is a torch tensor, whose storage can be swapped.


# Something that queued work uses. Whoever has the struct keeps both objects alive.
cdef struct Operand:
    PyObject* owner
    PyObject* home  # A stream's Handle, or null.
    uintptr_t address  # 0 if it is nothing that a device must be able to reach.
    uintptr_t stream  # The stream that it belongs to, or 0 if none is known.
    int device  # Or HOST.
    Origin origin
    int position  # In a launch, the position of its parameter.


# How work is ordered against the other streams that its operands belong to.
cdef enum Order:
    AFTER_ARRAYS  # The reference's calls, which leave it to the caller to order a Buffer.
    AFTER_ALL  # The caller named the stream.
    BOTH_WAYS  # cudakit chose it.
    BOTH_WAYS_WITH_DEFAULT  # cudakit chose another library's stream, in place of the default one.


# Makes the driver's call, with the stream's context current.
ctypedef int (*Work)(void* task, uintptr_t stream, bint is_captured) except -1


cdef class HasOperand:
    cdef const Operand* operand(self) noexcept


# What the stream 0 means.
cdef uintptr_t DEFAULT_STREAM

cdef int queue(
    Work work, void* task, uintptr_t stream, Handle context, Order order,
    const Operand* operands, Py_ssize_t count, tuple roles, code,
) except -1
cdef int follow_operand(const Operand* operand, uintptr_t stream) except -1
cdef object lasting_owner(const Operand* operand)


cdef inline Operand own_operand(Handle memory) noexcept:
    return Operand(<PyObject*>memory, NULL, memory.value, 0, memory.device, BUFFER, 0)


cdef inline Handle allocation_of(Handle memory):
    """The Handle that frees some memory, of which a slice is only a part."""
    while memory.destructor == NULL and memory.destroy is None and type(memory.parent) is Handle:
        memory = <Handle>memory.parent
    return memory

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t
from libcpp.vector cimport vector

from cudakit.core._arrays.dlpack cimport Tensor
from cudakit.core._native.resource cimport Handle, Resource
from cudakit.core._stream.queueing cimport HasOperand, Operand


# All that any route knows of an array. `shape` and `strides` are borrowed from the array: read them at once.
cdef struct Record:
    Operand operand
    uint32_t dtype  # A key of dtypes.py.
    bint is_readonly
    bint is_contiguous
    bint is_empty
    int ndim
    const int64_t* shape
    const int64_t* strides  # Null if it is C-contiguous and its source gave none.
    int64_t stride_unit  # The bytes that a stride of 1 spans.


@cython.final
cdef class Description(HasOperand):
    cdef Record record
    cdef vector[int64_t] numbers
    cdef readonly object owner
    cdef readonly Py_ssize_t itemsize
    cdef public object numpy_dtype
    cdef public int device_type
    cdef public int device_id
    cdef public object source
    cdef Handle home

    cdef void set_owner(self, owner) noexcept
    cdef Description copy(self, const Record* record, owner)
    cpdef Description lasting(self)


cdef class KnownArray(Resource):
    cdef Description _description


cdef class KnownView:
    cdef public Description _description


cdef Description description_of(const Record* record, owner)


cdef inline int64_t size_of(uint32_t dtype) noexcept:
    return ((dtype >> 8 & 0xFF) * (dtype >> 16) + 7) // 8


cdef inline void summarize_layout(Record* record, int64_t itemsize) noexcept:
    cdef int64_t expected = 1
    cdef int axis
    record.is_contiguous = True
    for axis in reversed(range(record.ndim)):
        if record.strides != NULL and record.shape[axis] != 1:
            record.is_contiguous &= stride_in_bytes(record, axis) == expected * itemsize
        expected *= record.shape[axis]
    record.is_empty = expected == 0
    record.is_contiguous |= record.is_empty


cdef inline int64_t stride_in_bytes(const Record* record, int axis) noexcept:
    # CuPy divides a negative stride in bytes as if it had no sign. Multiplying it back restores that.
    return <int64_t>(<uint64_t>record.strides[axis] * <uint64_t>record.stride_unit)


cdef inline void read_layout(const Tensor* tensor, Record* record) noexcept:
    record.operand.address = <uintptr_t>tensor.data + tensor.byte_offset
    record.dtype, record.stride_unit = tensor.dtype, size_of(tensor.dtype)
    record.ndim, record.shape, record.strides = tensor.ndim, tensor.shape, tensor.strides
    summarize_layout(record, record.stride_unit)

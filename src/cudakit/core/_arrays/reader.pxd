from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uintptr_t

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


cdef enum:
    INLINE_AXES = 6


cdef class View:
    cdef readonly uintptr_t ptr
    cdef readonly int device_id
    cdef readonly bint is_device_accessible
    cdef readonly bint readonly
    cdef readonly object exporting_obj
    cdef readonly Py_ssize_t _itemsize
    cdef readonly uint32_t _key
    cdef readonly int _device_type
    cdef readonly object _owner
    cdef public object _dtype
    cdef public object _capsule
    cdef Facts facts
    # Most views are never asked for their layout, so it stays in `numbers`, as extents and then strides, until then.
    cdef tuple layout
    cdef int ndim
    cdef bint has_strides
    cdef int64_t[2 * INLINE_AXES] numbers


cdef bint is_known_array(array) noexcept
cdef bint read_plain_tensor(PyObject* array, Facts* facts, const Facts* previous) noexcept
cdef object read_array(array, Facts* facts, const Facts* previous)

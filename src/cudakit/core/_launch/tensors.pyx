"""Checks an array against a `cudakit::tensor` parameter, and writes its address, shape and strides."""

from libc.string cimport memcpy

from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.description cimport stride_in_bytes

cdef enum:
    MOST_AXES = 64


cdef int fill_form(TensorForm* form, rule) except -1:
    layout = rule.layout
    form.ndim, form.index_size, form.element_size = layout.ndim, layout.index_size, layout.element_size
    form.lowest_index, form.highest_index = rule.index_range
    form.alignment_mask, form.needs_writable = layout.element_alignment - 1, rule.needs_writable
    form.report, form.report_offset = rule.report_address, rule.size - sizeof(void*)
    form.fitting_dtype = 0xFFFFFFFF
    return 0


cdef int write_tensor(TensorForm* form, rule, array, Record* record, char* out) except -1:
    cdef int64_t[MOST_AXES] shape, strides
    if record.dtype != form.fitting_dtype:
        rule.check_dtype(record.dtype)
        form.fitting_dtype = record.dtype
    if type(array) is libraries.cupy_type:
        read_cupy_layout(form, rule, array, shape, strides)
    elif record.ndim != form.ndim:
        raise rule.wrong_rank(record.ndim)
    else:
        read_layout(record, form.element_size, shape, strides)
    cdef int axis
    record.is_empty = False
    for axis in range(form.ndim):
        record.is_empty |= shape[axis] == 0
    if not record.is_empty:
        check_memory(form, rule, record, shape, strides)
    for axis in range(form.ndim):
        strides[axis] = in_elements(strides[axis], form.element_size)
    if form.index_size < 8:
        check_index_type(form, rule, shape, strides, record.is_empty)
    (<uintptr_t*>out)[0] = record.operand.address
    if form.index_size == 8:
        for axis in range(form.ndim):
            (<int64_t*>out)[1 + axis], (<int64_t*>out)[1 + form.ndim + axis] = shape[axis], strides[axis]
    else:
        for axis in range(form.ndim):  # Little-endian
            memcpy(out + sizeof(void*) + axis * form.index_size, &shape[axis], form.index_size)
            memcpy(out + sizeof(void*) + (form.ndim + axis) * form.index_size, &strides[axis], form.index_size)
    if form.report:
        (<uintptr_t*>(out + form.report_offset))[0] = form.report
    return 0


cdef inline void read_layout(const Record* record, int64_t element_size, int64_t* shape, int64_t* strides) noexcept:
    cdef int64_t dense = element_size
    cdef int axis
    for axis in reversed(range(record.ndim)):
        shape[axis] = record.shape[axis]
        strides[axis] = dense if record.strides == NULL else stride_in_bytes(record, axis)
        dense *= shape[axis]


cdef int read_cupy_layout(const TensorForm* form, rule, array, int64_t* shape, int64_t* strides) except -1:
    """The reader leaves it out for speed, and asking it for a description would take three times as long."""
    cdef tuple extents = array.shape, steps = array.strides
    if len(extents) != form.ndim:
        raise rule.wrong_rank(len(extents))
    cdef int axis
    for axis in range(form.ndim):
        shape[axis], strides[axis] = extents[axis], steps[axis]
    return 0


cdef extern from *:
    """
    #include "cudakit/core/_native/platform.h"

    // A division takes as long as all the rest, and nearly every element's size is a power of two.
    static inline int64_t in_elements(int64_t bytes, int64_t size) {
        return size & (size - 1) ? bytes / size : bytes >> platform::trailing_zeros(size);
    }
    """
    int64_t in_elements(int64_t, int64_t) noexcept


cdef inline int check_memory(
    const TensorForm* form, rule, const Record* record, const int64_t* shape, const int64_t* strides
) except -1:
    cdef int axis
    if record.is_readonly and form.needs_writable:
        raise rule.error("is read-only, but the tensor's elements are not const")
    if record.operand.address & form.alignment_mask:
        raise rule.error(f"is not aligned to the {form.alignment_mask + 1} bytes that its type needs")
    for axis in range(form.ndim):
        if shape[axis] == 1:
            continue
        if in_elements(strides[axis], form.element_size) * form.element_size != strides[axis]:
            raise rule.error(
                f"has a stride of {strides[axis]} bytes along axis {axis}, which is no whole number of elements"
            )
        if strides[axis] == 0 and form.needs_writable:
            raise rule.error(
                f"is broadcast along axis {axis}, so it cannot be written, but the tensor's elements are not const"
            )
    return 0


cdef int check_index_type(
    const TensorForm* form, rule, const int64_t* shape, const int64_t* strides, bint is_empty
) except -1:
    """Every size, the number of elements, and every offset that indexing adds up must fit."""
    # Doubles are exact far beyond any narrow type, and do not overflow.
    cdef double lowest = 0, highest = 0, count = 1, longest = 0, reach
    cdef int axis
    for axis in range(form.ndim):
        reach = 0 if is_empty else (shape[axis] - 1.0) * strides[axis]
        lowest, highest = lowest + min(reach, 0), highest + max(reach, 0)
        count, longest = count * shape[axis], max(longest, <double>shape[axis])
    highest = max(highest, count, longest)
    if lowest < form.lowest_index or highest > form.highest_index:
        raise rule.too_large(int(lowest if lowest < form.lowest_index else highest))
    return 0

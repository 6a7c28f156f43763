# Writes a `cudakit::tensor` parameter, as include/cudakit/tensor.h lays it out.

from libc.stdint cimport int64_t, uint32_t, uintptr_t

from cudakit.core._arrays.description cimport Record


cdef struct TensorForm:
    int ndim
    int index_size  # 0 if the parameter is no tensor.
    int64_t element_size
    int64_t lowest_index, highest_index
    uintptr_t alignment_mask
    uintptr_t report  # Where a checked kernel reports a wrong index, or 0.
    size_t report_offset
    uint32_t fitting_dtype
    bint needs_writable


cdef int fill_form(TensorForm* form, rule) except -1
cdef int write_tensor(TensorForm* form, rule, array, Record* record, char* out) except -1

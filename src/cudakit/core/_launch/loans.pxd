from libc.stdint cimport uintptr_t

from cudakit.core._launch.packer cimport Arguments
from cudakit.core._native.resource cimport Handle

cdef list lend_arrays(Arguments arguments)
cdef int end_loans(list loans, uintptr_t stream, Handle context) except -1

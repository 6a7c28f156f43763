cimport cython

from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport Handle


@cython.final
@cython.no_gc
cdef class Routes:
    cdef Handle kernel
    cdef dict kept  # By the ID of a stream.
    cdef size_t last_launch
    cdef long long credit

    cdef int launch(self, const cu.CUlaunchConfig* config, void** arguments, Handle context, bint is_captured) except -1
    cdef object kept_for(self, const cu.CUlaunchConfig* config, void** arguments, Handle context)
    cpdef forget(self)

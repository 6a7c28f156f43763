from cudakit.core._native.resource cimport Handle

cdef bint is_torchs_own(tensor) except -1
cdef int record_use(tensor, int device, stream_id, Handle done, bint is_followed) except -1

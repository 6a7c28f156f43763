from cudakit.core._launch.packer cimport Arguments, Plan

cpdef bint is_recording() except -1
cdef bint has_traced_tensor(Arguments arguments) except -1
cdef int note_writes(Plan plan, Arguments arguments) except -1
cdef void let_go_of_tensors(Arguments arguments, int device) noexcept

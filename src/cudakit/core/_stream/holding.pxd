from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle
from cudakit.core._stream.marks cimport Mark

# A key of `Handle.uses` that is no stream's ID. Memory of a per-thread stream, which other threads cannot name, has
# there the last use that was in that stream's order.
cdef enum:
    LAST_IN_ORDER = -1

cdef object id_of(uintptr_t stream)
cdef int note_use(Handle memory, stream_id, Mark done) except -1
cdef int note_allocation(Handle memory) except -1
cdef int hold(stream_id, Mark done, objects) except -1
cdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1
cpdef int release_finished() except -1

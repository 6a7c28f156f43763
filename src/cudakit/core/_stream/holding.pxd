from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle
from cudakit.core._stream.marks cimport Mark

# A special key of `Handle.uses`. Other threads cannot wait for a per-thread default stream, so memory that belongs to
# one keeps an event under this key instead: its last use in that stream's order.
cdef enum:
    LAST_IN_ORDER = -1

cdef object id_of(uintptr_t stream)
cdef int note_use(Handle memory, stream_id, Mark done) except -1
cdef int note_allocation(Handle memory) except -1
cdef int hold(stream_id, Mark done, objects) except -1
cdef int hold_until_done(uintptr_t stream, Handle context, objects) except -1
cpdef int release_finished() except -1

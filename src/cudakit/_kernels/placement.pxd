from libc.stdint cimport uintptr_t

from cudakit.core._arrays.reader cimport Reading
from cudakit.core._launch.packer cimport Arguments
from cudakit.core._native.resource cimport Handle
from cudakit.core._stream.queueing cimport Order

cdef Handle place(Arguments arguments, Handle given, Reading* reading, uintptr_t* stream, Order* order)
cdef int likely_device(Handle given, values) except -1

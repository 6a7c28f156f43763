from libc.stdint cimport uintptr_t

from cudakit.core._arrays.dlpack cimport ExchangeApi

# Each is None, or null, until `look_for_libraries` finds that the program has imported the library.
cdef type tensor_type, cupy_type
cdef ExchangeApi* torch_api

cdef int look_for_libraries() except -1
cdef uintptr_t torch_stream(int device) except 0
cdef uintptr_t cupy_stream(int device) except 0

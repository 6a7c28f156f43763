from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

# In all threads. While it is 0, a launch need not call `announce`.
cdef int watcher_count

cdef int announce(kernel, source, PyObject* const* values, Py_ssize_t count, uintptr_t stream, context) except -1

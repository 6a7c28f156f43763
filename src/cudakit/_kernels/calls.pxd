cimport cython
from cpython.object cimport PyObject


@cython.final
cdef class Call:
    cdef Py_ssize_t count
    cdef tuple keywords
    cdef tuple typed, ranked, literal
    cdef dict choices


cdef tuple choice_for(Call call, kernel, PyObject* const* values)

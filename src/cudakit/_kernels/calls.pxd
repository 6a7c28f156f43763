cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector


@cython.final
cdef class Call:
    cdef Py_ssize_t count
    cdef tuple keywords
    cdef vector[Py_ssize_t] typed, following, ranked, literal
    cdef dict choices
    # The last call's choice, a word for each value that decided it, and the objects whose addresses those are.
    cdef tuple recent
    cdef vector[uint64_t] recent_words
    cdef list recent_objects
    cdef bint skips_following


cdef tuple choice_for(Call call, kernel, PyObject* const* values)

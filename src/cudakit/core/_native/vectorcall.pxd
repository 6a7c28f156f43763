# Quicker ways from Python into Cython code than Cython gives it. Each saves 10 to 50 ns of a call.

from cpython.object cimport PyObject

# `count` values, and then one for each name in the tuple `keywords`, which may be null.
ctypedef object (*Vectorcall)(object callable, PyObject* const* values, size_t count, PyObject* keywords)

cdef extern from "Python.h":
    object PyObject_Vectorcall(object, PyObject* const*, size_t, PyObject*)
    Py_ssize_t PyVectorcall_NARGS(size_t)
    PyObject** PySequence_Fast_ITEMS(object)

cdef extern from "cudakit/core/_native/vectorcall.h":
    object with_fast_entry(object function, Vectorcall entry)
    void call_type_through(type kind, Vectorcall entry)
    void call_instances_through(type kind, object instance, Vectorcall* member)
    int own_inherited_methods(type kind) except -1

"""Remembers which instance of a template, and which order of arguments, each call of a kernel came to."""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM


@cython.final
cdef class Call:
    """The calls of one kernel that have the same number of positional arguments and the same keywords.

    Args:
        typed: The indices of the values whose dtypes decide the instance.
        ranked: Those whose numbers of axes do.
        literal: Those that are template arguments.
    """

    def __init__(self, tuple typed not None, tuple ranked not None, tuple literal not None):
        self.typed, self.ranked, self.literal, self.choices = typed, ranked, literal, {}


cdef tuple choice_for(Call call, kernel, PyObject* const* values):
    """Returns the instance, or None for the kernel itself, and the arguments' indices, or None if they are in place."""
    try:
        key = key_of(call, values)
        if (known := call.choices.get(key)) is not None:
            return <tuple>known
    except Exception:  # A value has no dtype or no hash. The kernel reads it in full each time, or refuses it.
        key = None
    given = [<object>values[index] for index in range(call.count + len(call.keywords))]
    instance, order = kernel._choose(given, call.keywords)
    choice = instance, (None if order == list(range(len(order))) else tuple(order)), len(order)
    if key is not None:
        call.choices[key] = choice
    return choice


cdef inline tuple key_of(Call call, PyObject* const* values):
    # Every library's arrays, and NumPy's scalars, have a `dtype` that is quicker to ask for than a description.
    cdef tuple key = PyTuple_New(len(call.typed) + len(call.ranked) + 2 * len(call.literal))
    cdef Py_ssize_t place = 0, index
    for index in call.typed:
        value = <object>values[index]
        is_plain = type(value) is float or type(value) is int or type(value) is bool or type(value) is complex
        place = put(key, place, None if is_plain or value is None else value.dtype)
    for index in call.ranked:
        place = put(key, place, (<object>values[index]).ndim)
    for index in call.literal:
        place = put(key, put(key, place, type(<object>values[index])), <object>values[index])
    return key


cdef inline Py_ssize_t put(tuple key, Py_ssize_t place, item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(key, place, item)
    return place + 1

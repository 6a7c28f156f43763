"""The per-call part of a tuned function. It remembers each decision under a key that is quick to make.

That key tells apart at least the calls that the words of `keys.py` do.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject_Call, PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.description cimport KnownArray, Record
from cudakit.core._arrays.reader cimport NOT_CHOSEN, Reading, read_array, reading_for
from cudakit.core._context.current cimport current_on
from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._native.resource cimport Handle

from types import FunctionType

from cudakit._tuning import keys

cdef extern from *:
    int __builtin_clzll(unsigned long long)

cdef Py_ssize_t MOST_KEYS = 4096
cdef int NUMBER = keys.NUMBER, OPAQUE = keys.OPAQUE, WHOLE = keys.WHOLE
cdef object function_type = FunctionType
cdef dict kinds = {}  # It also keeps each type's address from being reused.

cdef struct Progress:
    vector[int64_t]* words
    Reading reading
    bint has_device


@cython.final
cdef class Dispatcher:
    """Calls a tuner's function with the choices for the call's key, and asks the tuner where it knows none."""

    cdef object tuner, function, key_function, latest
    cdef tuple exact_places
    cdef frozenset exact_names, tuned
    cdef dict decisions
    cdef public list watched  # Variables, as a namespace, a name and a value, whose change voids the decisions.

    def __init__(self, tuner):
        signature = tuner.signature
        self.tuner, self.function, self.key_function = tuner, tuner.function, signature.key_function
        self.exact_names, self.tuned = frozenset(signature.exact), frozenset(signature.tuned)
        self.exact_places = tuple([name in self.exact_names for name in signature.positional])
        self.decisions, self.watched = {}, []

    def call(self, tuple args not None, dict kwargs not None):
        """It changes `kwargs`."""
        for space, name, value in self.watched:
            if (<dict>space).get(name) is not value:
                self.decisions, self.watched = {}, []
                self.tuner.forget()
                break
        try:
            key = self.key_of(args, kwargs)
            decision = self.decisions.get(key)
        except Exception:  # A traced array cannot be read. The tuner raises again if it is more than that.
            key = decision = None
        if decision is None:
            decision, result = self.tuner.first_call(args, kwargs)
            self.latest = None
            if key is not None and decision is not None:
                if len(self.decisions) >= MOST_KEYS:
                    self.decisions.clear()
                self.decisions[key] = decision
            return result
        if decision is not self.latest:
            self.tuner.show(decision)
            self.latest = decision
        kwargs.update(<dict?>decision.choices)
        return PyObject_Call(self.function, args, kwargs)

    cdef tuple key_of(self, tuple args, dict kwargs):
        cdef vector[int64_t] words
        cdef Progress progress = Progress(&words, reading_for(NOT_CHOSEN, None), False)
        cdef list objects = []
        cdef Py_ssize_t place
        cdef Handle context
        words.reserve(64)
        words.push_back(len(args))
        for place in range(len(args)):
            add(args[place], place < len(self.exact_places) and self.exact_places[place], &progress, objects)
        for name, value in kwargs.items():
            objects.append(name)
            add(value, name in self.exact_names, &progress, objects)
        if self.key_function is not None:
            others = {name: value for name, value in kwargs.items() if name not in self.tuned} if kwargs else kwargs
            add(self.key_function(*args, **others), True, &progress, objects)
        if not progress.has_device:
            context = current_on(-1)
            words.push_back(0 if context is None else context.device)
        objects.append(PyBytes_FromStringAndSize(<char*>words.data(), words.size() * sizeof(int64_t)))
        return tuple(objects)


cdef int add(value, bint is_exact, Progress* progress, list objects) except -1:
    cdef Record record
    cdef vector[int64_t] shape, strides
    kind = type(value)
    progress.words.push_back(<int64_t><void*>kind)
    if kind is int or kind is float:
        if is_exact:
            objects.append(value)
    elif isinstance(value, (KnownArray, Buffer)) or (
        libraries.tensor_type is not None and PyObject_TypeCheck(value, <PyTypeObject*>libraries.tensor_type)
    ):
        _owner = read_array(value, &record, &progress.reading)
        progress.words.push_back(record.dtype)
        add_layout(record.operand.device, record.ndim, record.shape, record.strides, is_exact, progress)
    elif kind is libraries.cupy_type:
        objects.append(value.dtype)
        shape = value.shape
        if not value._c_contiguous:
            strides = value.strides
        add_layout(value.data.device_id, shape.size(), shape.data(), strides.data(), is_exact, progress)
    elif kind is tuple or kind is list:
        progress.words.push_back(len(value))
        for part in value:
            add(part, is_exact, progress, objects)
    elif kind is function_type:
        objects.append(value.__code__)
    else:
        if (known := kinds.get(kind)) is None:
            libraries.look_for_libraries()
            known = kinds[kind] = keys.kind_of(value)
        if <int>known == WHOLE or (<int>known == NUMBER and is_exact):
            objects.append(value)
        elif <int>known != NUMBER and (<int>known != OPAQUE or is_exact):
            objects.append(keys.words_for(value, is_exact, keys.leaf_words))
    return 0


cdef inline void add_layout(
    int device, int ndim, const int64_t* shape, const int64_t* strides, bint is_exact, Progress* progress
) noexcept:
    cdef int axis, other
    cdef int64_t size, earlier_and_smaller
    progress.has_device |= device >= 0
    progress.words.push_back(<int64_t>device * 256 + ndim)
    for axis in range(ndim):
        size, earlier_and_smaller = shape[axis], 0
        for other in range(axis if strides != NULL and size > 1 else 0):
            earlier_and_smaller += shape[other] > 1 and abs(strides[other]) < abs(strides[axis])
        progress.words.push_back(size if is_exact or size < 2 else 65 - __builtin_clzll(size - 1))
        progress.words.push_back(earlier_and_smaller)

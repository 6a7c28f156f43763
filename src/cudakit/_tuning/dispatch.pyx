"""The per-call part of a tuned function. It remembers each decision under a key that is quick to make.

Calls that `keys.py` describes differently have different keys here, except for numbers that are bound to a function.
"""

cimport cython
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.description cimport KnownArray, Record
from cudakit.core._arrays.reader cimport NOT_CHOSEN, Reading, read_array, reading_for
from cudakit.core._context.current cimport current_on
from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._native.resource cimport Handle
from cudakit.core._native.vectorcall cimport PyObject_Vectorcall, PySequence_Fast_ITEMS

from types import FunctionType

from cudakit._tuning import keys

cdef extern from "cudakit/core/_native/platform.h" namespace "platform":
    int bit_length(unsigned long long)

cdef enum:
    MOST_KEYS = 4096
    MOST_CUPY_AXES = 64
    MOST_STACKED = 32

cdef int NUMBER = keys.NUMBER, OPAQUE = keys.OPAQUE, WHOLE = keys.WHOLE
cdef object function_type = FunctionType
cdef dict kinds = {}  # It also keeps each type's address from being reused.

cdef struct Progress:
    vector[int64_t]* words
    Reading reading
    bint has_device


@cython.final
@cython.internal
cdef class Entry:
    """A decision, with its key and the keywords of the call that it leads to."""

    cdef vector[int64_t] words
    cdef list objects
    cdef object decision
    cdef tuple keywords, values

    def __init__(self, decision, kwargs):
        self.decision, self.keywords, self.values = decision, (*kwargs, *decision.choices), (*decision.choices.values(),)


@cython.final
cdef class Dispatcher:
    """Calls a tuner's function with the choices for the call's key, and asks the tuner where it knows none."""

    cdef object tuner, function, key_function
    cdef Entry latest
    cdef vector[int64_t] spare  # Room for a call's words. A call takes it away, since another may start meanwhile.
    cdef tuple exact_places
    cdef frozenset exact_names, tuned
    cdef dict entries
    cdef public list watched  # Variables, as a namespace, a name and a value, whose change voids the entries.

    def __init__(self, tuner):
        signature = tuner.signature
        self.tuner, self.function, self.key_function = tuner, tuner.function, signature.key_function
        self.exact_names, self.tuned = frozenset(signature.exact), frozenset(signature.tuned)
        self.exact_places = tuple([name in self.exact_names for name in signature.positional])
        self.entries, self.watched = {}, []

    def call(self, tuple args not None, dict kwargs not None):
        cdef vector[int64_t] words
        cdef list objects = []
        cdef Entry entry = self.latest
        cdef bint is_latest
        for space, name, value in self.watched:
            if (<dict>space).get(name) is not value:
                self.entries, self.watched, entry = {}, [], None
                self.tuner.forget()
                break
        words.swap(self.spare)
        words.clear()
        try:
            self.read_key(args, kwargs, &words, objects)
            is_latest = entry is not None and entry.words == words and entry.objects == objects
            key = None if is_latest else (*objects, (<char*>words.data())[: words.size() * sizeof(int64_t)])
            entry = entry if is_latest else self.entries.get(key)
        except Exception:  # A traced array cannot be read. The tuner raises again if it is more than that.
            key = entry = None
        if entry is None:
            self.latest = None
            decision, result = self.tuner.first_call(args, kwargs)
            if key is not None and decision is not None:
                if len(self.entries) >= MOST_KEYS:
                    self.entries.clear()
                self.entries[key] = entry = Entry(decision, kwargs)
                entry.words, entry.objects = words, objects
            return result
        words.swap(self.spare)
        if entry is not self.latest:
            self.tuner.show(entry.decision)
            self.latest = entry
        return call_with(self.function, args, kwargs, entry)

    cdef int read_key(self, tuple args, dict kwargs, vector[int64_t]* words, list objects) except -1:
        cdef Progress progress = Progress(words, reading_for(NOT_CHOSEN, None), False)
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
        return 0


cdef inline object call_with(function, tuple args, dict kwargs, Entry entry):
    cdef (PyObject*)[MOST_STACKED] stack
    cdef Py_ssize_t place, count = len(args), chosen = len(entry.values)
    if kwargs or count + chosen > MOST_STACKED:
        values = (*args, *kwargs.values(), *entry.values)
        return PyObject_Vectorcall(function, PySequence_Fast_ITEMS(values), count, <PyObject*>entry.keywords)
    for place in range(count):
        stack[place] = PyTuple_GET_ITEM(args, place)
    for place in range(chosen):
        stack[count + place] = PyTuple_GET_ITEM(entry.values, place)
    return PyObject_Vectorcall(function, stack, count, <PyObject*>entry.keywords)


cdef int add(value, bint is_exact, Progress* progress, list objects) except -1:
    cdef Record record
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
        add_cupy_layout(value, is_exact, progress)
    elif kind is tuple or kind is list:
        progress.words.push_back(len(value))
        for part in value:
            add(part, is_exact, progress, objects)
    elif kind is function_type:
        is_plain = value.__closure__ is None and value.__defaults__ is None
        objects.append(value.__code__ if is_plain else keys.function_key(value))
    else:
        if (known := kinds.get(kind)) is None:
            libraries.look_for_libraries()
            known = kinds[kind] = keys.kind_of(value)
        if <int>known == WHOLE or (<int>known == NUMBER and is_exact):
            objects.append(value)
        elif <int>known != NUMBER and (<int>known != OPAQUE or is_exact):
            objects.append(keys.words_for(value, is_exact, keys.leaf_words))
    return 0


cdef inline int add_cupy_layout(array, bint is_exact, Progress* progress) except -1:
    """The reader would also ask for its stream, which takes longer than all this."""
    cdef int64_t[MOST_CUPY_AXES] shape, strides
    cdef tuple sizes = array.shape, steps = None if array._c_contiguous else array.strides
    cdef int axis, ndim = min(len(sizes), MOST_CUPY_AXES)
    for axis in range(ndim):
        shape[axis], strides[axis] = sizes[axis], 0 if steps is None else steps[axis]
    add_layout(-1 if progress.has_device else array.data.device_id, ndim, shape, strides, is_exact, progress)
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
        progress.words.push_back(size if is_exact or size < 2 else 1 + bit_length(size - 1))
        progress.words.push_back(earlier_and_smaller)

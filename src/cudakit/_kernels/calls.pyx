"""Remembers the instance of a template, and the order of the arguments, that each kind of call leads to."""

cimport cython
from cpython.object cimport PyObject_TypeCheck, PyTypeObject

from cudakit.core._arrays cimport libraries
from cudakit.core._arrays.description cimport KnownArray
from cudakit.core._arrays.dlpack cimport Tensor

cdef enum:  # DLPack's
    FLOAT_CODE = 2
    BFLOAT_CODE = 4


@cython.final
cdef class Call:
    """The calls of one kernel that have the same number of positional arguments and the same keywords.

    Args:
        typed: The indices of the values whose dtypes decide the instance.
        ranked: The indices of the values whose numbers of axes decide it.
        literal: The indices of the template arguments.
        following: The indices of the values whose dtypes must agree with an array in `typed`. They decide the
            instance only where that array is absent.
    """

    def __init__(self, tuple typed not None, tuple ranked not None, tuple literal not None, tuple following=()):
        self.typed, self.following, self.ranked, self.literal, self.choices = typed, following, ranked, literal, {}


cdef tuple choice_for(Call call, kernel, PyObject* const* values):
    """Returns the instance, or None for the kernel itself, and the arguments' indices, or None if they are in place."""
    cdef vector[uint64_t] words
    recent = call.recent
    try:
        if recent is not None and is_like_recent(call, values) and call.recent is recent:
            return recent
        key = key_of(call, values)
        choice = call.choices.get(key)
    except Exception:  # A value has no dtype or no hash. The kernel reads it in full each time, or refuses it.
        return ask(call, kernel, values)
    if choice is None:
        choice = call.choices[key] = ask(call, kernel, values)
    objects = [<object>values[index] for index in call.literal]
    try:
        read_words(call, values, words, objects)
    except Exception:  # The packer will say what is wrong with it.
        return choice
    _old = call.recent_objects  # Dropping it can run Python code, so that comes last.
    call.recent_words.swap(words)
    call.recent, call.recent_objects = choice, objects
    # For a floating-point type the packer takes no other dtype, so those arrays need not be read twice.
    call.skips_following = True
    for place in range(call.typed.size()):
        call.skips_following &= is_floating(call.recent_words[place])
    return choice


cdef tuple ask(Call call, kernel, PyObject* const* values):
    given = [<object>values[index] for index in range(call.count + len(call.keywords))]
    instance, order = kernel._choose(given, call.keywords)
    return instance, (None if order == list(range(len(order))) else tuple(order)), len(order)


cdef tuple key_of(Call call, PyObject* const* values):
    typed = [<object>values[index] for index in call.typed] + [<object>values[index] for index in call.following]
    key = [None if is_plain(value) else value.dtype for value in typed]
    key += [(<object>values[index]).ndim for index in call.ranked]
    key += [(type(<object>values[index]), <object>values[index]) for index in call.literal]
    return tuple(key)


cdef inline bint is_like_recent(Call call, PyObject* const* values) except -1:
    cdef size_t place = 0
    cdef Py_ssize_t index
    for index in call.typed:
        if type_word(<object>values[index], None) != call.recent_words[place]:
            return False
        place += 1
    for index in call.ranked:
        if <uint64_t>(<object>values[index]).ndim != call.recent_words[place]:
            return False
        place += 1
    for index in call.literal:
        if <uint64_t>values[index] != call.recent_words[place]:
            return False
        place += 1
    if not call.skips_following:
        for index in call.following:
            if type_word(<object>values[index], None) != call.recent_words[place]:
                return False
            place += 1
    return True


cdef int read_words(Call call, PyObject* const* values, vector[uint64_t]& words, list objects) except -1:
    cdef Py_ssize_t index
    for index in call.typed:
        words.push_back(type_word(<object>values[index], objects))
    for index in call.ranked:
        words.push_back((<object>values[index]).ndim)
    for index in call.literal:
        words.push_back(<uint64_t>values[index])
    for index in call.following:
        words.push_back(type_word(<object>values[index], objects))
    return 0


cdef inline uint64_t type_word(value, list objects) except? 2:
    """0 for a value with no dtype, an odd number for a key of dtypes.py, or else the address of a dtype object."""
    cdef Tensor tensor
    if is_plain(value):
        return 0
    if libraries.torch_api != NULL and PyObject_TypeCheck(value, <PyTypeObject*>libraries.tensor_type):
        if libraries.torch_api.view != NULL:  # Asking a tensor for its dtype takes three times as long.
            libraries.torch_api.view(<void*>value, &tensor)
            return <uint64_t>tensor.dtype << 1 | 1
    elif isinstance(value, KnownArray):
        return <uint64_t>(<KnownArray>value)._description.record.dtype << 1 | 1
    dtype = value.dtype
    if objects is not None:
        objects.append(dtype)
    return <uint64_t><PyObject*>dtype


cdef inline bint is_floating(uint64_t word) noexcept:
    return word & 1 and (word >> 1 & 0xFF) in (FLOAT_CODE, BFLOAT_CODE)


cdef inline bint is_plain(value) noexcept:
    return type(value) is float or type(value) is int or type(value) is bool or type(value) is complex or value is None

"""Reads an array for a launch: torch's, CuPy's and ours directly, and any other through `describe`."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int64_t

from cudakit.core._memory.dlpack cimport CUDA_DEVICE, HOST, ExchangeApi, Tensor, ordinal_of
from cudakit.core._native.driver cimport LEGACY_STREAM
from cudakit.core._native.resource cimport use

import sys

cdef uint32_t COMPLEX_CODE = 5
cdef const char* EXCHANGE_API = "dlpack_exchange_api"

# The last type that had each fast path. They are held, so that their addresses cannot be reused.
cdef object exchange_type = None, cupy_type = None
cdef ExchangeApi* exchange_api = NULL
cdef object cupy_current_stream = None
cdef dict cupy_dtypes = {}


cdef class KnownArray(Resource):
    """An array whose facts never change, so that a launch need not ask for them."""

    def _declare(self, description):
        summarize(description, &self._facts)


cdef bint is_known_array(array) noexcept:
    """Whether it is of a type that has a fast path."""
    return type(array) is exchange_type or type(array) is cupy_type or isinstance(array, KnownArray)


cdef object read_array(array, Facts* facts, const Facts* previous, previous_array):
    """Fills `facts` and returns what keeps the address valid, or returns None if it is no array.

    `previous` are the facts of `previous_array`, an earlier argument of the same launch or None: arrays of one
    library on one device share their stream.
    """
    if type(array) is not exchange_type and type(array) is not cupy_type:
        if isinstance(array, KnownArray):
            facts[0] = (<KnownArray>array)._facts
            return use(array)
        if not find_fast_path(type(array)):
            from cudakit.core._memory.description import describe

            description = describe(array)
            if description is not None:
                summarize(description, facts)
            return description
    if type(previous_array) is not type(array):
        previous = NULL
    if type(array) is exchange_type:
        read_exchanged(array, facts, previous)
    else:
        read_cupy(array, facts, previous)
    return array


cdef bint find_fast_path(kind) except -1:
    global exchange_type, exchange_api, cupy_type, cupy_current_stream
    cdef ExchangeApi* api
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if PyCapsule_IsValid(capsule, EXCHANGE_API):
        api = <ExchangeApi*>PyCapsule_GetPointer(capsule, EXCHANGE_API)
        if api.major == 1 and api.view != NULL:
            exchange_api = api
            exchange_type = kind
            return True
    cupy = sys.modules.get("cupy")
    if cupy is not None and kind is getattr(cupy, "ndarray", None):
        cupy_current_stream = cupy.cuda.get_current_stream
        cupy_type = kind
        return True
    return False


cdef int read_exchanged(array, Facts* facts, const Facts* previous) except -1:
    cdef ExchangeApi* api = exchange_api
    cdef Tensor tensor
    cdef void* stream = NULL
    cdef int64_t expected = 1
    cdef int axis
    api.view(<void*>array, &tensor)
    facts.address = <uintptr_t>tensor.data + tensor.byte_offset
    facts.dtype = tensor.dtype
    facts.device = ordinal_of(&tensor)
    facts.is_readonly = False
    facts.is_contiguous = True
    for axis in reversed(range(tensor.ndim)):
        if tensor.strides != NULL and tensor.shape[axis] != 1 and tensor.strides[axis] != expected:
            facts.is_contiguous = False
        expected *= tensor.shape[axis]
    facts.is_empty = expected == 0
    if facts.device == HOST:
        facts.stream = 0
    elif previous != NULL and previous.device == facts.device:
        facts.stream = previous.stream
    else:
        api.current_stream(CUDA_DEVICE, facts.device, &stream)
        facts.stream = <uintptr_t>stream or LEGACY_STREAM
    # Torch conjugates by setting a flag that the exchange drops.
    if tensor.dtype & 0xFF == COMPLEX_CODE and hasattr(array, "is_conj") and array.is_conj():
        raise BufferError("its memory is not conjugated yet: pass tensor.resolve_conj()")
    return 0


cdef int read_cupy(array, Facts* facts, const Facts* previous) except -1:
    memory, dtype = array.data, array.dtype
    key = cupy_dtypes.get(dtype)
    if key is None:
        from cudakit.core._memory.dtypes import key_of

        key = cupy_dtypes[dtype] = key_of(dtype)
    facts.dtype = key
    facts.address = memory.ptr
    facts.device = memory.device_id
    facts.is_readonly = False
    facts.is_contiguous = array.flags.c_contiguous
    facts.is_empty = facts.address == 0
    if facts.is_empty:
        facts.stream = 0
    elif previous != NULL and previous.device == facts.device and previous.stream:
        facts.stream = previous.stream
    else:
        facts.stream = cupy_current_stream(facts.device).ptr or LEGACY_STREAM
    return 0


cdef int summarize(description, Facts* facts) except -1:
    facts.address = description.address
    facts.stream = description.stream
    facts.dtype = description.dtype
    facts.device = description.device
    facts.is_contiguous = description.is_contiguous
    facts.is_readonly = description.is_readonly
    facts.is_empty = description.size == 0
    return 0

"""Reads an array for a launch or a view: torch's, CuPy's and ours directly, and any other through `describe`."""

from cpython.exc cimport PyErr_Clear
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int32_t, int64_t, uint64_t

from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._arrays.dlpack cimport (
    CPU_DEVICE, CUDA_DEVICE, HOST, MANAGED_DEVICE, ExchangeApi, Tensor, ordinal_of, tensor_in
)
from cudakit.core._native.driver_api cimport LEGACY_STREAM
from cudakit.core._native.resource cimport use

import sys

from cudakit.core._arrays import dlpack

# Two functions of the exchange API, as they are called when an error is to be cleared.
ctypedef int (*QuietView)(void* array, Tensor* tensor) noexcept
ctypedef int (*QuietStream)(int32_t device_type, int32_t device_id, void** stream) noexcept

cdef tuple DLPACK_VERSION = dlpack.VERSION
cdef uint32_t COMPLEX_CODE = 5
cdef Py_ssize_t NO_ORDERING = -1
cdef const char* EXCHANGE_API = "dlpack_exchange_api"

# The last type that had each fast path. They are held, so that their addresses cannot be reused.
cdef object exchange_type = None, cupy_type = None
# The last that had none: a failing getattr costs more than a whole view.
cdef object ordinary_type = None
cdef ExchangeApi* exchange_api = NULL
cdef object cupy_current_stream = None
cdef dict cupy_dtypes = {}


cdef class KnownArray(Resource):
    """An array whose facts never change, so that a launch need not ask for them."""

    def _declare(self, description):
        summarize(description, &self._facts)


cdef bint is_known_array(array) noexcept:
    """Whether it is of a type that has a fast path."""
    return type(array) is exchange_type or type(array) is cupy_type or isinstance(array, (KnownArray, View))


cdef bint read_plain_tensor(PyObject* array, Facts* facts, const Facts* previous) noexcept:
    """As `read_array`, for what most launches get: a real tensor on a device, through the exchange API.

    Returns False for all else, errors included.
    """
    cdef Tensor tensor
    cdef void* stream = NULL
    if <PyObject*>array.ob_type != <PyObject*>exchange_type:
        return False
    if (<QuietView>exchange_api.view)(array, &tensor):
        PyErr_Clear()
        return False
    if tensor.device_type != CUDA_DEVICE or tensor.dtype & 0xFF == COMPLEX_CODE:
        return False
    read_layout(&tensor, facts)
    facts.device, facts.is_readonly = tensor.device_id, False
    if previous != NULL and previous.device == facts.device:
        facts.stream = previous.stream
        return True
    if (<QuietStream>exchange_api.current_stream)(CUDA_DEVICE, facts.device, &stream):
        PyErr_Clear()
        return False
    facts.stream = <uintptr_t>stream or LEGACY_STREAM
    return True


cdef object read_array(array, Facts* facts, const Facts* previous):
    """Fills `facts` and returns what keeps the address valid, or returns None if it is no array.

    `previous` are null, or the facts of an array of the same type in the same launch: arrays of one library on one
    device share their stream.
    """
    cdef Tensor tensor
    if type(array) is not exchange_type and type(array) is not cupy_type:
        if isinstance(array, KnownArray):
            facts[0] = (<KnownArray>array)._facts
            return use(array)
        if isinstance(array, View):
            facts[0] = (<View>array).facts
            facts.stream = producer_stream(array)
            return (<View>array)._owner
        if not find_fast_path(type(array)):
            from cudakit.core._arrays.description import describe

            description = describe(array)
            if description is not None:
                summarize(description, facts)
            return description
    if type(array) is exchange_type:
        read_exchanged(array, &tensor, facts)
        facts.stream = exchanged_stream(facts.device, previous)
    else:
        read_cupy(array, facts, previous)
    return array


cdef bint find_fast_path(kind) except -1:
    global exchange_type, exchange_api, cupy_type, cupy_current_stream, ordinary_type
    cdef ExchangeApi* api
    if kind is cupy_type or kind is ordinary_type:
        return kind is cupy_type
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if PyCapsule_IsValid(capsule, EXCHANGE_API):
        api = <ExchangeApi*>PyCapsule_GetPointer(capsule, EXCHANGE_API)
        if api.major == 1 and api.view != NULL and not issubclass(kind, View):
            exchange_api = api
            exchange_type = kind
            return True
    cupy = sys.modules.get("cupy")
    if cupy is not None and kind is getattr(cupy, "ndarray", None) and hasattr(kind, "_c_contiguous"):
        cupy_current_stream = cupy.cuda.get_current_stream
        cupy_type = kind
        return True
    ordinary_type = kind
    return False


cdef int read_exchanged(array, Tensor* tensor, Facts* facts) except -1:
    exchange_api.view(<void*>array, tensor)
    # Torch conjugates by setting a flag that the exchange drops.
    if tensor.dtype & 0xFF == COMPLEX_CODE and hasattr(array, "is_conj") and array.is_conj():
        raise BufferError("its memory is not conjugated yet: pass tensor.resolve_conj()")
    return read_tensor(tensor, facts, False)


cdef inline int read_tensor(const Tensor* tensor, Facts* facts, bint is_readonly) except -1:
    facts.device, facts.is_readonly = ordinal_of(tensor), is_readonly
    read_layout(tensor, facts)
    return 0


cdef inline void read_layout(const Tensor* tensor, Facts* facts) noexcept:
    cdef int64_t expected = 1
    cdef int axis
    facts.address = <uintptr_t>tensor.data + tensor.byte_offset
    facts.dtype = tensor.dtype
    facts.is_contiguous = True
    for axis in reversed(range(tensor.ndim)):
        if tensor.strides != NULL and tensor.shape[axis] != 1 and tensor.strides[axis] != expected:
            facts.is_contiguous = False
        expected *= tensor.shape[axis]
    facts.is_empty = expected == 0


cdef uintptr_t exchanged_stream(int device, const Facts* previous) except? 0:
    cdef void* stream = NULL
    if device == HOST:
        return 0
    if previous != NULL and previous.device == device:
        return previous.stream
    exchange_api.current_stream(CUDA_DEVICE, device, &stream)
    return <uintptr_t>stream or LEGACY_STREAM


cdef int read_cupy(array, Facts* facts, const Facts* previous) except -1:
    memory, dtype = array.data, array.dtype
    key = cupy_dtypes.get(dtype)
    if key is None:
        from cudakit.core._arrays.dtypes import key_of

        key = cupy_dtypes[dtype] = key_of(dtype)
    facts.dtype = key
    facts.address = memory.ptr
    facts.device = memory.device_id
    facts.is_readonly = False
    facts.is_contiguous = array._c_contiguous  # Making `flags` takes as long as all the rest.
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


cdef class View:
    """The fields of a StridedMemoryView, and its constructors that read DLPack."""

    @classmethod
    def from_dlpack(cls, obj, stream_ptr=None):
        """Views an array through DLPack's C exchange API, or else its `__dlpack__`.

        For an array on a device, `stream_ptr` is the stream that will use it, or -1 to wait for nothing.
        """
        return view_dlpack(cls, obj, stream_ptr)

    @classmethod
    def from_any_interface(cls, obj, stream_ptr=None):
        """Views an array through DLPack, `__cuda_array_interface__`, `__array_interface__` or the buffer protocol.

        The first that can describe it is used. `stream_ptr` is as in `from_dlpack`. BufferError if none can.
        """
        if type(obj) is exchange_type:
            return view_dlpack(cls, obj, stream_ptr)
        refusal = None
        if hasattr(obj, "__dlpack__"):
            try:
                return view_dlpack(cls, obj, stream_ptr)
            except BufferError as error:  # DLPack has no records, for one.
                refusal = error
        return cls._from_other_interface(obj, stream_ptr, refusal)

    @classmethod
    def _of_capsule(cls, capsule, exporter):
        return view_capsule(cls, capsule, exporter)

    @classmethod
    def _of(cls, description, int device_type, int device_id, exporter, tuple strides):
        cdef View view = View.__new__(cls)
        summarize(description, &view.facts)
        view.ptr, view.readonly = description.address, description.is_readonly
        view._key, view._itemsize, view._dtype = description.dtype, description.itemsize, description.numpy_dtype
        view.layout, view.exporting_obj, view._owner = (description.shape, strides), exporter, description.owner
        view._device_type, view.device_id = device_type, device_id
        view.is_device_accessible = device_type != CPU_DEVICE
        return view

    def _become(self, View other not None):
        self.facts, self.ptr, self.readonly = other.facts, other.ptr, other.readonly
        self._key, self._itemsize, self._dtype = other._key, other._itemsize, other._dtype
        self.layout, self.exporting_obj, self._owner = layout_of(other), other.exporting_obj, other._owner
        self._device_type, self.device_id = other._device_type, other.device_id
        self.is_device_accessible = other.is_device_accessible

    @property
    def shape(self):
        """Its extent along each axis."""
        return layout_of(self)[0]

    @property
    def strides(self):
        """In elements, or None if it is C-contiguous and its source gave none."""
        return layout_of(self)[1]

    @property
    def _producer_stream(self):
        return producer_stream(self)


cdef uintptr_t producer_stream(View view) except? 0:
    """The stream on which a view's array may be being written, or 0.

    The array is asked again, because the stream that the view was made for may have been destroyed since.
    """
    cdef Facts facts
    array = view.exporting_obj
    if view.facts.device == HOST or isinstance(array, Buffer):
        return 0
    if isinstance(array, Resource) and (<Resource>array)._handle is None:
        return 0
    return 0 if array is None or read_array(array, &facts, NULL) is None else facts.stream


cpdef Py_ssize_t consumer_stream(stream_ptr) except? -2:
    """Reads the `stream_ptr` of a view of device memory, as the protocols write it."""
    if stream_ptr is None:
        raise BufferError("the array is on a device: give the stream that will use it, or -1 to wait for nothing")
    if type(stream_ptr) is not int:
        stream_ptr = stream_ptr.__cuda_stream__()[1] if hasattr(stream_ptr, "__cuda_stream__") else int(stream_ptr)
    cdef Py_ssize_t stream = stream_ptr
    if stream < NO_ORDERING:
        raise ValueError(f"{stream} is not a stream")
    return stream or LEGACY_STREAM


cdef View view_dlpack(type kind, array, stream_ptr):
    if type(array) is not exchange_type and not (find_fast_path(type(array)) and type(array) is exchange_type):
        is_ordered = array.__dlpack_device__()[0] in (CUDA_DEVICE, MANAGED_DEVICE)
        return view_capsule(kind, capsule_from(array, consumer_stream(stream_ptr) if is_ordered else None), array)
    cdef View view = kind.__new__(kind)
    cdef Tensor tensor
    cdef Py_ssize_t consumer
    cdef uintptr_t producer
    read_exchanged(array, &tensor, &view.facts)
    fill_view(view, &tensor, array, array)
    if view.facts.device != HOST:
        consumer = consumer_stream(stream_ptr)
        if consumer != NO_ORDERING:
            producer = exchanged_stream(view.facts.device, NULL)
            if producer != <uintptr_t>consumer:
                from cudakit.core._arrays.description import order_streams

                order_streams(consumer, producer, view.facts.device)
    return view


cpdef object capsule_from(array, stream):
    try:
        return array.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__(stream=stream)


cdef View view_capsule(type kind, capsule, exporter):
    cdef View view = kind.__new__(kind)
    cdef bint is_readonly = False
    cdef Tensor* tensor = tensor_in(capsule, &is_readonly)
    read_tensor(tensor, &view.facts, is_readonly)
    fill_view(view, tensor, exporter, capsule)
    return view


cdef int fill_view(View view, const Tensor* tensor, exporter, owner) except -1:
    view.ptr, view.readonly, view._key = view.facts.address, view.facts.is_readonly, tensor.dtype
    view._itemsize = ((tensor.dtype >> 8 & 0xFF) * (tensor.dtype >> 16) + 7) // 8
    view._device_type, view.is_device_accessible = tensor.device_type, tensor.device_type != CPU_DEVICE
    view.device_id = tensor.device_id if view.is_device_accessible else HOST
    view.exporting_obj, view._owner = exporter, owner
    view.ndim, view.has_strides = tensor.ndim, tensor.strides != NULL and tensor.ndim > 0
    if tensor.ndim > INLINE_AXES:
        view.layout = make_layout(view, tensor.shape, tensor.strides)
        return 0
    cdef int axis
    for axis in range(tensor.ndim):
        view.numbers[axis] = tensor.shape[axis]
        view.numbers[INLINE_AXES + axis] = tensor.strides[axis] if view.has_strides else 0
    return 0


cdef tuple layout_of(View view):
    if view.layout is None:
        view.layout = make_layout(view, view.numbers, view.numbers + INLINE_AXES)
    return view.layout


cdef tuple make_layout(View view, const int64_t* shape, const int64_t* strides):
    cdef int64_t itemsize = max(view._itemsize, 1)
    return as_tuple(shape, view.ndim, 1), as_tuple(strides, view.ndim, itemsize) if view.has_strides else None


cdef tuple as_tuple(const int64_t* numbers, int count, int64_t unit):
    cdef tuple made = PyTuple_New(count)
    cdef object number
    for position in range(count):
        # CuPy divides a negative stride in bytes as if it had no sign. Multiplying it back restores that.
        number = <int64_t>(<uint64_t>numbers[position] * <uint64_t>unit) // unit
        Py_INCREF(number)
        PyTuple_SET_ITEM(made, position, number)
    return made

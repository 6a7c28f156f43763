"""The one function that reads an array of any library, for every route.

It takes the protocol that can order a stream: DLPack's C exchange API; a CUDA array interface of version 3; DLPack,
which is given our stream; and only then an older interface. Our arrays and CuPy's are read directly.
"""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport int64_t, uint32_t

from cudakit.core._arrays.description cimport KnownArray, KnownView, description_of, read_layout
from cudakit.core._arrays.dlpack cimport (
    CUDA_DEVICE, MANAGED_DEVICE, ExchangeApi, Tensor, exchange_api_of, exchanged_capsule, ordinal_of, tensor_in
)
from cudakit.core._context.current cimport context_for_stream, context_on
from cudakit.core._memory.buffer cimport Buffer
from cudakit.core._native.driver_api cimport HOST, LEGACY_STREAM
from cudakit.core._native.resource cimport enter, is_capturing, leave, use
from cudakit.core._stream.queueing cimport (
    DEFAULT_STREAM, EXCHANGED, FOREIGN, POOLED, TENSOR, Operand, follow_operand, own_operand
)

from cudakit.core._arrays import dlpack, dtypes, interfaces

cdef tuple DLPACK_VERSION = dlpack.VERSION
cdef uint32_t COMPLEX_CODE = 5, INT8 = dtypes.KEYS["int8"]
# A tensor with no memory has its storage offset for an address. No storage is this large, so higher ones are real.
cdef uintptr_t HIGHEST_OFFSET = 1ULL << 38

cdef dict cupy_dtypes = {}
# The last type that had no C exchange API: a failing getattr costs more than a whole view.
cdef object ordinary_type = None


cdef object read_array(array, Record* record, Reading* reading):
    """Fills `record`, and returns what keeps its address valid, which the caller must put in its operand.

    Returns None for what is no array. Raises BufferError, or what the array's library raises, if it is refused.
    """
    if is_tensor(array):
        return read_tensor(array, record, reading)
    if type(array) is libraries.cupy_type and not reading.wants_layout:
        return read_cupy(array, record, reading)
    if isinstance(array, KnownArray):
        record[0] = (<KnownArray>array)._description.record
        return use(array)
    if isinstance(array, Buffer):
        return read_buffer(array, record)
    if isinstance(array, KnownView):
        return read_again((<KnownView>array)._description, record, reading)
    if type(array) is Description:
        return read_again(array, record, reading)
    libraries.look_for_libraries()
    if is_tensor(array):
        return read_tensor(array, record, reading)
    cdef Description description = describe_by_protocol(array, reading)
    if description is not None:
        record[0] = description.record
    return description


cdef bint is_known_array(array) noexcept:
    """Whether it is of a type that is always an array."""
    return is_tensor(array) or type(array) is libraries.cupy_type or isinstance(array, (KnownArray, KnownView))


cdef Description description_for(array, Reading* reading):
    """As `read_array`, for a record that is to be kept."""
    cdef Record record
    cdef Description known = None
    reading.wants_layout = reading.is_thorough = True
    owner = read_array(array, &record, reading)
    if owner is None or type(owner) is Description:
        return owner
    if isinstance(array, KnownArray):
        known = (<KnownArray>array)._description
    elif isinstance(array, KnownView):
        known = (<KnownView>array)._description
    elif type(array) is Description:
        known = array
    if known is not None:
        return known.copy(&record, owner)
    known = description_of(&record, owner)
    if record.operand.origin == TENSOR and record.operand.device != HOST:
        known.source, known.device_type, known.device_id = array, CUDA_DEVICE, record.operand.device
    return known


def describe(array, Handle stream=None):
    """Describes an array that work on `stream` is about to use, or with None a graph. None if it is no array."""
    context = None if stream is None else context_for_stream(stream)
    cdef Reading reading = reading_for(NO_ORDERING if stream is None else stream.value or DEFAULT_STREAM, context)
    cdef Description description = description_for(array, &reading)
    return description.lasting() if stream is None and description is not None else description


def describe_for_consumer(array, Py_ssize_t stream):
    """Describes an array of ours, and orders another library's stream after it, unless that is -1."""
    cdef Reading reading = reading_for(stream, None)
    cdef Description description = description_for(array, &reading)
    if stream != NO_ORDERING:
        follow_operand(&description.record.operand, stream)
    return description


cpdef Description describe_capsule(capsule):
    cdef bint is_readonly = False
    cdef Tensor* tensor = tensor_in(capsule, &is_readonly)
    return describe_tensor(tensor, is_readonly, capsule)


cdef Description describe_tensor(const Tensor* tensor, bint is_readonly, owner):
    cdef Record record
    record.is_readonly = is_readonly
    record.operand = Operand(NULL, NULL, 0, 0, ordinal_of(tensor.device_type, tensor.device_id), FOREIGN, 0)
    read_layout(tensor, &record)
    cdef Description description = description_of(&record, owner)
    description.device_type, description.device_id = tensor.device_type, tensor.device_id
    return description


cdef inline bint is_tensor(array) noexcept:
    return libraries.tensor_type is not None and PyObject_TypeCheck(array, <PyTypeObject*>libraries.tensor_type)


cdef inline object read_tensor(array, Record* record, Reading* reading):
    cdef Tensor tensor
    if libraries.torch_api == NULL or libraries.torch_api.view == NULL:
        return read_old_tensor(array, record, reading)
    libraries.torch_api.view(<void*>array, &tensor)
    cdef Operand* operand = &record.operand
    operand.home = NULL
    operand.origin, operand.device = TENSOR, ordinal_of(tensor.device_type, tensor.device_id)
    operand.stream = 0 if operand.device == HOST else current_stream(reading, operand.device, True)
    record.is_readonly = False
    read_layout(&tensor, record)
    # `is_neg()` is slower than the rest of this function, so a launch calls it only where it can be true. Torch's
    # operations negate lazily only the imaginary part of a conjugate, and that starts at an odd element.
    cdef bint may_be_negated = reading.is_thorough or operand.address & record.stride_unit
    if may_be_negated or operand.address < HIGHEST_OFFSET or record.dtype & 0xFF == COMPLEX_CODE:
        check_tensor(array, record, may_be_negated)
    return array


cdef int check_tensor(array, const Record* record, bint may_be_negated) except -1:
    """Refuses a tensor whose memory is not its value. DLPack drops what says so."""
    cdef uintptr_t address = record.operand.address
    if address < HIGHEST_OFFSET and not record.is_empty and address == array.storage_offset() * record.stride_unit:
        raise BufferError(
            f"this {type(array).__name__} has no memory behind it: it is fake, its storage has been freed, "
            "or it wraps other tensors, as a DTensor wraps its .to_local()"
        )
    if record.dtype & 0xFF == COMPLEX_CODE and array.is_conj():
        raise BufferError("its memory is not conjugated yet: pass tensor.resolve_conj()")
    if may_be_negated and array.is_neg():
        raise BufferError("its memory is not negated yet: pass tensor.resolve_neg()")
    return 0


cdef Description read_old_tensor(array, Record* record, Reading* reading):
    """Before torch 2.10. Its `__dlpack__` takes only a tensor of the current device that does not require grad."""
    import torch.utils.dlpack

    cdef Description description = describe_capsule(torch.utils.dlpack.to_dlpack(array.detach()))
    cdef Operand* operand = &description.record.operand
    check_tensor(array, &description.record, True)
    if operand.device != HOST:
        operand.origin, operand.stream = POOLED, current_stream(reading, operand.device, True)
    description.source, record[0] = array, description.record
    return description


cdef inline object read_cupy(array, Record* record, Reading* reading):
    memory, dtype = array.data, array.dtype
    key = cupy_dtypes.get(dtype)
    if key is None:
        key = cupy_dtypes[dtype] = dtypes.key_of(dtype)
    record.operand = Operand(NULL, NULL, memory.ptr, 0, memory.device_id, POOLED, 0)
    record.dtype, record.is_readonly, record.is_empty = key, False, record.operand.address == 0
    record.is_contiguous = array._c_contiguous  # Making `flags` takes as long as all the rest.
    record.ndim = 0
    record.shape = NULL
    record.strides = NULL
    if record.operand.device >= 0:
        record.operand.stream = current_stream(reading, record.operand.device, False)
    return memory


cdef Description describe_cupy(array, Reading* reading):
    cdef Record record
    memory = read_cupy(array, &record, reading)
    dtype = array.dtype
    cdef Description description = description_of(&record, memory)
    description.source = array
    return description.laid_out(array.shape, array.strides, record.dtype, dtype.itemsize, dtype)


cdef inline Handle read_buffer(Buffer buffer, Record* record):
    cdef Handle memory = use(buffer)
    record.operand, record.dtype, record.is_readonly = own_operand(memory), INT8, False
    record.ndim, record.shape, record.stride_unit = 1, <const int64_t*>&buffer._size, 1
    record.strides = NULL
    record.is_contiguous, record.is_empty = True, buffer._size == 0
    return memory


cdef object read_again(Description known, Record* record, Reading* reading):
    """The array behind a view is asked for its stream at each use: the one that the view was made for may be gone."""
    cdef Record now
    record[0] = known.record
    if known.source is not None and known.record.operand.address:
        reading.is_dlpack_only = False
        if (owner := read_array(known.source, &now, reading)) is not None:
            record.operand.stream = now.operand.stream
            if now.operand.origin >= POOLED:
                record.operand.origin = POOLED
    return known.owner


cdef Description describe_by_protocol(array, Reading* reading):
    global ordinary_type
    cdef Description description
    if type(array) is libraries.cupy_type and not reading.is_dlpack_only:
        return describe_cupy(array, reading)
    cdef ExchangeApi* api = NULL
    if type(array) is not ordinary_type:
        api = exchange_api_of(type(array))
    interface = getattr(array, "__cuda_array_interface__", None)
    has_dlpack = hasattr(array, "__dlpack__")
    if api != NULL:
        description = describe_exchanged(api, array)
    else:
        ordinary_type = type(array)
        if interface is not None and interface.get("version", 0) >= 3 and not reading.is_dlpack_only:
            description = interfaces.describe_interface(array, interface, is_on_host=False)
            if has_dlpack:
                description = with_what_dlpack_adds(description, array)
        elif has_dlpack or reading.is_dlpack_only:
            try:
                description = describe_dlpack(array, reading)
            except BufferError:  # DLPack has no records, say. Fall back only for a host array, which needs no stream.
                description = None if reading.is_dlpack_only or interface else interfaces.describe_host(array)
                if description is None:
                    raise
        elif interface is not None:
            description = interfaces.describe_interface(array, interface, is_on_host=False)
        else:
            return interfaces.describe_host(array)
    if description.device_type == CUDA_DEVICE or description.device_type == MANAGED_DEVICE:
        description.source = array
    elif type(array).__module__.startswith("jax"):  # On the host it has no interface to say that it is read-only.
        description.source, description.record.is_readonly = array, True
    if interface is not None and interface["data"][1]:  # JAX's capsule does not say so.
        description.record.is_readonly = True
    return description


cdef Description describe_exchanged(ExchangeApi* api, array):
    cdef Description description = describe_lent(api, array) if api.export_managed == NULL else (
        describe_capsule(exchanged_capsule(api, array))
    )
    cdef void* stream = NULL
    if description.device_type == CUDA_DEVICE or description.device_type == MANAGED_DEVICE:
        api.current_stream(CUDA_DEVICE, description.device_id, &stream)
        description.record.operand.origin = EXCHANGED
        description.record.operand.stream = <uintptr_t>stream or LEGACY_STREAM
    return description


cdef Description describe_lent(ExchangeApi* api, array):
    cdef Tensor tensor
    if api.view == NULL:
        raise BufferError(f"the DLPack exchange API of {type(array).__name__} can neither export nor lend")
    api.view(<void*>array, &tensor)
    return describe_tensor(&tensor, False, array)


cdef Description with_what_dlpack_adds(Description description, array):
    """Its capsule can say that an array is read-only, tells managed memory, and always has strides."""
    cdef Description exported
    try:
        exported = describe_capsule(capsule_from(array, NO_ORDERING))
    except Exception:  # The interface is enough.
        return description
    description.device_type, description.device_id = exported.device_type, exported.device_id
    strides = description.strides or exported.strides if exported.shape == description.shape else description.strides
    element = description.dtype, description.itemsize, description.numpy_dtype
    return description.laid_out(description.shape, strides, *element, exported.is_readonly)


cdef Description describe_dlpack(array, Reading* reading):
    """DLPack does not reveal the producer's stream. The producer is given ours, and makes it wait."""
    cdef Description description
    device_type, device_id = array.__dlpack_device__()
    if device_type not in (CUDA_DEVICE, MANAGED_DEVICE) or hasattr(type(array), "__array_interface__"):
        return describe_capsule(capsule_from(array, None))  # NumPy takes no stream, even for managed memory.
    cdef int device = ordinal_of(device_type, device_id)
    if reading.stream == NOT_CHOSEN:
        description, reading.is_partial = Description(0, device, False, 0, None), True
        description.device_type, description.device_id = device_type, device_id
        return description
    if reading.stream == NO_ORDERING:
        return describe_capsule(capsule_from(array, NO_ORDERING))
    cdef Handle context = context_on(device) if reading.context == <PyObject*>None else <Handle>reading.context
    cdef bint pushed = enter(context)
    try:
        if is_capturing(reading.stream):
            return describe_capsule(capsule_from(array, NO_ORDERING))
        if device == HOST or device == context.device:
            return describe_capsule(capsule_from(array, reading.stream))
    finally:
        leave(pushed)
    # A producer takes only a stream of its array's device.
    cdef Reading on_its_device = reading_for(LEGACY_STREAM, None)
    description = describe_dlpack(array, &on_its_device)
    description.record.operand.stream = LEGACY_STREAM
    return description


cdef object capsule_from(array, stream):
    if stream == NO_ORDERING and type(array).__module__.startswith("jax"):
        stream = None  # It takes -1 for a stream's handle. With None it waits on the host until the array is ready.
    try:
        return array.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__(stream=stream)

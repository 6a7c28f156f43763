"""Makes and reads DLPack capsules, old and versioned, and offers the C exchange API."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t

from cudakit.core._native.resource cimport Handle

from cudakit.core._native.errors import ArrayArgumentError

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()

cdef const char* OLD = "dltensor"
cdef const char* VERSIONED = "dltensor_versioned"
cdef const char* USED = "used_dltensor_versioned"
cdef const char* EXCHANGE_API = "dlpack_exchange_api"
cdef uint64_t READ_ONLY = 1

VERSION = (1, 1)
CPU, CUDA, PINNED, MANAGED = CPU_DEVICE, CUDA_DEVICE, PINNED_DEVICE, MANAGED_DEVICE
STREAM_ORDERED_DEVICES = (CUDA_DEVICE, MANAGED_DEVICE)


@cython.final
cdef class Export:
    """The storage of one capsule. Its consumer's call of the deleter drops the only reference."""

    cdef ManagedTensor old
    cdef VersionedTensor versioned
    cdef int64_t* shape_and_strides
    cdef object owner

    def __dealloc__(self):
        PyMem_Free(self.shape_and_strides)


cdef void drop(void* export) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>export)


cdef void delete_old(ManagedTensor* tensor) noexcept nogil:
    drop(tensor.context)


cdef void delete_versioned(VersionedTensor* tensor) noexcept nogil:
    drop(tensor.context)


cdef void destroy_capsule(object capsule) noexcept:
    # A consumer renames the capsule, and then calls the deleter itself.
    if PyCapsule_IsValid(capsule, VERSIONED):
        versioned = <VersionedTensor*>PyCapsule_GetPointer(capsule, VERSIONED)
        if versioned.deleter != NULL:
            versioned.deleter(versioned)
    elif PyCapsule_IsValid(capsule, OLD):
        delete_old(<ManagedTensor*>PyCapsule_GetPointer(capsule, OLD))


def make_capsule(
    owner, uintptr_t address, tuple shape, uint32_t dtype, device, max_version, dl_device, copy,
    strides=None, bint is_readonly=False,
):
    """A capsule that keeps `owner` alive. `strides` are in elements. The three before are as for `__dlpack__`."""
    for name, pair in (("max_version", max_version), ("dl_device", dl_device)):
        if pair is not None and not (isinstance(pair, (tuple, list)) and len(pair) == 2):
            raise ArrayArgumentError(f"{name} must be a pair of ints, not {pair!r}")
    cdef bint is_old = max_version is None or max_version[0] < 1
    if is_old and is_readonly:
        raise BufferError("the array is read-only, which DLPack cannot say before version 1.0: pass max_version")
    if copy or (dl_device is not None and tuple(dl_device) != device):
        raise BufferError("it can be exported only as it is: with no copy, on its own device")
    cdef Export export = Export()
    cdef Tensor* tensor = &export.old.tensor
    cdef int64_t stride = 1
    export.owner = Handle(0, parent=owner)  # Exports of exports make a chain, which a Handle drops in a loop.
    export.shape_and_strides = <int64_t*>PyMem_Malloc(2 * len(shape) * sizeof(int64_t))
    if export.shape_and_strides == NULL:
        raise MemoryError
    tensor.data, tensor.ndim, tensor.dtype = <void*>address, len(shape), dtype
    tensor.device_type, tensor.device_id = device
    tensor.shape, tensor.strides = export.shape_and_strides, export.shape_and_strides + tensor.ndim
    for axis in reversed(range(tensor.ndim)):
        tensor.shape[axis], tensor.strides[axis] = shape[axis], stride if strides is None else strides[axis]
        stride *= tensor.shape[axis]
    if is_old:
        export.old.context, export.old.deleter = <void*>export, delete_old
        capsule = PyCapsule_New(&export.old, OLD, destroy_capsule)
    else:
        export.versioned.major, export.versioned.minor = VERSION
        export.versioned.context, export.versioned.deleter = <void*>export, delete_versioned
        export.versioned.tensor, export.versioned.flags = tensor[0], READ_ONLY if is_readonly else 0
        capsule = PyCapsule_New(&export.versioned, VERSIONED, destroy_capsule)
    Py_INCREF(export)
    return capsule


cdef Tensor* tensor_in(capsule, bint* is_readonly) except NULL:
    """The tensor in a capsule, which is valid while the capsule lives."""
    cdef VersionedTensor* versioned
    if PyCapsule_IsValid(capsule, VERSIONED):
        versioned = <VersionedTensor*>PyCapsule_GetPointer(capsule, VERSIONED)
        if versioned.major != 1:
            raise BufferError(f"DLPack version {versioned.major} is not supported")
        is_readonly[0] = versioned.flags & READ_ONLY != 0
        return &versioned.tensor
    if PyCapsule_IsValid(capsule, OLD):
        is_readonly[0] = False
        return &(<ManagedTensor*>PyCapsule_GetPointer(capsule, OLD)).tensor
    raise BufferError("__dlpack__ did not return an unused DLPack capsule")


cdef ExchangeApi* exchange_api_of(kind) except? NULL:
    """The C exchange API of a type of array, or null."""
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, EXCHANGE_API):
        return NULL
    cdef ExchangeApi* api = <ExchangeApi*>PyCapsule_GetPointer(capsule, EXCHANGE_API)
    return api if api.major == 1 else NULL


cdef object exchanged_capsule(ExchangeApi* api, array):
    cdef VersionedTensor* tensor = NULL
    api.export_managed(<void*>array, &tensor)
    return PyCapsule_New(tensor, VERSIONED, destroy_capsule)


# The C exchange API of StridedMemoryView. None of its functions orders a stream.

cdef int refuse_to_allocate(Tensor* like, VersionedTensor** made, void* errors, SetError set_error) noexcept nogil:
    if made != NULL:
        made[0] = NULL
    if set_error != NULL:
        set_error(errors, "NotImplementedError", "a StridedMemoryView owns no memory, so it cannot allocate")
    return -1


cdef int refuse_null(const void* first, const void* second) except -1:
    if first == NULL or second == NULL:
        raise RuntimeError("the DLPack exchange API was given a null pointer")
    return 0


cdef int export_view(void* view, VersionedTensor** tensor) except -1:
    refuse_null(view, tensor)
    capsule = (<object>view).__dlpack__(stream=-1, max_version=VERSION)
    tensor[0] = <VersionedTensor*>PyCapsule_GetPointer(capsule, VERSIONED)
    return PyCapsule_SetName(capsule, USED)


cdef int import_view(VersionedTensor* tensor, void** view) except -1:
    refuse_null(tensor, view)
    made = view_of_capsule(PyCapsule_New(tensor, VERSIONED, destroy_capsule))
    Py_INCREF(made)
    view[0] = <void*>made
    return 0


cdef int lend_view(void* view, Tensor* tensor) except -1:
    cdef bint is_readonly
    refuse_null(view, tensor)
    tensor[0] = tensor_in((<object>view)._lasting_capsule(), &is_readonly)[0]
    return 0


cdef int no_current_stream(int32_t device_type, int32_t device_id, void** stream) except -1:
    refuse_null(stream, stream)
    stream[0] = NULL
    return 0


cdef ExchangeApi view_api = ExchangeApi(
    1, 3, NULL, refuse_to_allocate, export_view, import_view, lend_view, no_current_stream
)
cdef object view_of_capsule = None


def view_exchange_api(of_capsule):
    """The API's capsule, for the class whose objects `of_capsule` makes."""
    global view_of_capsule
    view_of_capsule = of_capsule
    return PyCapsule_New(&view_api, EXCHANGE_API, NULL)

"""Makes and reads DLPack capsules, old and versioned."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()

cdef const char* OLD = "dltensor"
cdef const char* VERSIONED = "dltensor_versioned"
cdef uint64_t READ_ONLY = 1

VERSION = (1, 1)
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
        delete_versioned(<VersionedTensor*>PyCapsule_GetPointer(capsule, VERSIONED))
    elif PyCapsule_IsValid(capsule, OLD):
        delete_old(<ManagedTensor*>PyCapsule_GetPointer(capsule, OLD))


def make_capsule(owner, uintptr_t address, tuple shape, uint32_t dtype, device, max_version, dl_device, copy):
    """A capsule for a C-contiguous array that keeps `owner` alive. The last three are `__dlpack__`'s own."""
    if copy or (dl_device is not None and tuple(dl_device) != device):
        raise BufferError("it can be exported only as it is: with no copy, on its own device")
    cdef Export export = Export()
    cdef Tensor* tensor = &export.old.tensor
    cdef int64_t stride = 1
    export.owner = owner
    export.shape_and_strides = <int64_t*>PyMem_Malloc(2 * len(shape) * sizeof(int64_t))
    if export.shape_and_strides == NULL:
        raise MemoryError
    tensor.data, tensor.ndim, tensor.dtype = <void*>address, len(shape), dtype
    tensor.device_type, tensor.device_id = device
    tensor.shape, tensor.strides = export.shape_and_strides, export.shape_and_strides + tensor.ndim
    for axis in reversed(range(tensor.ndim)):
        tensor.shape[axis], tensor.strides[axis] = shape[axis], stride
        stride *= tensor.shape[axis]
    if max_version is None or max_version[0] < 1:
        export.old.context, export.old.deleter = <void*>export, delete_old
        capsule = PyCapsule_New(&export.old, OLD, destroy_capsule)
    else:
        export.versioned.major, export.versioned.minor = VERSION
        export.versioned.context, export.versioned.deleter = <void*>export, delete_versioned
        export.versioned.tensor = tensor[0]
        capsule = PyCapsule_New(&export.versioned, VERSIONED, destroy_capsule)
    Py_INCREF(export)
    return capsule


def read_capsule(capsule):
    """Address, shape, strides in elements or None, dtype, ordinal and read-only flag. Valid while it lives."""
    cdef VersionedTensor* versioned = NULL
    cdef Tensor* tensor
    if PyCapsule_IsValid(capsule, VERSIONED):
        versioned = <VersionedTensor*>PyCapsule_GetPointer(capsule, VERSIONED)
        if versioned.major != 1:
            raise BufferError(f"DLPack version {versioned.major} is not supported")
        tensor = &versioned.tensor
    elif PyCapsule_IsValid(capsule, OLD):
        tensor = &(<ManagedTensor*>PyCapsule_GetPointer(capsule, OLD)).tensor
    else:
        raise BufferError("__dlpack__ did not return an unused DLPack capsule")
    return (
        <uintptr_t>tensor.data + tensor.byte_offset,
        tuple([tensor.shape[axis] for axis in range(tensor.ndim)]),
        None if tensor.strides == NULL else tuple([tensor.strides[axis] for axis in range(tensor.ndim)]),
        tensor.dtype,
        ordinal_of(tensor),
        versioned != NULL and versioned.flags & READ_ONLY != 0,
    )

# The layouts of DLPack 1.x.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from cudakit.core._native.driver_api cimport HOST

cdef enum:
    CPU_DEVICE = 1
    CUDA_DEVICE = 2
    PINNED_DEVICE = 3
    MANAGED_DEVICE = 13

cdef struct Tensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint32_t dtype  # Code, bits and lanes: a key of dtypes.py on the little-endian hosts that CUDA has.
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct ManagedTensor:
    Tensor tensor
    void* context
    void (*deleter)(ManagedTensor*) noexcept nogil

cdef struct VersionedTensor:
    uint32_t major
    uint32_t minor
    void* context
    void (*deleter)(VersionedTensor*) noexcept nogil
    uint64_t flags
    Tensor tensor

ctypedef void (*SetError)(void* errors, const char* kind, const char* message) noexcept nogil

cdef struct ExchangeApi:
    uint32_t major
    uint32_t minor
    void* previous
    int (*allocate)(Tensor* like, VersionedTensor** made, void* errors, SetError set_error) noexcept nogil
    int (*export_managed)(void* array, VersionedTensor** tensor) except -1
    int (*import_managed)(VersionedTensor* tensor, void** array) except -1
    int (*view)(void* array, Tensor* tensor) except -1
    int (*current_stream)(int32_t device_type, int32_t device_id, void** stream) except -1


cdef inline int ordinal_of(int device_type, int device_id) except -2:
    if device_type == CUDA_DEVICE:
        return device_id
    if device_type in (CPU_DEVICE, PINNED_DEVICE, MANAGED_DEVICE):  # Managed memory always has the ID 0.
        return HOST
    raise BufferError(f"the array is on neither the host nor a CUDA device (DLPack device {device_type})")


cdef Tensor* tensor_in(capsule, bint* is_readonly) except NULL
cdef ExchangeApi* exchange_api_of(kind) except? NULL
cdef object exchanged_capsule(ExchangeApi* api, array)

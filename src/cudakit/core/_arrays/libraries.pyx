"""The array types and current streams of torch and CuPy. Neither is imported, or made to start CUDA."""

from cudakit.core._arrays.dlpack cimport CUDA_DEVICE, exchange_api_of
from cudakit.core._native.driver_api cimport LEGACY_STREAM

import sys

tensor_type = cupy_type = None
torch_api = NULL

cdef dict modules = sys.modules
cdef object torch_cuda = None, current_cupy_stream = None
cdef bint has_torch_started = False


cdef int look_for_libraries() except -1:
    global tensor_type, torch_api, torch_cuda, cupy_type, current_cupy_stream
    # Another thread may be in the middle of importing one.
    if tensor_type is None and (torch := modules.get("torch")) is not None:
        if hasattr(torch, "Tensor") and hasattr(torch, "cuda"):
            torch_api, torch_cuda = exchange_api_of(torch.Tensor), torch.cuda
            tensor_type = <type>torch.Tensor
    if cupy_type is None and (cupy := modules.get("cupy")) is not None:
        if hasattr(cupy, "ndarray") and hasattr(cupy, "cuda"):
            current_cupy_stream = cupy.cuda.get_current_stream
            cupy_type = <type>cupy.ndarray
    return 0


cdef uintptr_t torch_stream(int device) except 0:
    """Its current stream on this thread, which is the legacy one until it has started CUDA."""
    global has_torch_started
    cdef void* stream = NULL
    if not has_torch_started:
        if tensor_type is None or not torch_cuda.is_initialized():
            return LEGACY_STREAM
        has_torch_started = True
    if torch_api == NULL:  # Before torch 2.10.
        return torch_cuda.current_stream(device).cuda_stream or LEGACY_STREAM
    torch_api.current_stream(CUDA_DEVICE, device, &stream)
    return <uintptr_t>stream or LEGACY_STREAM


cdef uintptr_t cupy_stream(int device) except 0:
    cdef uintptr_t stream = 0 if cupy_type is None else current_cupy_stream(device).ptr
    return stream or LEGACY_STREAM

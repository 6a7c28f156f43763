# A library that is compiled against the reference's Cython interface, as RMM is.
from cuda.bindings cimport cydriver, cynvfatbin, cynvjitlink, cynvrtc, cynvvm, cyruntime


def versions():
    cdef int[4] signed_parts
    cdef unsigned int[4] parts
    cdef int runtime
    with nogil:
        cynvrtc.nvrtcVersion(&signed_parts[0], &signed_parts[1])
        cynvvm.nvvmVersion(&signed_parts[2], &signed_parts[3])
        cynvjitlink.nvJitLinkVersion(&parts[0], &parts[1])
        cynvfatbin.nvFatbinVersion(&parts[2], &parts[3])
        cyruntime.getLocalRuntimeVersion(&runtime)
    return list(signed_parts), list(parts), runtime // 1000


def by_value():
    cdef cyruntime.cudaExtent extent = cyruntime.make_cudaExtent(1, 2, 3)
    cdef cyruntime.cudaPitchedPtr pitched = cyruntime.make_cudaPitchedPtr(<void*>4, 5, 6, 7)
    cdef cyruntime.cudaChannelFormatDesc channel = cyruntime.cudaCreateChannelDesc(
        8, 16, 0, 0, cyruntime.cudaChannelFormatKindFloat
    )
    return [extent.width, extent.depth, <size_t>pitched.ptr, pitched.ysize, channel.y, <int>channel.f]


def error_name(int status):
    return cyruntime.cudaGetErrorName(<cyruntime.cudaError_t>status)


def start():
    cdef cydriver.CUcontext context
    with nogil:
        cydriver.cuInit(0)
        cydriver.cuDevicePrimaryCtxRetain(&context, 0)
        cydriver.cuCtxSetCurrent(context)


def filled(unsigned char value):
    cdef cydriver.CUdeviceptr memory
    cdef char[4] back
    with nogil:
        cydriver.cuMemAlloc(&memory, 4)
        cydriver.cuMemsetD8(memory, value, 4)
        cydriver.cuMemcpyDtoH(back, memory, 4)
        cydriver.cuMemFree(memory)
    return back[:4]


def device_of_default_stream():
    """The status of a function that came with CUDA 12.8."""
    cdef cydriver.CUdevice device
    return cydriver.cuStreamGetDevice(NULL, &device)


def runtime_view_of_device():
    cdef cyruntime.cudaDeviceProp properties
    cdef int status = cyruntime.cudaGetDeviceProperties(&properties, 0)
    return status, properties.warpSize, properties.multiProcessorCount

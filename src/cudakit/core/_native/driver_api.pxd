# The part of the driver that per-call paths and destructors use. The C++ compiler checks it against driver.h.

cdef extern from "driver.h" nogil:
    ctypedef enum CUresult:
        CUDA_SUCCESS
        CUDA_ERROR_OUT_OF_MEMORY
        CUDA_ERROR_INVALID_CONTEXT
        CUDA_ERROR_INVALID_HANDLE
        CUDA_ERROR_NOT_READY
        CUDA_ERROR_NOT_SUPPORTED
        CUDA_ERROR_CONTEXT_IS_DESTROYED
        CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
    ctypedef enum CUstreamCaptureMode:
        CU_STREAM_CAPTURE_MODE_RELAXED
    ctypedef enum CUstreamCaptureStatus:
        CU_STREAM_CAPTURE_STATUS_NONE
        CU_STREAM_CAPTURE_STATUS_ACTIVE
    ctypedef enum CUpointer_attribute:
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER
    ctypedef enum CUclusterSchedulingPolicy:
        pass
    ctypedef enum CUlaunchAttributeID:
        CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        CU_LAUNCH_ATTRIBUTE_PRIORITY
    enum:
        CU_EVENT_BLOCKING_SYNC
        CU_EVENT_DISABLE_TIMING
        CU_EVENT_INTERPROCESS
        CU_STREAM_NON_BLOCKING

    ctypedef unsigned long long CUdeviceptr
    ctypedef unsigned long long cuuint64_t
    ctypedef void* CUcontext
    ctypedef void* CUevent
    ctypedef void* CUfunction
    ctypedef void* CUgraph
    ctypedef void* CUgraphExec
    ctypedef void* CUgraphNode
    ctypedef void* CUkernel
    ctypedef void* CUmemoryPool
    ctypedef void* CUstream

    ctypedef enum CUgraphExecUpdateResult:
        CU_GRAPH_EXEC_UPDATE_ERROR
    ctypedef struct CUgraphExecUpdateResultInfo:
        CUgraphExecUpdateResult result
    ctypedef struct CUgraphEdgeData:
        pass
    struct ClusterDimensions:
        unsigned int x, y, z
    ctypedef union CUlaunchAttributeValue:
        int cooperative
        ClusterDimensions clusterDim
        CUclusterSchedulingPolicy clusterSchedulingPolicyPreference
        int programmaticStreamSerializationAllowed
        int priority
    ctypedef struct CUlaunchAttribute:
        CUlaunchAttributeID id
        CUlaunchAttributeValue value
    ctypedef struct CUDA_KERNEL_NODE_PARAMS:
        CUfunction func
        unsigned int gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes
        void** kernelParams
    ctypedef struct CUlaunchConfig:
        unsigned int gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes
        CUstream hStream
        CUlaunchAttribute* attrs
        unsigned int numAttrs

cdef extern from "cudakit/core/_native/entry.h" namespace "cu" nogil:
    CUresult cuCtxGetCurrent(CUcontext*)
    CUresult cuCtxGetDevice(int*)
    CUresult cuCtxGetId(CUcontext, unsigned long long*)
    CUresult cuCtxPopCurrent(CUcontext*)
    CUresult cuCtxPushCurrent(CUcontext)
    CUresult cuEventCreate(CUevent*, unsigned int)
    CUresult cuEventDestroy(CUevent)
    CUresult cuEventQuery(CUevent)
    CUresult cuEventRecord(CUevent, CUstream)
    CUresult cuEventSynchronize(CUevent)
    CUresult cuGraphAddKernelNode(CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS*)
    CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*)
    CUresult cuGraphExecUpdate(CUgraphExec, CUgraph, CUgraphExecUpdateResultInfo*)
    CUresult cuGraphLaunch(CUgraphExec, CUstream)
    CUresult cuKernelGetFunction(CUfunction*, CUkernel)
    CUresult cuLaunchKernelEx(const CUlaunchConfig*, CUfunction, void**, void**)
    CUresult cuMemAllocFromPoolAsync(CUdeviceptr*, size_t, CUmemoryPool, CUstream)
    CUresult cuMemFreeAsync(CUdeviceptr, CUstream)
    CUresult cuMemcpyAsync(CUdeviceptr, CUdeviceptr, size_t, CUstream)
    CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream)
    CUresult cuMemsetD16Async(CUdeviceptr, unsigned short, size_t, CUstream)
    CUresult cuMemsetD32Async(CUdeviceptr, unsigned int, size_t, CUstream)
    CUresult cuOccupancyMaxActiveClusters(int*, CUfunction, const CUlaunchConfig*)
    CUresult cuOccupancyMaxPotentialClusterSize(int*, CUfunction, const CUlaunchConfig*)
    CUresult cuPointerGetAttribute(void*, CUpointer_attribute, CUdeviceptr)
    CUresult cuStreamGetCaptureInfo(
        CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, const CUgraphEdgeData**, size_t*
    )
    CUresult cuStreamGetCtx(CUstream, CUcontext*)
    CUresult cuStreamGetId(CUstream, unsigned long long*)
    CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus*)
    CUresult cuStreamQuery(CUstream)
    CUresult cuStreamSynchronize(CUstream)
    CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned int)
    CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*)

# The handles of the two default streams. Each means a stream of whichever context is current.
cdef enum:
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2

# In place of an ordinal, for memory that belongs to no one device: the host's, or managed memory.
cdef enum:
    HOST = -1

"""Puts a launch in the form of a graph's node. Graphs have thousands of these, so adding one runs no Python."""

from libc.stdint cimport uintptr_t
from libc.string cimport memset

from cudakit.core._context.current cimport context_on
from cudakit.core._launch.config cimport MOST_ATTRIBUTES, LaunchConfig, fill_config
from cudakit.core._launch.launcher cimport Launchable, as_kernel
from cudakit.core._launch.packer cimport Arguments
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport Handle, check, enter, leave

from cudakit.core._launch.launcher import pack_for_node

cdef extern from "driver.h":
    ctypedef struct CUDA_KERNEL_NODE_PARAMS_v3:
        unsigned int gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes
        void** kernelParams
        cu.CUkernel kern
        cu.CUcontext ctx
    ctypedef struct CUgraphNodeParams:
        CUDA_KERNEL_NODE_PARAMS_v3 kernel

cdef extern from "cudakit/core/_native/entry.h" namespace "cu" nogil:
    cu.CUresult cuGraphAddNode(
        cu.CUgraphNode*, cu.CUgraph, const cu.CUgraphNode*, const cu.CUgraphEdgeData*, size_t, CUgraphNodeParams*
    )
    cu.CUresult cuGraphDestroyNode(cu.CUgraphNode)
    cu.CUresult cuGraphKernelNodeSetAttribute(cu.CUgraphNode, cu.CUlaunchAttributeID, const cu.CUlaunchAttributeValue*)


def add_launch(Handle graph not None, uintptr_t after, config, kernel, tuple values):
    """Adds a kernel on the current device, after a node or 0. Returns its address and what it uses."""
    cdef CUgraphNodeParams params
    cdef cu.CUgraphNode node = NULL, earlier = <cu.CUgraphNode>after
    cdef Handle context = context_on(-1)
    memset(&params, 0, sizeof(params))  # The type of a kernel node is 0 too.
    arguments = write_launch(<uintptr_t>&params, context, config, kernel, values)
    cdef bint pushed = enter(context)
    with nogil:
        status = cuGraphAddNode(&node, <cu.CUgraph>graph.value, &earlier if after else NULL, NULL, after != 0, &params)
    leave(pushed)
    check(status, "cuGraphAddNode")
    try:
        set_attributes(<uintptr_t>node, config)
    except Exception:
        cuGraphDestroyNode(node)
        raise
    return <uintptr_t>node, (context, kernel, arguments)


cpdef Arguments write_launch(uintptr_t params, Handle context, config, kernel, tuple values):
    """Checks a launch, writes it into the zeroed `CUgraphNodeParams` at an address, and returns its arguments."""
    if not isinstance(config, LaunchConfig):
        raise TypeError(f"config must be of type LaunchConfig, not {type(config).__name__}")
    cdef Arguments arguments = pack_for_node(as_kernel(kernel), config, values, context)
    cdef cu.CUlaunchConfig shape
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef CUDA_KERNEL_NODE_PARAMS_v3* node = &(<CUgraphNodeParams*>params).kernel
    fill_config(config, &shape, attributes)
    node.gridDimX, node.gridDimY, node.gridDimZ = shape.gridDimX, shape.gridDimY, shape.gridDimZ
    node.blockDimX, node.blockDimY, node.blockDimZ = shape.blockDimX, shape.blockDimY, shape.blockDimZ
    node.kern, node.ctx = <cu.CUkernel>(<Launchable>kernel)._handle.value, <cu.CUcontext>context.value
    node.sharedMemBytes = shape.sharedMemBytes
    if arguments is not None:
        node.kernelParams = arguments.pointers
    return arguments


cpdef int set_attributes(uintptr_t node, LaunchConfig config) except -1:
    """Gives a node the options of a launch that are not at their defaults."""
    cdef cu.CUlaunchConfig shape
    cdef cu.CUlaunchAttribute[MOST_ATTRIBUTES] attributes
    cdef cu.CUlaunchAttribute option
    fill_config(config, &shape, attributes)
    for option in attributes[:shape.numAttrs]:
        if option.id != cu.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:  # That belongs to an edge.
            with nogil:
                status = cuGraphKernelNodeSetAttribute(<cu.CUgraphNode>node, option.id, &option.value)
            check(status, "cuGraphKernelNodeSetAttribute")
    return 0

"""Finds the Handle of a context: the current one, a device's, or a stream's."""

cimport cython

from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport check, enter, fail, leave, new_handle, was_reset

from cudakit.core._native.driver import call

# Primary contexts are retained until the process ends, as the CUDA runtime does: tearing one down would destroy
# what other libraries have put in it.
cdef dict primaries = {}
cdef Handle recent_primary = Handle(0)
# For the value of each of our green contexts, a weak reference to what owns it.
green_owners = {}


cpdef Handle primary_context(int device):
    """The context of a device that is shared with the CUDA runtime. The first call creates it, as after a reset."""
    cdef Handle known = primaries.get(device)
    if known is not None and not was_reset(known):
        return known
    cdef Handle context = Handle(call("cuDevicePrimaryCtxRetain", device))
    context.device = device
    check(cu.cuCtxGetId(<cu.CUcontext>context.value, &context.life), "cuCtxGetId")
    if primaries.get(device) is known:  # Otherwise another thread was quicker.
        primaries[device] = context
    return primaries[device]


cpdef Handle context_of(uintptr_t value):
    """The Handle for a context that anyone may have made."""
    global recent_primary
    cdef Handle context
    if recent_primary.value == value and not was_reset(recent_primary):
        return recent_primary
    for context in primaries.values():
        if context.value == value:
            context = recent_primary = primary_context(context.device)
            return context
    context = new_handle(value, None, NULL)
    cdef bint pushed = enter(context)
    try:
        check(cu.cuCtxGetDevice(&context.device), "cuCtxGetDevice")
    finally:
        leave(pushed)
    if (owner := green_owners.get(value)) is not None:
        context.parent = owner()
    elif is_active(context.device) and primary_context(context.device).value == value:
        return primary_context(context.device)
    return context


cpdef bint is_active(int device) except -1:
    """Whether anyone has started the primary context of a device."""
    return call("cuDevicePrimaryCtxGetState", device)[1]


cpdef Handle current_on(int device):
    """This thread's current context if it is on this device, or on any for -1. Otherwise None."""
    cdef cu.CUcontext value = NULL
    check(cu.cuCtxGetCurrent(&value), "cuCtxGetCurrent")
    if value == NULL:
        return None
    cdef Handle context = recent_primary
    if context.value != <uintptr_t>value or was_reset(context):
        context = context_of(<uintptr_t>value)
    return context if device < 0 or context.device == device else None


cpdef Handle context_on(int device):
    """The current context if it is on this device, else the device's primary one. -1 is the current device."""
    cdef Handle context = current_on(device)
    return context if context is not None else primary_context(max(device, 0))


cdef Handle context_of_stream(uintptr_t stream):
    """The context of a stream that anyone may have made, or None for a default stream."""
    cdef cu.CUcontext context = NULL
    if stream <= cu.PER_THREAD_STREAM:
        return None
    status = cu.cuStreamGetCtx(<cu.CUstream>stream, &context)
    if status == cu.CUDA_ERROR_NOT_SUPPORTED:  # CUDA 12's drivers answer so for a green context's stream.
        return context_of(int(call("cuCtxFromGreenCtx", call("cuStreamGetGreenCtx", stream))))
    check(status, "cuStreamGetCtx")
    return context_of(<uintptr_t>context)


cpdef Handle context_for_stream(Handle stream):
    """A stream's own context, or for a default stream the current one."""
    cdef Handle context = stream.context if stream.context is not None else current_on(-1)
    if context is None:
        fail(cu.CUDA_ERROR_INVALID_CONTEXT, "cuStreamGetCtx")
    return context


@cython.final
cdef class within:
    """Makes a context current for a `with` block."""

    cdef Handle context
    cdef bint pushed

    def __init__(self, Handle context):
        self.context = context

    def __enter__(self):
        self.pushed = enter(self.context)

    def __exit__(self, exc_type, exc_value, traceback, /):
        leave(self.pushed)

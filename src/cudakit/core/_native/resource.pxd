cimport cython
from libc.stdint cimport uintptr_t

from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.driver_api cimport CUresult

ctypedef CUresult (*Destructor)(uintptr_t value, uintptr_t stream) noexcept nogil


@cython.final
cdef class Handle:
    cdef readonly uintptr_t value
    cdef public int device
    cdef public bint is_captured
    cdef public Handle context
    cdef public Handle stream
    cdef public object parent
    cdef public object destroy
    cdef Destructor destructor
    cdef dict uses  # For memory: by the ID of each other stream that has used it, the Mark after its last use there.
    cdef int reached_from  # For memory with no `device`: 1 + the ordinal of one that has access, or 0.
    cdef unsigned long long life  # For a primary context: its ID, which a reset changes. Otherwise 0.


@cython.no_gc
cdef class Resource:
    cdef Handle _handle
    cdef uintptr_t _identity
    cdef unsigned int _flags  # Event's. It is here because a subclass with fields cannot use the free list.
    cdef object __weakref__


cdef list postponed

cdef Handle new_handle(uintptr_t value, Handle context, Destructor destructor)
cdef void set_in_callback(bint is_inside) noexcept nogil
cdef int fail(CUresult status, const char* call) except -1
cdef int fail_closed(Resource resource) except -1
cdef int enter(Handle context) except -1
cdef void leave(bint pushed) noexcept
cdef bint is_capturing(uintptr_t stream) noexcept


cdef inline bint was_reset(Handle context) noexcept:
    """Whether this is a primary context that has been reset since, with all that was in it."""
    cdef unsigned long long life = context.life
    return life and (cu.cuCtxGetId(<cu.CUcontext>context.value, &life) == cu.CUDA_ERROR_CONTEXT_IS_DESTROYED
                     or life != context.life)


cdef inline int enter_if_default(Handle stream) except -1:
    """Enters the context that a default stream is tied to. The driver finds any other stream's context by itself."""
    return stream.value <= cu.PER_THREAD_STREAM and enter(stream.context)


cdef inline int check(CUresult status, const char* call) except -1:
    return fail(status, call) if status else 0


# Cython 3.3.0 drops an attribute's old value before it stores the new one. A destructor releases the GIL, so other
# threads would see a dead object there. Hence each attribute that can own a Handle is replaced with its old value held.
cdef inline void adopt(Resource resource, Handle handle) noexcept:
    cdef Handle _old = resource._handle
    resource._handle = handle
    resource._identity = handle.value


cdef inline void disown(Resource resource) noexcept:
    cdef Handle _old = resource._handle
    resource._handle = None


cdef inline Handle use(Resource resource):
    """The handle of an open resource. Holding it keeps it valid, even if another thread closes the resource."""
    if resource._handle is None:
        fail_closed(resource)
    return resource._handle

"""The one mechanism that owns native handles.

A Handle destroys its native object when its last reference goes. A Resource, which is what users hold, has one
reference and drops it on close. Whatever depends on the native object (a child, a graph, a call that has released
the GIL) holds another, so nothing is destroyed while in use, and the GIL is the only lock.
"""

cimport cython
from cpython.pylifecycle cimport Py_IsInitialized

from cudakit.core._native cimport driver_api as cu

from cudakit.core._native import driver as _driver
from cudakit.core._native.errors import CUDAError, CUDAWarning

cdef extern from * nogil:
    """
    static thread_local bool is_in_callback = false;
    static thread_local int parents_being_dropped = 0;
    """
    bint is_in_callback
    int parents_being_dropped

cdef int DEEPEST_DROP = 50
cdef list orphaned_parents = []

# Handles that could not be destroyed when they were dropped. Emptying the list tries again.
postponed = []

# With these statuses the native object has gone already, with its context or the driver.
cdef frozenset ALREADY_GONE = _driver.KERNEL_FAULTS | {
    _driver.NOT_INITIALIZED, _driver.DEINITIALIZED, _driver.CONTEXT_IS_DESTROYED
}


# Hidden from the cycle collector, which would finalise parents and children in any order.
@cython.no_gc
@cython.final
@cython.freelist(32)
cdef class Handle:
    """Owns, or with no `destroy` borrows, one native object.

    Attributes:
        value: The native handle or address.
        destroy: The name of the driver function that destroys it, or a callable that is given `value`, and
            `stream` too if there is one.
        parent: Anything that must outlive it.
        context: The context that is current while it is destroyed.
        stream: The stream that orders its destruction, which is put off while that stream is capturing.
        is_captured: Whether its destruction goes into such a capture instead.
        device: The ordinal of its device, or -1.
    """

    def __init__(self, value, destroy=None, parent=None, Handle context=None, Handle stream=None):
        self.value = int(value)
        self.destroy = destroy
        self.parent = parent
        self.context = context
        self.stream = stream
        self.device = -1 if context is None else context.device

    def __dealloc__(self):
        if not Py_IsInitialized():
            return  # At exit, handles are left to the driver.
        if self.destructor != NULL or self.destroy is not None:
            end(self)
        if self.parent is not None:
            drop_parent(self)


cdef inline void end(Handle handle) noexcept:
    if is_in_callback:
        postpone(handle)
    elif handle.context is not None and was_reset(handle.context):
        pass  # The driver would crash on a handle from before the reset.
    elif handle.destructor != NULL and handle.stream is None:
        run_destructor(handle)  # An event: destroying it needs no current context, and cannot break a capture.
    else:
        release(handle)


cdef void drop_parent(Handle handle) noexcept:
    """Drops a chain of parents in a loop, since dropping a long one by recursion would overflow the stack."""
    global parents_being_dropped
    if parents_being_dropped >= DEEPEST_DROP:
        orphaned_parents.append(handle.parent)
        return
    parents_being_dropped += 1
    handle.parent = None
    while orphaned_parents and parents_being_dropped == 1:
        orphaned_parents.pop()
    parents_being_dropped -= 1


cdef Handle new_handle(uintptr_t value, Handle context, Destructor destructor):
    """A Handle with a C destructor, which must never wait for the device."""
    cdef Handle handle = Handle.__new__(Handle)
    handle.value = value
    handle.context = context
    handle.destructor = destructor
    handle.device = -1 if context is None else context.device
    return handle


cdef void set_in_callback(bint is_inside) noexcept nogil:
    """Marks this thread as running a host function, from which the driver must not be called."""
    global is_in_callback
    is_in_callback = is_inside


cdef int release(Handle handle) except -1:
    # In any other mode, some destructors would invalidate a capture that is open anywhere in the process.
    cdef cu.CUstreamCaptureMode mode = cu.CU_STREAM_CAPTURE_MODE_RELAXED
    cdef bint pushed = False, relaxed = False
    try:
        # Any other handle, such as a compiler's program, has nothing to do with the driver.
        if handle.context is not None or isinstance(handle.destroy, str):
            pushed = enter(handle.context)
            relaxed = cu.cuThreadExchangeStreamCaptureMode(&mode) == cu.CUDA_SUCCESS
            if handle.stream is not None and not handle.is_captured and is_capturing(handle.stream.value):
                return postpone(handle)
        return run_destroy(handle)
    except CUDAError as error:
        return note_failure(handle, error.status, error)
    finally:
        if relaxed:
            cu.cuThreadExchangeStreamCaptureMode(&mode)
        leave(pushed)


cdef inline int run_destroy(Handle handle) except -1:
    if handle.uses and handle.stream is not None and not is_capturing(handle.stream.value):
        follow_uses(handle)
    if handle.destructor != NULL:
        run_destructor(handle)
    elif isinstance(handle.destroy, str):
        _driver.call(handle.destroy, handle.value)
    elif handle.stream is None:
        handle.destroy(handle.value)
    else:
        handle.destroy(handle.value, handle.stream)
    return 0


cdef int follow_uses(Handle memory) except -1:
    """Makes the stream that will free some memory wait for the other streams that have used it."""
    cdef Handle event
    for use in memory.uses.values():
        event = use.event
        if not was_reset(event.context):
            with nogil:
                status = cu.cuStreamWaitEvent(<cu.CUstream>memory.stream.value, <cu.CUevent>event.value, 0)
            check(status, "cuStreamWaitEvent")
    return 0


cdef inline int run_destructor(Handle handle) except -1:
    cdef uintptr_t stream = 0 if handle.stream is None else handle.stream.value
    with nogil:
        status = handle.destructor(handle.value, stream)
    return note_failure(handle, <int>status, None) if status else 0


cdef int note_failure(Handle handle, status, error) except -1:
    if status == _driver.NOT_PERMITTED:  # This is another library's host function.
        postpone(handle)
    elif status not in ALREADY_GONE:
        import warnings

        error = error or _driver.error_for(status, "a destructor")
        warnings.warn(f"A resource could not be released: {error}", CUDAWarning)
    return 0


cdef int postpone(Handle dying) except -1:
    cdef Handle heir = Handle(dying.value, dying.destroy, dying.parent, dying.context, dying.stream)
    heir.destructor, heir.is_captured, heir.uses = dying.destructor, dying.is_captured, dying.uses
    postponed.append(heir)
    return 0


@cython.no_gc
@cython.freelist(8)
cdef class Resource:
    """Something native that is released by `close()`, at the end of a `with` block, or when it is collected."""

    def _adopt(self, Handle handle not None):
        adopt(self, handle)

    def _use(self):
        return use(self)

    @property
    def _value(self):
        return 0 if self._handle is None else self._handle.value

    def close(self):
        """Releases it, as soon as nothing that depends on it is left. Closing twice does nothing."""
        disown(self)

    @property
    def is_closed(self):
        """Whether it has been closed. Using it then raises RuntimeError."""
        return self._handle is None

    def __enter__(self):
        use(self)
        return self

    def __exit__(self, exc_type, exc_value, traceback, /):
        self.close()

    def __eq__(self, other):
        if not isinstance(other, type(self)):
            return NotImplemented
        cdef Resource that = other
        if self._handle is None or that._handle is None:
            return self is that  # The driver may have given its number to another since.
        return self._identity == that._identity

    def __hash__(self):
        return self._identity >> 4

    def __reduce__(self):
        raise TypeError(f"this {type(self).__name__} belongs to its process, and cannot be pickled")


cdef int fail(CUresult status, const char* call) except -1:
    _driver.raise_for(status, call.decode())


cdef int fail_closed(Resource resource) except -1:
    raise RuntimeError(f"{type(resource).__name__} has been closed")


cdef int enter(Handle context) except -1:
    """Makes a context current, unless it is already, or is None. Returns what to pass to `leave`."""
    cdef cu.CUcontext current = NULL
    if context is None:
        return False
    cu.cuCtxGetCurrent(&current)
    if <uintptr_t>current == context.value:
        return False
    check(cu.cuCtxPushCurrent(<cu.CUcontext>context.value), "cuCtxPushCurrent")
    return True


cdef void leave(bint pushed) noexcept:
    cdef cu.CUcontext popped
    if pushed:
        cu.cuCtxPopCurrent(&popped)


cdef bint is_capturing(uintptr_t stream) noexcept:
    """Whether work on this stream would go into a capture, or break one."""
    cdef cu.CUstreamCaptureStatus capture = cu.CU_STREAM_CAPTURE_STATUS_NONE
    if cu.cuStreamIsCapturing(<cu.CUstream>stream, &capture) == cu.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
        return True
    return capture != cu.CU_STREAM_CAPTURE_STATUS_NONE

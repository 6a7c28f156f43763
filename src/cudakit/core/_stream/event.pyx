"""Events: points in a stream's work that can be waited for and timed."""

from cudakit.core._stream.marks cimport new_event_handle
from cudakit.core._stream.waiting cimport sync_event
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.vectorcall cimport own_inherited_methods
from cudakit.core._native.resource cimport adopt, check, enter, leave, use

from cudakit.core._context.context import Context
from cudakit.core._context.devices import device_at
from cudakit.core._native.driver import call
from cudakit.core._native.errors import CUDAError, UsageError


cdef class Event(Resource):
    """A point in a stream's work, from `Stream.record` or `Device.create_event`.

    `end - start` is the time between two finished events with timing enabled, in milliseconds. Under asyncio,
    `await event` is `event.sync()` that lets other tasks run.
    """

    def __init__(self, *args, **kwargs):
        raise RuntimeError("Get an Event from Stream.record() or Device.create_event().")

    @classmethod
    def from_ipc_descriptor(cls, ipc_descriptor):
        """Opens an event of another process, which must keep it open for as long as this one is used."""
        from cudakit.core._stream.event_sharing import import_event

        cdef Event event = Event.__new__(cls)
        adopt(event, import_event(ipc_descriptor))
        event._flags = ipc_descriptor._flags
        return event

    def sync(self):
        """Waits until the work before the event has finished, or until Ctrl-C."""
        sync_event(use(self), self._flags & cu.CU_EVENT_BLOCKING_SYNC)

    @property
    def is_done(self):
        """Whether the work before the event has finished. True if it was never recorded."""
        cdef Handle event = use(self)
        with nogil:
            status = cu.cuEventQuery(<cu.CUevent>event.value)
        if status == cu.CUDA_ERROR_NOT_READY:
            return False
        check(status, "cuEventQuery")
        return True

    @property
    def is_timing_enabled(self):
        """Whether it records a timestamp."""
        return not self._flags & cu.CU_EVENT_DISABLE_TIMING

    @property
    def is_blocking_sync(self):
        """Whether `sync` sleeps instead of spinning."""
        return self._flags & cu.CU_EVENT_BLOCKING_SYNC != 0

    @property
    def is_ipc_enabled(self):
        """Whether other processes can use it."""
        return self._flags & cu.CU_EVENT_INTERPROCESS != 0

    @property
    def ipc_descriptor(self):
        """The descriptor by which another process opens it. RuntimeError unless it has `ipc_enabled=True`."""
        from cudakit.core._stream.event_sharing import export_event

        cdef Handle event = use(self)
        if not self.is_ipc_enabled:
            raise RuntimeError("this Event is not IPC-enabled: create it with ipc_enabled=True")
        return export_event(event, self._flags)

    @property
    def handle(self):
        """The driver's handle, which is null once closed."""
        from cudakit.bindings.driver import CUevent

        return CUevent(self._value)

    @property
    def context(self):
        """The context that it belongs to."""
        return Context._of(use(self).context)

    @property
    def device(self):
        """The device that it belongs to."""
        return device_at(use(self).device)

    def _share(self):
        """Another Event for the same native one, which stays open when this is closed."""
        cdef Event twin = Event.__new__(Event)
        adopt(twin, use(self))
        twin._flags = self._flags
        return twin

    def __sub__(self, other):
        if not isinstance(other, Event):
            return NotImplemented
        start, end = use(other), use(self)
        if not (self.is_timing_enabled and other.is_timing_enabled):
            raise RuntimeError("To subtract events, create both with EventOptions(timing_enabled=True).")
        try:
            return call("cuEventElapsedTime", start.value, end.value)
        except CUDAError as error:
            if error.status == cu.CUDA_ERROR_INVALID_HANDLE:
                raise RuntimeError("To subtract events, first record both with Stream.record().") from error
            if error.status == cu.CUDA_ERROR_NOT_READY:
                raise RuntimeError("To subtract events, first wait for both with Event.sync().") from error
            raise

    def __await__(self):
        from cudakit.core._stream.awaiting import finish_event

        return finish_event(self).__await__()

    def __reduce__(self):
        if self.is_closed or not self.is_ipc_enabled:
            raise UsageError("an Event cannot be pickled unless it is open, and was created with ipc_enabled=True")
        return Event.from_ipc_descriptor, (self.ipc_descriptor,)

    def __repr__(self):
        return f"<Event handle={self._value:#x}>"


own_inherited_methods(Event)


cdef Event new_event(Handle context, options):
    """An event in `context`, which must be current."""
    cdef Event event = Event.__new__(Event)
    event._flags = cu.CU_EVENT_DISABLE_TIMING
    if options is not None:
        from cudakit.core._stream.options import event_flags

        event._flags = event_flags(options)
    adopt(event, new_event_handle(context, event._flags))
    return event


cdef Event new_event_in(Handle context, options):
    cdef bint pushed = enter(context)
    try:
        return new_event(context, options)
    finally:
        leave(pushed)


def borrow_event(value, Handle context):
    """Wraps a `CUevent` that other code owns. The driver does not tell its flags, so it has the default ones."""
    cdef Event event = Event.__new__(Event)
    adopt(event, Handle(value, context=context))
    return event

"""Events: points in a stream's work that can be waited for and timed."""

from cudakit.core._device.ordering cimport new_event_handle, release_finished
from cudakit.core._native cimport driver as cu
from cudakit.core._native.resource cimport adopt, check, use

from cudakit.core._driver import call
from cudakit.core._errors import CUDAError


cdef class Event(Resource):
    """A point in a stream's work, from `Stream.record` or `Device.create_event`.

    `end - start` is the time between two finished events with timing enabled, in milliseconds.
    """

    def __init__(self, *args, **kwargs):
        raise RuntimeError("Get an Event from Stream.record() or Device.create_event().")

    def sync(self):
        """Waits until the work before the event has finished."""
        cdef Handle event = use(self)
        with nogil:
            status = cu.cuEventSynchronize(<cu.CUevent>event.value)
        check(status, "cuEventSynchronize")
        release_finished()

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
        """Whether it notes the time."""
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
    def handle(self):
        """The driver's handle, which is null once closed."""
        from cudakit.bindings.driver import CUevent

        return CUevent(self._value)

    @property
    def context(self):
        """The context that it belongs to."""
        from cudakit.core._device.context import Context

        return Context._of(use(self).context)

    @property
    def device(self):
        """The device that it belongs to."""
        from cudakit.core._device.device import Device

        return Device(use(self).device)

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

    def __repr__(self):
        return f"<Event handle={self._value:#x}>"


cpdef Event new_event(Handle context, options):
    cdef Event event = Event.__new__(Event)
    event._flags = cu.CU_EVENT_DISABLE_TIMING
    if options is not None:
        from cudakit.core._device.options import event_flags

        event._flags = event_flags(options)
    adopt(event, new_event_handle(context, event._flags))
    return event

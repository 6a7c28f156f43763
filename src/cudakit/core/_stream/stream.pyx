"""Streams: queues of device work, ours and other libraries'."""

from libc.stdint cimport uintptr_t

from cudakit.core._context.current cimport context_for_stream, context_of_stream
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport (
    adopt, check, disown, enter_if_default, is_capturing, leave, new_handle, use
)
from cudakit.core._stream.event cimport Event, new_event_in
from cudakit.core._stream.marks cimport Mark, mark, wait_for_event
from cudakit.core._stream.waiting cimport sync_stream

from cudakit.core._native.errors import UsageError
from cudakit.core._native.arguments import as_handle
from cudakit._environment import uses_per_thread_stream
from cudakit.core._context.context import Context
from cudakit.core._context.devices import device_at
from cudakit.core._native import driver as _driver
from cudakit.core._native.driver import call

# Functions that are given each of our own streams as it is destroyed, to drop what they keep for it.
before_destroying = []


cdef class Stream(Resource):
    """A queue of device work that runs in order, from `Device.create_stream` or `Stream.from_handle`.

    The two default streams have no context of their own: each means a stream of the context that is current
    when it is used.
    """

    def __init__(self, *args, **kwargs):
        raise RuntimeError("Get a Stream from Device.create_stream() or Stream.from_handle().")

    @staticmethod
    def from_handle(handle):
        """Wraps a `CUstream`, or its address. Its owner must keep it alive."""
        return stream_of(borrow(as_handle(handle, "handle"), None))

    def sync(self):
        """Waits until all its work has finished, or until Ctrl-C. Raises CUDAError if a kernel has failed."""
        sync_stream(use(self))

    def record(self, Event event=None, options=None):
        """Records `event`, or a new event made from `options`, after the work that is queued now. Returns the event."""
        cdef Handle stream = use(self)
        if event is None:
            event = new_event_in(context_for_stream(stream), options)
        cdef Handle recorded = use(event)
        cdef bint pushed = enter_if_default(stream)
        with nogil:
            status = cu.cuEventRecord(<cu.CUevent>recorded.value, <cu.CUstream>stream.value)
        leave(pushed)
        check(status, "cuEventRecord")
        return event

    def wait(self, event_or_stream):
        """Makes later work on this stream wait for an event, or for another stream's queued work. It does not block."""
        cdef Handle stream = use(self), other, event
        cdef Mark end
        if isinstance(event_or_stream, Event):
            event = use(event_or_stream)
        elif hasattr(event_or_stream, "__cuda_stream__"):
            other = stream_handle(event_or_stream)
            end = mark(other.value, context_for_stream(other))
            event = end.event
        else:
            raise ValueError(f"a stream waits for an Event or a stream, not {type(event_or_stream).__name__}")
        cdef bint pushed = enter_if_default(stream)
        try:
            wait_for_event(stream.value, event)
        finally:
            leave(pushed)

    def capture(self, options=None):
        """Records the work of a `with` block as a graph: `with stream.capture() as graph:`.

        What the block queues on this stream does not run, nor do this thread's `cudakit.kernel` launches that name
        no stream. After the block, `graph.launch(stream)` runs it all. An exception ends the capture, and leaves
        the stream usable. `options` are GraphCompleteOptions.
        """
        from cudakit.core._graph.builder import capturing

        return capturing(use(self), options)

    def create_graph_builder(self):
        """Creates a GraphBuilder that captures this stream."""
        from cudakit.core._graph.builder import GraphBuilder

        return GraphBuilder._on(self)

    def close(self):
        """Releases the stream. Its work still runs. The two shared default streams stay open."""
        if self is not LEGACY_DEFAULT_STREAM and self is not PER_THREAD_DEFAULT_STREAM:
            disown(self)

    @property
    def is_nonblocking(self):
        """Whether it is free of implicit synchronization with the legacy default stream."""
        cdef Handle stream = use(self)
        if self._is_nonblocking is None:
            if is_capturing(stream.value):  # The driver would refuse too, but would spoil the capture.
                raise _driver.error_for(_driver.ILLEGAL_IN_CAPTURE, "cuStreamGetFlags")
            self._is_nonblocking = bool(call("cuStreamGetFlags", stream.value) & cu.CU_STREAM_NON_BLOCKING)
        return self._is_nonblocking

    @property
    def priority(self):
        """Its priority. A lower number runs first."""
        cdef Handle stream = use(self)
        return call("cuStreamGetPriority", stream.value)

    @property
    def handle(self):
        """The driver's handle, which is null once closed."""
        from cudakit.bindings.driver import CUstream

        return CUstream(self._value)

    @property
    def context(self):
        """The context that it belongs to."""
        return Context._of(context_for_stream(use(self)))

    @property
    def device(self):
        """The device that it belongs to."""
        return device_at(context_for_stream(use(self)).device)

    @property
    def resources(self):
        """The multiprocessors and work queues that its work can use."""
        return self.context.resources

    def __await__(self):
        from cudakit.core._stream.awaiting import finish_stream

        return finish_stream(self).__await__()

    def __cuda_stream__(self):
        return 0, use(self).value

    def __repr__(self):
        if self._handle is None:
            return "<Stream closed>"
        context = self._handle.context
        return f"<Stream handle={self._value:#x} context={context.value if context else 0:#x}>"


cpdef Stream stream_of(Handle handle, is_nonblocking=None):
    cdef Stream stream = Stream.__new__(Stream)
    stream._is_nonblocking = is_nonblocking
    adopt(stream, handle)
    return stream


def default_stream():
    """The legacy default stream; the per-thread one under CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1."""
    return PER_THREAD_DEFAULT_STREAM if uses_per_thread_stream() else LEGACY_DEFAULT_STREAM


def tied_to(Handle stream not None, Handle context not None):
    """The same stream. If it is a default one, it now means that of `context`, whichever is current."""
    return stream_of(stream if stream.context is not None else Handle(stream.value, None, stream, context))


cpdef Handle stream_handle(stream):
    """The Handle for a `stream` argument: a Stream, or anything with `__cuda_stream__`."""
    if isinstance(stream, Stream):
        return use(<Stream>stream)
    if isinstance(stream, Resource) and hasattr(type(stream), "_is_graph_builder"):
        return use(<Resource>stream)
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is None:
        raise TypeError(
            f"expected a Stream or an object with __cuda_stream__, not {type(stream).__name__}. "
            "For the default stream pass Device().default_stream, and for an address Stream.from_handle(address)."
        )
    # An early form of the protocol was an attribute.
    answer = protocol() if callable(protocol) else protocol
    try:
        version, value = answer
    except (TypeError, ValueError):
        raise UsageError(f"__cuda_stream__ of {type(stream).__name__} gave {answer!r}, not (0, address)") from None
    if version != 0:
        raise RuntimeError(f"__cuda_stream__ of {type(stream).__name__} has version {version}; 0 is supported")
    return borrow(value if type(value) is int else as_handle(value, "the address from __cuda_stream__"), stream)


cdef Handle borrow(uintptr_t value, owner):
    cdef Handle handle = new_handle(value, context_of_stream(value), NULL)
    handle.parent = owner
    return handle


LEGACY_DEFAULT_STREAM = stream_of(borrow(cu.LEGACY_STREAM, None))
PER_THREAD_DEFAULT_STREAM = stream_of(borrow(cu.PER_THREAD_STREAM, None))

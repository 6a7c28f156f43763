"""Contexts as users see them."""

from __future__ import annotations

from .._native import cu
from .._native.driver import started
from .._native.resource import Handle, Resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudakit.bindings.driver import CUcontext

    from .._stream.options import StreamOptions
    from .._stream.stream import Stream
    from .device_resources import DeviceResources


class Context(Resource):
    """A CUDA context, from `Device.context`, `Stream.context` or `Device.create_context`.

    Closing it leaves a primary context alive. A green one lasts while it is current, or has a stream or an event.
    """

    __slots__ = ("_device_id",)
    _device_id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get a Context from Device.context, Stream.context or Device.create_context().")

    @classmethod
    def _of(cls, handle: Handle) -> Context:
        context = cls.__new__(cls)
        context._adopt(handle)
        context._device_id = handle.device
        return context

    @property
    def handle(self) -> CUcontext | None:
        """The driver's handle, or None once closed."""
        return None if self.is_closed else started().CUcontext(self._value)

    @property
    def is_green(self) -> bool:
        """Whether it is open, and came from `Device.create_context`."""
        return not self.is_closed and self._use().parent is not None

    @property
    def resources(self) -> DeviceResources:
        """The multiprocessors and work queues that its kernels can use."""
        from .device_resources import DeviceResources

        context = self._use()

        def query(kind: int) -> Any:
            if context.parent is None:
                return cu.cuCtxGetDevResource(context.value, kind)
            return cu.cuGreenCtxGetDevResource(context.parent.green.value, kind)

        return DeviceResources._of(query, self._device_id)

    def create_stream(self, options: StreamOptions | dict[str, Any] | None = None) -> Stream:
        """Creates a stream in this context, whichever is current. The stream keeps the context alive."""
        from .._stream.creation import create_stream

        return create_stream(self._use(), options)

    def __repr__(self) -> str:
        return f"<Context handle={self._value:#x} device={self._device_id}>"

"""Contexts as users see them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._driver import started
from .._native.resource import Handle, Resource

if TYPE_CHECKING:
    from cudakit.bindings.driver import CUcontext


class Context(Resource):
    """A CUDA context, from `Device.context` or `Stream.context`. Closing it leaves a primary context alive."""

    __slots__ = ("_device_id",)
    _device_id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get a Context from Device.context or Stream.context.")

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

    def __repr__(self) -> str:
        return f"<Context handle={self._value:#x} device={self._device_id}>"

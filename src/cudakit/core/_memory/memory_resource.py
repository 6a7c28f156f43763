"""The interface of everything that allocates Buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsInt

from .._context.current import context_on
from .._stream.stream import LEGACY_DEFAULT_STREAM, default_stream, stream_handle, stream_of

if TYPE_CHECKING:
    from .._native.resource import Handle
    from .._stream.protocol import IsStreamType
    from .buffer import Buffer


class MemoryResource:
    """Allocates and frees Buffers. A subclass gives both methods, and the properties that its buffers report."""

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        """Allocates `size` bytes, in the order of `stream`."""
        raise self._lacks("allocate")

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType) -> None:
        """Frees an allocation of `size` bytes, in the order of `stream`."""
        raise self._lacks("deallocate")

    @property
    def device_id(self) -> int:
        """The ordinal of the device that has the memory, or -1 if none does."""
        raise self._lacks("device_id")

    @property
    def is_device_accessible(self) -> bool:
        """Whether kernels can use the memory."""
        raise self._lacks("is_device_accessible")

    @property
    def is_host_accessible(self) -> bool:
        """Whether the CPU can use the memory."""
        raise self._lacks("is_host_accessible")

    @property
    def is_managed(self) -> bool:
        """Whether the driver moves the memory between the host and devices on demand."""
        return False

    def _export_buffer(self, buffer: Buffer) -> object:
        raise self._not_shared()

    def _import_buffer(self, descriptor: object, stream: IsStreamType) -> Buffer:
        raise self._not_shared()

    def _is_imported(self, memory: Handle) -> bool:
        return False

    def _not_shared(self) -> RuntimeError:
        return RuntimeError(f"this {type(self).__name__} is not IPC-enabled")

    def _lacks(self, name: str) -> TypeError:
        return TypeError(f"{type(self).__name__} must define {name}")


class DriverResource(MemoryResource):
    """One of our own resources, whose memory comes from the driver."""

    _device_id = -1
    _is_on_host = False

    @property
    def device_id(self) -> int:
        """The ordinal of the device that has the memory or is preferred for it, or -1 if none is."""
        return self._device_id

    @property
    def is_device_accessible(self) -> bool:
        """Whether kernels can use the memory."""
        return True

    @property
    def is_host_accessible(self) -> bool:
        """Whether the CPU can use the memory."""
        return self._is_on_host


def hand_over(memory: Handle, size: int, resource: MemoryResource, stream: IsStreamType | None) -> None:
    """Makes `resource.deallocate` the destructor of some memory."""
    if not hasattr(resource, "deallocate"):
        raise TypeError(f"mr must be a MemoryResource, not {type(resource).__name__}")
    try:
        is_host_only = not resource.is_device_accessible
    except (AttributeError, TypeError):  # It does not say.
        is_host_only = False
    if is_host_only:  # This needs no driver.
        on = LEGACY_DEFAULT_STREAM if stream is None else stream
        memory.destroy = lambda address: resource.deallocate(address, size, stream=on)
        return
    memory.stream = stream_handle(default_stream() if stream is None else stream)
    memory.context = memory.stream.context or context_on(-1)
    memory.destroy = lambda address, on: resource.deallocate(address, size, stream=stream_of(on))

"""The interface of everything that allocates Buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsInt

if TYPE_CHECKING:
    from .._device.protocol import IsStreamType
    from .buffer import Buffer


class MemoryResource:
    """Allocates and frees Buffers. A subclass gives both methods, and the properties that its buffers report."""

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        """Allocates `size` bytes, for use after the work that is on `stream` now."""
        raise self._lacks("allocate")

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType) -> None:
        """Frees an allocation of `size` bytes, after the work that is on `stream` now."""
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

    def _lacks(self, name: str) -> TypeError:
        return TypeError(f"{type(self).__name__} must define {name}")

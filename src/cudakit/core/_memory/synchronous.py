"""Memory that comes straight from the driver, with no pool. It is usable at once, but slow to get and to free."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsInt

from .._context.current import context_on, within
from .._native import cu
from .._native.arguments import as_address, in_range
from .._native.driver import relaxed
from .._native.errors import CUDAOutOfMemoryError
from .._stream.stream import stream_handle, stream_of
from .buffer import Buffer
from .memory_resource import DriverResource
from .pool_allocation import with_sizes

if TYPE_CHECKING:
    from .._stream.protocol import IsStreamType


class _Unpooled(DriverResource):
    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> Buffer:
        """Allocates `size` bytes. Freeing them waits for `stream`, or else for the default stream."""
        size = in_range(size, "size")
        on = None if stream is None else stream_of(stream_handle(stream))
        allocate: Callable[[int], SupportsInt] = cu.cuMemAllocHost if self._is_on_host else cu.cuMemAlloc
        with within(context_on(self._device_id)):
            try:
                address = relaxed(allocate, size) if size else 0
            except CUDAOutOfMemoryError as error:
                raise with_sizes(error, size, self._device_id) from None
            buffer = Buffer.from_handle(address, size, self, stream=on)
        buffer._use().device = self._device_id
        return buffer

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType | None = None) -> None:
        """Waits for `stream`, if one is given, and frees an allocation that no Buffer owns."""
        address = 0 if ptr is None else as_address(ptr, "ptr")
        try:
            if stream is not None:
                # This runs in destructors, where `Stream.sync` would swallow a failed bounds check's report.
                with within((on := stream_handle(stream)).context):
                    cu.cuStreamSynchronize(on.value)
        finally:
            if address:
                relaxed(cu.cuMemFreeHost if self._is_on_host else cu.cuMemFree, address)


class LegacyPinnedMemoryResource(_Unpooled):
    """Allocates pinned host memory with no pool. It is usable at once, but allocating and freeing are slow."""

    _is_on_host = True


class SynchronousMemoryResource(_Unpooled):
    """Allocates the memory of a device that has no pools, such as many virtual GPUs."""

    def __init__(self, device: int) -> None:
        self._device_id = device

"""Pinned host memory that comes straight from the driver."""

from __future__ import annotations

from operator import index
from typing import TYPE_CHECKING, SupportsInt

from .._context.current import context_on, within
from .._native import cu
from .._native.driver import relaxed
from .._native.errors import CUDAOutOfMemoryError
from .._stream.stream import stream_handle, stream_of
from .buffer import Buffer
from .memory_resource import DriverResource
from .pool_allocation import with_sizes

if TYPE_CHECKING:
    from .._stream.protocol import IsStreamType


class LegacyPinnedMemoryResource(DriverResource):
    """Allocates pinned host memory with no pool. It is usable at once, but allocating and freeing are slow."""

    _is_on_host = True

    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> Buffer:
        """Allocates `size` bytes. Freeing them waits for `stream`, or else for the default stream."""
        on = None if stream is None else stream_of(stream_handle(stream))
        with within(context_on(-1)):
            try:
                address = relaxed(cu.cuMemAllocHost, size) if index(size) else 0
            except CUDAOutOfMemoryError as error:
                raise with_sizes(error, size, -1) from None
            return Buffer.from_handle(address, size, self, stream=on)

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType | None = None) -> None:
        """Waits for `stream`, if one is given, and frees an allocation that no Buffer owns."""
        try:
            if stream is not None:
                stream_of(stream_handle(stream)).sync()
        finally:
            if int(ptr):
                relaxed(cu.cuMemFreeHost, int(ptr))

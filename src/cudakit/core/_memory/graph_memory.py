"""Memory that a captured graph allocates and frees each time that it runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsInt

from .._context.current import context_for_stream, within
from .._context.devices import device_at, ordinal_of
from .._native import cu
from .._native.arguments import as_address, in_range
from .._native.driver import INVALID_VALUE, relaxed
from .._native.errors import CUDAError
from .._native.resource import Handle
from .._stream.open_captures import is_stream_capturing
from .._stream.stream import stream_handle
from .buffer import Buffer
from .memory_resource import DriverResource
from .usage import GraphMemoryResourceAttributes

if TYPE_CHECKING:
    from .._device.device import Device
    from .._stream.protocol import IsStreamType

_resources: dict[int, GraphMemoryResource] = {}


class GraphMemoryResource(DriverResource):
    """Adds allocation and free nodes to the graph that a stream is capturing. There is one for each device.

    Closing a buffer during the capture adds its free node. One that is closed later is freed then, in stream order.
    """

    def __new__(cls, device_id: Device | int) -> GraphMemoryResource:
        resource = super().__new__(cls)
        resource._device_id = ordinal_of(device_id)
        return _resources.setdefault(resource._device_id, resource)

    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer:
        """Adds a node that allocates `size` bytes. RuntimeError unless `stream` is capturing."""
        on, size = stream_handle(stream), in_range(size, "size")
        if not is_stream_capturing(on.value):
            raise RuntimeError("GraphMemoryResource cannot allocate on a non-capturing stream")
        pool, context = cu.cuDeviceGetMemPool(self._device_id), context_for_stream(on)
        memory = Handle(cu.cuMemAllocFromPoolAsync(size, pool, on.value), _free, None, context, on)
        memory.device, memory.is_captured = self._device_id, True
        return Buffer._of(memory, size, self)

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType) -> None:
        """Frees an allocation that no Buffer owns: with a node if `stream` is capturing, else in its order."""
        on = stream_handle(stream)
        in_range(size, "size")
        with within(on.context):
            cu.cuMemFreeAsync(as_address(ptr, "ptr"), on.value)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (device_at(self._device_id),)

    def close(self) -> None:
        """Does nothing: the memory is the device's."""

    def trim(self) -> None:
        """Returns to the system the memory that no running or queued graph uses."""
        relaxed(cu.cuDeviceGraphMemTrim, self._device_id)

    @property
    def attributes(self) -> GraphMemoryResourceAttributes:
        """How many bytes the device's graphs use."""
        return GraphMemoryResourceAttributes._of(self._device_id)


def _free(address: int, stream: Handle) -> None:
    try:
        cu.cuMemFreeAsync(address, stream.value)
    except CUDAError as error:
        # Outside a capture there is nothing to free if the graph never ran, or has freed the memory itself.
        if error.status != INVALID_VALUE or is_stream_capturing(stream.value):
            raise

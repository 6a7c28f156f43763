from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from cudakit.core._memory.buffer import Buffer
from cudakit.core._memory.memory_resource import MemoryResource
from cudakit.core._stream.event import Event
from cudakit.core._stream.options import EventOptions
from cudakit.core._stream.protocol import IsStreamType

@disjoint_base
class DeviceBase:
    _id: int
    def _bind(self, ordinal: int) -> None: ...
    memory_resource: MemoryResource
    def create_event(self, options: EventOptions | dict[str, Any] | None = None) -> Event: ...
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...

def speed_up_calls(kind: type, find: Callable[..., DeviceBase]) -> None: ...

from typing_extensions import disjoint_base

from cudakit.core._memory.buffer import Buffer
from cudakit.core._memory.memory_resource import MemoryResource
from cudakit.core._stream.protocol import IsStreamType

@disjoint_base
class Allocator:
    resource: MemoryResource
    def allocate(self, size: int, stream: IsStreamType) -> Buffer: ...

def allocator_of(device: int) -> Allocator: ...

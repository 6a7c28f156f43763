from typing import SupportsInt

from cudakit.core._device.protocol import IsStreamType
from cudakit.core._memory.buffer import Buffer
from cudakit.core._native.resource import Resource

class Pool(Resource):
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...
    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType) -> None: ...

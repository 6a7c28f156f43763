from typing import SupportsInt

from typing_extensions import disjoint_base

from cudakit.core._memory.buffer import Buffer
from cudakit.core._native.errors import CUDAError
from cudakit.core._native.resource import Resource
from cudakit.core._stream.protocol import IsStreamType

@disjoint_base
class Pool(Resource):
    _is_mapped: bool
    def allocate(self, size: int, *, stream: IsStreamType) -> Buffer: ...
    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType) -> None: ...

def with_sizes(error: CUDAError, size: int, device: int) -> CUDAError: ...

from collections.abc import Sequence
from typing import Any, final

from typing_extensions import disjoint_base

from cudakit.core._native.resource import Handle, Resource
from cudakit.core._stream.queueing import HasOperand

@final
class Description(HasOperand):
    numpy_dtype: Any
    device_type: int
    device_id: int
    source: object
    def __init__(self, address: int, device: int, is_readonly: bool, stream: int, owner: object) -> None: ...
    def laid_out(
        self,
        shape: Sequence[int],
        strides: Sequence[int] | None,
        dtype: int,
        itemsize: int,
        numpy_dtype: Any = None,
        is_readonly: bool = False,
    ) -> Description: ...
    def lasting(self) -> Description: ...
    @property
    def owner(self) -> object: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...] | None: ...
    @property
    def dtype(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> int: ...
    @property
    def stream(self) -> int: ...
    @property
    def is_readonly(self) -> bool: ...
    @property
    def is_contiguous(self) -> bool: ...

@disjoint_base
class KnownArray(Resource):
    def _declare(self, description: Description, stream: Handle) -> None: ...

@disjoint_base
class KnownView:
    _description: Description

from collections.abc import Callable, Mapping
from typing import Any, Self, SupportsIndex, SupportsInt, TypeVar

from typing_extensions import Buffer

_M = TypeVar("_M", bound=Memory)

class RangeError(OverflowError, TypeError, ValueError): ...
class LengthError(ValueError, IndexError, RuntimeError, TypeError): ...
class NumberError(TypeError, ValueError): ...

class Memory:
    _codec: Codec
    @property
    def _size(self) -> int: ...
    def _is_code(self) -> bool: ...
    def _pointee(self, offset: int, /) -> Struct | None: ...
    def getPtr(self) -> int: ...

class Handle(Memory):
    def __new__(cls, init_value: SupportsInt | None = 0, _ptr: SupportsIndex = 0) -> Self: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...

class Struct(Memory):
    def __new__(cls, _ptr: SupportsIndex = 0) -> Self: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Record(Struct):
    def __new__(cls, size: int = 1) -> Self: ...

class Exporter:
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Codec:
    def __new__(
        cls,
        /,
        kind: int,
        name: str,
        size: int,
        alignment: int = 8,
        low: int = 0,
        high: int = 0,
        python_class: type = ...,
        lookup: Mapping[Any, Any] = ...,
        item: Codec = ...,
        is_signed: bool = False,
        is_exact: bool = False,
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def python_class(self) -> Any: ...
    def load(self, memory: Memory, offset: int = 0, /) -> Any: ...
    def store(self, memory: Memory, offset: int, value: object, /) -> None: ...

class Field:
    def __new__(
        cls,
        name: str,
        codec: Codec,
        offset: int,
        struct_size: int,
        count_offset: int = 0,
        count_size: int = 0,
        is_output: bool = False,
        /,
    ) -> Self: ...

def block(size: int, /) -> Struct: ...
def view(
    cls: type[_M],
    source: int | Buffer,
    offset: int,
    size: int,
    readonly: bool = False,
    owner: object = None,
    /,
) -> _M: ...
def make_class(name: str, doc: str, base: type, /) -> Any: ...
def seal(cls: type[Memory], /) -> type: ...
def make_function(
    module: str,
    name: str,
    doc: str,
    signature: str,
    parameters: tuple[tuple[int, Codec | dict[int, Codec], int, int, int, int, bool], ...],
    input_names: tuple[str, ...],
    defaults: tuple[int, ...],
    result: Codec | None,
    success: int | None,
    fail: Callable[[Any], object] | None,
    resolve: Callable[[], int],
    may_block: bool,
    /,
) -> Callable[..., Any]: ...
def last_errno() -> int: ...

from collections.abc import Callable
from typing import Any, Self, SupportsInt, final

from typing_extensions import disjoint_base

@final
class Handle:
    device: int
    is_captured: bool
    context: Handle | None
    stream: Handle | None
    parent: Any
    destroy: str | Callable[..., object] | None
    def __init__(
        self,
        value: SupportsInt,
        destroy: str | Callable[..., object] | None = None,
        parent: object = None,
        context: Handle | None = None,
        stream: Handle | None = None,
    ) -> None: ...
    @property
    def value(self) -> int: ...

@disjoint_base
class Resource:
    def _adopt(self, handle: Handle) -> None: ...
    def _use(self) -> Handle: ...
    @property
    def _value(self) -> int: ...
    def close(self) -> None: ...
    @property
    def is_closed(self) -> bool: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, exc_type: object, exc_value: object, traceback: object, /) -> None: ...
    def __hash__(self) -> int: ...

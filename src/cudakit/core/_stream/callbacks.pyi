from collections.abc import Callable
from typing import Any, final

RUN_ONCE: int
GIVE_BACK: int
COPY_ON_HOST: int

@final
class HostFunction:
    def __init__(
        self, callable: Callable[..., object], address: int = 0, data: int = 0, storage: object = None
    ) -> None: ...
    @property
    def callable(self) -> Callable[..., object]: ...
    @property
    def function(self) -> int: ...
    @property
    def argument(self) -> int: ...

def lend(thing: object, hand_over: Callable[[int], Any]) -> Any: ...

from typing import Any, final

from cudakit._tuning.tuner import Tuner

@final
class Dispatcher:
    watched: list[tuple[dict[str, object], str, object]]
    def __init__(self, tuner: Tuner) -> None: ...
    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

from typing import final

@final
class Call:
    def __init__(
        self,
        typed: tuple[int, ...],
        ranked: tuple[int, ...],
        literal: tuple[int, ...],
        following: tuple[int, ...] = ...,
    ) -> None: ...

from typing import final

from cudakit.core._native.resource import Handle

@final
class Mark:
    @property
    def event(self) -> Handle: ...

def count_finished(runs: list[list[Handle]]) -> list[int]: ...

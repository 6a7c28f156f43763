from collections.abc import Sequence
from typing import Self, final

from cudakit.core._compiler.job import Job
from cudakit.core._compiler.signature import Parameter
from cudakit.core._launch.rules import Rule

@final
class Plan:
    def __new__(
        cls, name: str, parameters: Sequence[Parameter], job: Job | None = None, whole: Rule | None = None
    ) -> Self: ...
    @property
    def title(self) -> str: ...
    @property
    def rules(self) -> tuple[Rule, ...]: ...
    def pack(self, values: tuple[object, ...]) -> Arguments: ...

@final
class Arguments:
    @property
    def address(self) -> int: ...
    def kept(self) -> list[object]: ...

"""The base of the exceptions that the libraries with Python-style names raise."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, NoReturn


class StatusError(Exception):
    """A C function failed. `status` is the number that it returned."""

    _statuses: ClassVar[str] = "Result"  # the enum, in the subclass's module, that names them

    def __init__(self, status: int) -> None:
        self.status = int(status)
        super().__init__(self._explain())

    def _explain(self) -> str:
        module = next(cls.__module__ for cls in type(self).__mro__ if StatusError in cls.__bases__)
        return f"{getattr(sys.modules[module], self._statuses)._by_value[self.status].name} ({self.status})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status,), {**vars(self), "args": self.args}

    @classmethod
    def _raise(cls, status: int) -> NoReturn:
        raise cls(status)

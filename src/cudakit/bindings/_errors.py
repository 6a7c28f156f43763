"""The base of the exceptions that the libraries with Python-style names raise."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, NoReturn


class StatusError(Exception):
    """A C function failed. `status` is the number that it returned."""

    _statuses: ClassVar[str] = "Result"  # the enum, in the subclass's module, that names them
    _library: ClassVar[Any] = None  # set where each status has a subclass

    def __init__(self, status: int) -> None:
        self.status = int(status)
        super().__init__(self._explain())

    def _explain(self) -> str:
        return f"{getattr(self._module(), self._statuses)._by_value[self.status].name} ({self.status})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status,), {**vars(self), "args": self.args}

    @classmethod
    def _module(cls) -> Any:
        return sys.modules[next(base.__module__ for base in cls.__mro__ if StatusError in base.__bases__)]

    @classmethod
    def _raise(cls, status: int) -> NoReturn:
        """Raises the subclass that the tables have for the status, if any."""
        library = cls._library
        kinds = library.tables.ERRORS if library else {}
        raise next((library[name] for name in kinds if kinds[name] == status), cls)(status)

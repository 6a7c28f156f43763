"""C enums as integers with names.

The standard library's IntEnum takes over a millisecond to build one of the driver's larger enums.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Self, TypeVar

    _E = TypeVar("_E", bound="Enum")


class _Members(dict[int, "Enum"]):
    """An enum's members by value. A library newer than our tables may return others, which must not raise."""

    enum: type[Enum]

    def __missing__(self, value: int) -> Enum:
        return self.enum._make(f"UNKNOWN_{value}", value)


class _EnumType(type):
    __members__: dict[str, Any]
    _by_value: _Members

    def __iter__(cls) -> Iterator[Any]:
        return iter(cls._by_value.values())

    def __len__(cls) -> int:
        return len(cls._by_value)

    def __contains__(cls, value: object) -> bool:
        return value in cls._by_value

    def __getitem__(cls: type[_E], name: str) -> _E:  # type: ignore[misc]
        member: _E = cls.__members__[name]
        return member

    def __repr__(cls) -> str:
        return f"<enum {cls.__name__!r}>"


class Enum(int, metaclass=_EnumType):
    """An integer with a `name` and a `value`."""

    _name: str

    def __new__(cls, value: int) -> Self:
        if value not in cls._by_value:
            raise ValueError(f"{value} is not a valid {cls.__name__}")
        return cls._by_value[value]  # type: ignore[return-value]

    @classmethod
    def _make(cls, name: str, value: int) -> Self:
        member = int.__new__(cls, value)
        member._name = name
        return member

    @property
    def name(self) -> str:
        return self._name

    @property
    def value(self) -> int:
        return int(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self._name}: {int(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _member, (type(self), int(self))


def _member(enum: type[Enum], value: int) -> Enum:
    return enum._by_value[value]


def make_enum(module: str, name: str, names: tuple[str, ...], values: tuple[int, ...]) -> type[Enum]:
    """If several names have the same value, the first is the member's name and the others are aliases."""
    enum: Any = _EnumType(name, (Enum,), {"__module__": module, "__members__": {}, "_by_value": _Members()})
    enum._by_value.enum = enum
    for label, value in zip(names, values, strict=True):
        if value not in enum._by_value:
            enum._by_value[value] = enum._make(label, value)
        enum.__members__[label] = enum._by_value[value]
        setattr(enum, label, enum._by_value[value])
    return enum  # type: ignore[no-any-return]

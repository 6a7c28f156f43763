"""Reads an `options` argument, which may be its dataclass, a dict of its fields, or None."""

from enum import Enum
from typing import TypeVar

from .errors import ArgumentTypeError

Options = TypeVar("Options")
Member = TypeVar("Member", bound=Enum)


def as_options(kind: type[Options], given: object) -> Options:
    if given is None:
        return kind()
    if isinstance(given, dict):
        return kind(**given)
    if isinstance(given, kind):
        return given
    raise TypeError(f"options must be a {kind.__name__} or a dict, not {type(given).__name__}")


def as_member(kind: type[Member], given: object, name: str) -> Member:
    """The member of an enum that the option `name` gives, as itself or as its value."""
    try:
        return kind(given)
    except ValueError:
        error = ValueError if isinstance(given, str) and issubclass(kind, str) else ArgumentTypeError
        raise error(f"{name} must be one of {[member.value for member in kind]}, not {given!r}") from None

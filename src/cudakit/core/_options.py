"""Reads an `options` argument, which may be its dataclass, a dict of its fields, or None."""

from typing import TypeVar

Options = TypeVar("Options")


def as_options(kind: type[Options], given: object) -> Options:
    if given is None:
        return kind()
    if isinstance(given, dict):
        return kind(**given)
    if isinstance(given, kind):
        return given
    raise TypeError(f"options must be a {kind.__name__} or a dict, not {type(given).__name__}")

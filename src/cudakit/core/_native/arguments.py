"""Reads the numbers that core's methods are given, and names the parameter if one is wrong."""

from __future__ import annotations

import math
from numbers import Real
from operator import index

from .errors import ArgumentRangeError, ArgumentTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LARGEST_SIZE = 2**64 - 1
LARGEST_INT = 2**31 - 1


def wrong_type(name: str, expected: str, given: object) -> ArgumentTypeError:
    kind = "None" if given is None else type(given).__name__
    shown = f"the {kind} {given!r}" if isinstance(given, str | float) else kind
    return ArgumentTypeError(f"{name} must be {expected}, not {shown}")


def as_integer(given: Any, name: str) -> int:
    """A float loses its fraction, as in the reference: programs pass sizes such as `0.8 * free`."""
    if hasattr(given, "__index__"):
        return index(given)
    if isinstance(given, Real) and math.isfinite(given):
        return int(float(given))
    raise wrong_type(name, "an integer", given)


def in_range(given: Any, name: str, lowest: int = 0, highest: int = LARGEST_SIZE) -> int:
    number = given if type(given) is int else as_integer(given, name)
    if not lowest <= number <= highest:
        limit = f"at least {lowest}" if number < lowest else f"at most {highest}"
        raise ArgumentRangeError(f"{name} must be {limit}, not {given}")
    return number


def as_address(given: Any, name: str) -> int:
    """An int, or a handle of the bindings. A float would be a wrong address."""
    is_fraction = isinstance(given, Real) and not hasattr(given, "__index__") and given % 1 != 0
    if is_fraction or not (hasattr(given, "__int__") or hasattr(given, "__index__")):
        raise wrong_type(name, "an address", given)
    return in_range(int(given), name)


def as_handle(given: Any, name: str) -> int:
    """Like `as_address`, but refuses every float, because the driver crashes on a wrong handle."""
    if type(given) is int:  # A test against `Real` is slow, and a launch may come here for each array.
        return in_range(given, name)
    if isinstance(given, Real) and not hasattr(given, "__index__"):
        raise wrong_type(name, "a handle or its address", given)
    return as_address(given, name)


def as_protocol_stream(given: Any, name: str) -> int:
    """A stream in an array protocol. The numbers up to 2 are codes and not handles, so a float may give those."""
    number = int(given)
    return as_handle(given, name) if number > 2 and isinstance(given, (int, Real)) else number

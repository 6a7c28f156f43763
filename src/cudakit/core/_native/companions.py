"""Properties whose value is an object that refers back to its owner."""

from __future__ import annotations

from functools import wraps
from weakref import WeakValueDictionary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Owner = TypeVar("Owner")
    Companion = TypeVar("Companion")


def same_while_held(make: Callable[[Owner], Companion]) -> Callable[[Owner], Companion]:
    """Gives the same object for as long as anything holds it. A cache on the owner would make a cycle."""
    # A companion keeps its owner alive, so the owner's id is not reused while it is a key.
    made: WeakValueDictionary[int, Any] = WeakValueDictionary()

    @wraps(make)
    def get(owner: Owner) -> Companion:
        companion: Companion = made.get(id(owner)) or made.setdefault(id(owner), make(owner))
        return companion

    return get

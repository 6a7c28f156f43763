"""A dict of limited size, in which the process keeps code so as not to load it again."""

from __future__ import annotations

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MOST_KEPT = 1024


class Recent(dict[K, V]):
    """Forgets its oldest entry when it is full."""

    def setdefault(self, key: K, default: V, /) -> V:
        if len(self) >= MOST_KEPT and key not in self:
            self.pop(list(self)[0], None)  # noqa: RUF015 (another thread may be adding)
        return super().setdefault(key, default)

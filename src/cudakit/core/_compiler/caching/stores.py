"""The interface of a program cache, and the one that lives in memory."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Self

from ..entry import Entry
from ..object_code import ObjectCode

Key = bytes | str
Value = bytes | bytearray | memoryview | ObjectCode


def key_bytes(key: Key) -> bytes:
    if not isinstance(key, bytes | str):
        raise TypeError(f"cache keys must be bytes or str, not {type(key).__name__}")
    return key.encode() if isinstance(key, str) else key


def as_entry(value: Value) -> Entry:
    if isinstance(value, ObjectCode):
        return Entry.with_notes(value._read(), **value._contents().as_notes())
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"cache values must be bytes-like or ObjectCode, not {type(value).__name__}")
    return value if isinstance(value, Entry) else Entry(value)


def checked_cap(max_size_bytes: int | None) -> float:
    if max_size_bytes is not None and max_size_bytes <= 0:
        raise ValueError(f"max_size_bytes must be positive or None, not {max_size_bytes}")
    return max_size_bytes or float("inf")


class ProgramCacheResource(ABC):
    """Maps keys to compiled code, for `Program.compile(cache=...)`. Subclass it to keep code elsewhere.

    A str key is the same as its UTF-8 bytes. There is no `in`, as another process could drop the entry
    before it is read: use `get`.
    """

    # Otherwise `Program.compile` stores an entry's notes under a second key.
    _keeps_notes = False

    @abstractmethod
    def __getitem__(self, key: Key) -> bytes:
        """Returns the code, or raises KeyError."""

    @abstractmethod
    def __setitem__(self, key: Key, value: Value) -> None:
        """Stores the code. Of object code in a file, it stores the file's present contents."""

    @abstractmethod
    def __delitem__(self, key: Key) -> None:
        """Removes an entry, or raises KeyError."""

    @abstractmethod
    def __len__(self) -> int:
        """Returns the number of entries."""

    @abstractmethod
    def clear(self) -> None:
        """Removes every entry."""

    def get(self, key: Key, default: bytes | None = None) -> bytes | None:
        """Returns the code, or `default` if there is none."""
        try:
            return self[key]
        except KeyError:
            return default

    def update(self, items: Mapping[Key, Value] | Iterable[tuple[Key, Value]], /) -> None:
        """Stores each of a mapping's items, or each pair."""
        for key, value in items.items() if isinstance(items, Mapping) else items:
            self[key] = value

    def close(self) -> None:  # noqa: B027
        """Releases what a subclass holds open. cudakit's own caches hold nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        self.close()


class InMemoryProgramCache(ProgramCacheResource):
    """A cache for one process, which threads may share.

    Args:
        max_size_bytes: The most code to hold. The least recently used goes first.
    """

    _keeps_notes = True

    def __init__(self, *, max_size_bytes: int | None = None) -> None:
        self._cap = checked_cap(max_size_bytes)
        self._entries: OrderedDict[bytes, Entry] = OrderedDict()
        self._size = 0
        self._lock = threading.RLock()

    def __getitem__(self, key: Key) -> bytes:
        with self._lock:
            self._entries.move_to_end(key_bytes(key))
            return self._entries[key_bytes(key)]

    def __setitem__(self, key: Key, value: Value) -> None:
        entry, key = as_entry(value), key_bytes(key)
        with self._lock:
            self._size -= len(self._entries.pop(key, b""))
            if len(entry) <= self._cap:
                self._entries[key] = entry
                self._size += len(entry)
            while self._size > self._cap:
                self._size -= len(self._entries.popitem(last=False)[1])

    def __delitem__(self, key: Key) -> None:
        with self._lock:
            self._size -= len(self._entries.pop(key_bytes(key)))

    def __len__(self) -> int:
        return len(self._entries)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0

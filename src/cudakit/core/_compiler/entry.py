"""What a cache holds under one key: code, and notes about it."""

from __future__ import annotations

import json
from typing import Any

# It is part of every key and every entry, so that releases with other formats can share a folder.
FORMAT_VERSION = 1


class Entry(bytes):
    """Code that is plain bytes to a cache's users, and carries its notes as JSON, if it has any."""

    notes = b""

    @classmethod
    def of(cls, code: bytes | bytearray | memoryview, notes: bytes) -> Entry:
        entry = cls(code)
        entry.notes = notes
        return entry

    @classmethod
    def with_notes(cls, code: bytes, **notes: object) -> Entry:
        return cls.of(code, json.dumps({"version": FORMAT_VERSION, **notes}, separators=(",", ":")).encode())

    def read_notes(self) -> dict[str, Any] | None:
        """Returns the notes, or None if there are none that this release can read."""
        try:
            notes = json.loads(self.notes.decode())
        except ValueError:
            return None
        return notes if isinstance(notes, dict) and notes.get("version") == FORMAT_VERSION else None

    def __reduce__(self) -> tuple[object, ...]:
        return bytes, (bytes(self),)

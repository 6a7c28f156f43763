"""The program cache on disk.

An entry is one file: the code, its notes, and a trailer. It is written under another name and then
renamed, so a reader sees all of it or none, with no lock. Its modification time is its last use. A writer
locks its own file only to show that it is alive.
"""

from __future__ import annotations

import hashlib
import os
import re
import struct
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from ..._native import platform
from ..entry import FORMAT_VERSION, Entry
from ..folders import cache_folder, make_private, open_private
from .stores import Key, ProgramCacheResource, Value, as_entry, checked_cap, key_bytes

# The size of the notes, a checksum of the file's name and of all before the trailer, and the format.
_TRAILER = struct.Struct("<QI7sB")
_MAGIC = b"cudakit"
# Nothing else in the folder is ours to delete.
_OUR_FILE = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.partial)?")
_ABANDONED_AFTER_NS = 3600 * 10**9
_TALLY_UNIT = 1024
_FIRST_READ = 1 << 16
_swept: set[str] = set()  # A process sweeps a folder at its first write, and when it evicts.


class _File(NamedTuple):
    last_use: int
    size: int
    path: str


def _use(path: str) -> bytes:
    """Reads a file and marks it as used, in half the system calls of a file object: they are most of a hit."""
    descriptor = os.open(path, platform.READ_BINARY)
    try:
        with suppress(OSError):  # A folder that is read-only still gives hits.
            platform.mark_as_used(descriptor, path)
        data = os.read(descriptor, _FIRST_READ)
        if len(data) == _FIRST_READ:
            data += os.read(descriptor, os.fstat(descriptor).st_size)
        return data
    finally:
        os.close(descriptor)


def _is_abandoned(partial: _File) -> bool:
    return not platform.is_held(partial.path) or time.time_ns() - partial.last_use > _ABANDONED_AFTER_NS


class FileStreamProgramCache(ProgramCacheResource):
    """A cache in a folder, which processes may share. An entry that was damaged reads as absent.

    Args:
        path: The folder, made when it is first written to. By default, one in the user's cache folder.
        max_size_bytes: The most to hold. The least recently used goes first.
    """

    _keeps_notes = True

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, max_size_bytes: int | None = None
    ) -> None:
        self._cap = checked_cap(max_size_bytes)
        self._folder = (
            os.path.join(cache_folder(), "program-cache") if path is None else os.path.abspath(path)
        )
        self._entries = os.path.join(self._folder, "entries", "")
        self._tally = os.path.join(self._folder, "cudakit-tally")

    def _locate(self, key: Key) -> tuple[str, int]:
        """Returns an entry's path, and the value that its checksum starts from."""
        digest = hashlib.sha256(key_bytes(key)).digest()
        return self._entries + digest.hex(), zlib.crc32(digest)

    def __getitem__(self, key: Key) -> bytes:
        path, seed = self._locate(key)
        try:
            stored = _use(path)
            notes_size, checksum, magic, version = _TRAILER.unpack(stored[-_TRAILER.size :])
        except (OSError, struct.error):
            raise KeyError(key) from None
        body = memoryview(stored)[: -_TRAILER.size]
        code_size = len(body) - notes_size
        if (magic, version) != (_MAGIC, FORMAT_VERSION) or code_size < 0:
            raise KeyError(key)
        if checksum != zlib.crc32(body, (seed + notes_size) & 0xFFFFFFFF):
            raise KeyError(key)
        return Entry.of(body[:code_size], bytes(body[code_size:]))

    def __setitem__(self, key: Key, value: Value) -> None:
        (path, seed), entry = self._locate(key), as_entry(value)
        body = entry + entry.notes
        if len(body) > self._cap:
            return platform.remove(path)
        checksum = zlib.crc32(body, (seed + len(entry.notes)) & 0xFFFFFFFF)
        make_private(self._entries.rstrip(os.sep))
        if self._entries not in _swept:
            self._sweep()
        partial = f"{path}.{os.urandom(8).hex()}.partial"
        try:
            with open(partial, "xb", opener=open_private) as file:
                platform.hold(file)
                file.write(body + _TRAILER.pack(len(entry.notes), checksum, _MAGIC, FORMAT_VERSION))
                platform.publish(file, path)
        except FileNotFoundError:
            if not os.path.isdir(self._entries):
                raise
            return self.__setitem__(key, value)  # Another process removed it just before it was locked.
        except BaseException:
            platform.remove(partial)
            raise
        self._count(len(body))

    def _sweep(self) -> None:
        """Removes what killed writers left."""
        _swept.add(self._entries)
        for file in self._files(partial=True):
            if _is_abandoned(file):
                platform.remove(file.path)

    def _count(self, size: int) -> None:
        """Keeps to the cap without listing the folder at each write.

        The tally is a file with a byte for each KiB written, since appending needs no lock. It counts
        replaced entries too, so it errs high, and each listing sets it right.
        """
        with open(self._tally, "ab", buffering=0, opener=open_private) as tally:
            before = tally.tell()
            tally.write(bytes(size // _TALLY_UNIT + 1))
            if not before or tally.tell() * _TALLY_UNIT > self._cap:
                tally.truncate(self._evict() // _TALLY_UNIT + 1)

    def _evict(self) -> int:
        """Removes what is over the cap, and what killed writers left. Returns the size that remains."""
        self._sweep()
        files = sorted(self._files(), reverse=True)
        size = sum(file.size for file in files)
        # Going a tenth under the cap spares a large cache a listing at every write.
        goal = self._cap * 0.9 if len(files) > 100 else self._cap
        while size > goal:
            oldest = files.pop()
            platform.remove(oldest.path)
            size -= oldest.size
        return size

    def _files(self, *, partial: bool = False) -> list[_File]:
        files = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._entries) as listing:
            for item in listing:
                if (ours := _OUR_FILE.fullmatch(item.name)) and bool(ours[1]) == partial:
                    with suppress(FileNotFoundError):
                        status = item.stat()
                        files.append(
                            _File(status.st_mtime_ns, max(status.st_size - _TRAILER.size, 0), item.path)
                        )
        return files

    def __delitem__(self, key: Key) -> None:
        try:
            os.unlink(self._locate(key)[0])
        except FileNotFoundError:
            raise KeyError(key) from None

    def __len__(self) -> int:
        return len(self._files())

    def clear(self) -> None:
        for file in self._files():
            platform.remove(file.path)
        self._evict()
        platform.remove(self._tally)

"""Keeps each search's results as a JSON file in the cache folder. It is renamed into place, so no lock is needed."""

from __future__ import annotations

import glob
import hashlib
import json
import os
import warnings
from contextlib import suppress
from typing import NamedTuple

from cudakit.core._compiler.folders import cache_folder, make_private, open_private
from cudakit.core._native.errors import CUDAWarning
from cudakit.core._native.platform import publish

# It is part of each file's name too, so that releases with other formats can share a folder.
FORMAT_VERSION = 1
_OUR_NAME = "[0-9a-f]" * 64 + ".json"


class Key(NamedTuple):
    """What a search was for. `code` is a digest of the function, its kernels, its choices and its options."""

    function: str
    device: str
    arguments: str
    code: str


class Record(NamedTuple):
    """A search's results.

    Attributes:
        kernels: The digests of the kernels that were launched.
        rows: For each candidate, its choices in words, its time, the reason that it was dropped, and its runs.
        warnings: What the search warned of. A file may lack this field.
    """

    key: Key
    kernels: list[str]
    rows: list[tuple[str, float | None, str | None, int]]
    warnings: tuple[str, ...] = ()

    @property
    def best(self) -> int:
        """The index of the fastest row."""
        return min((time, index) for index, (_, time, _, _) in enumerate(self.rows) if time)[1]


def folder() -> str:
    return os.path.join(cache_folder(), "tuned")


def _path(key: Key) -> str:
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, *key]).encode()).hexdigest()
    return os.path.join(folder(), f"{digest}.json")


def _read(path: str) -> Record | None:
    """A file that is damaged, or has another format, reads as absent."""
    with suppress(OSError, KeyError, RecursionError, TypeError, ValueError), open(path, "rb") as file:
        stored = json.load(file)
        if stored["version"] == FORMAT_VERSION:
            rows = [
                (words, time and float(time), reason, int(runs))
                for words, time, reason, runs in stored["rows"]
            ]
            warned = tuple(map(str, stored.get("warnings", ())))
            record = Record(Key(**stored["key"]), [*map(str, stored["kernels"])], rows, warned)
            if any(time for _, time, _, _ in rows) and _path(record.key) == path:
                return record
    return None


def load(key: Key) -> Record | None:
    return _read(_path(key))


def save(record: Record) -> None:
    path = _path(record.key)
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        make_private(folder())
        stored = {"version": FORMAT_VERSION, **record._asdict(), "key": record.key._asdict()}
        with open(partial, "xb", opener=open_private) as file:
            file.write(json.dumps(stored).encode())
            publish(file, path)
    except OSError as error:
        message = (
            f"Tuning results cannot be stored in {folder()}, so the search will be repeated: {error.strerror}"
        )
        warnings.warn(message, CUDAWarning, stacklevel=2)
    finally:
        with suppress(OSError):
            os.unlink(partial)


def _files(pattern: str) -> list[str]:
    return [os.path.join(folder(), name) for name in glob.glob(pattern, root_dir=folder())]


def records() -> list[Record]:
    return sorted(filter(None, map(_read, _files(_OUR_NAME))), key=lambda record: record.key)


def clear() -> int:
    """Returns how many searches there were."""
    whole = _files(_OUR_NAME)
    for path in whole + _files(f"{_OUR_NAME}.*.partial"):
        with suppress(FileNotFoundError):
            os.unlink(path)
    return len(whole)

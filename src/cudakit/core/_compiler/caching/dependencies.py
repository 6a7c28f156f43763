"""The files on which a compile's result depends, and whether they are as they were.

They are the files that it read, and the places where a new file would have changed what it read.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator

from ..._native.platform import changed_ns, decode_path
from ..backends.interface import Include
from ..job import Job
from ..source import encode

# A file's hash, "" where there is no file, or None where there is not even a folder.
States = dict[str, str | None]

_NAMED = re.compile(rb'include\w*\s*\(?\s*[<"]([^>"\n]+)')
_TESTED = re.compile(rb'(?:has_include|HAS_INCLUDE)\w*\s*\(\s*[<"]([^>"\n]+)')
# Code cannot be cached if it uses the clock, or tests for a header whose name comes from a macro.
_UNTRACKABLE = re.compile(rb"__(?:DATE__|TIME__|TIMESTAMP__|has_include\w*\s*\(\s*\w)")


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return None


def _hash(data: bytes | None) -> str:
    return "unreadable" if data is None else hashlib.sha256(data).hexdigest()[:32]


def _is_unchanged(path: str, state: str | None) -> bool:
    if state is None:
        return not os.path.exists(path)
    return _hash(_read(path)) == state if state else not os.path.isfile(path)


def are_unchanged(states: States) -> bool:
    return all(map(_is_unchanged, states, states.values()))


def _earlier_places(path: str, folders: list[str]) -> Iterator[tuple[str, str]]:
    """Yields a folder and a name for each place that may have been tried before `path` was found."""
    for position, folder in enumerate(folders):
        prefix = os.path.join(folder, "")
        if path.startswith(prefix) and not os.path.isabs(name := path[len(prefix) :]):
            yield from ((earlier, name) for earlier in folders[:position])


def _named_places(pattern: re.Pattern[bytes], text: bytes, folders: list[str]) -> Iterator[tuple[str, str]]:
    return ((folder, decode_path(name)) for name in pattern.findall(text) for folder in folders)


def record(
    job: Job, includes: Iterable[Include], automatic: tuple[str, ...], started_ns: int
) -> States | None:
    """Returns the state of all that a finished compile depends on, or None if that cannot be known."""
    bundled = [
        os.path.join(folder, part)
        for folder in job.settings.get("use_bundled_headers", ())
        for part in ("", "cccl")
    ]
    search_path = [*job.settings.get("include_path", ()), *bundled, *automatic]
    toolkit = tuple(os.path.join(folder, "") for folder in (*bundled, *automatic))
    source = b"\n".join([job.code, *map(encode, job.settings.get("define_macro", ()))])
    if job.code_type == "c++" and _UNTRACKABLE.search(source):
        return None
    if not job.may_include:
        return {}
    states: States = {}
    places = set(_named_places(_NAMED, source, [os.path.dirname(job.name), *search_path]))
    for path, nearby in includes:
        places.update(_earlier_places(path, [*nearby, *search_path]))
        if path in states:
            continue
        if (data := _read(path)) is None:
            return None
        states[path] = _hash(data)
        folders = [os.path.dirname(path), *search_path]
        if not path.startswith(toolkit):
            if _UNTRACKABLE.search(data):
                return None
            places.update(_named_places(_NAMED, data, folders))
        elif b"has_include" in data or b"HAS_INCLUDE" in data:
            places.update(_named_places(_TESTED, data, folders))
    _add_places(states, places)
    return None if _any_changed_since(started_ns, states, tuple(bundled)) else states


def _add_places(states: States, places: set[tuple[str, str]]) -> None:
    exists = functools.cache(os.path.exists)
    for folder, name in places:
        # One missing subfolder stands for all the headers that could be under it.
        if not exists(first := os.path.join(folder, name.partition("/")[0] or "/")):
            states[first] = None
        elif (path := os.path.join(folder, name)) not in states:
            states[path] = _hash(_read(path)) if os.path.isfile(path) else ""


def _any_changed_since(moment_ns: int, states: States, exempt: tuple[str, ...]) -> bool:
    """If a file changed during the compile, the compiler may have read other text than was hashed."""
    try:
        files = (path for path, state in states.items() if state and not path.startswith(exempt))
        return any(changed_ns(os.stat(path)) >= moment_ns for path in files)
    except OSError:
        return True

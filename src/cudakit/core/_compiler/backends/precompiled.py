"""Precompiled headers for sources that are compiled again and again, as templates are.

NVRTC can read one only in the process that wrote it, and CUB's takes 300 MB. So they are temporary files, and few.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable

from ..._native.platform import changed_ns
from ..job import Job
from .interface import Include

MOST_KEPT = 2
# NVRTC's default of 256 MiB is too small for CUB. The rest is address space that is never touched.
HEAP_BYTES = 1 << 30
QUIET = ("--pch-messages=false", "--pch-verbose=false", "--diag-suppress=630,2226,20283")

# NVRTC precompiles the directives before the first declaration, and gives up at a `#line`.
_OPENING = re.compile(rb"(?:\s+|//.*|/\*(?s:.*?)\*/|#(?!\s*line)(?:\\\r?\n|.)*)*+")
_SLOW_INCLUDE = re.compile(rb'#\s*include\s*[<"](?:cub/|cuda/|cute/|cutlass/|thrust/|cooperative_groups)')

lock = threading.Lock()
_kept: dict[object, Precompiled] = {}


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, changed_ns(status)


class Precompiled:
    """The precompiled form of the directives at the top of a source, and the headers that went into it."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="cudakit-headers-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self._path = os.path.join(folder, "opening.pch")
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self.includes: set[Include] | None = None

    def flags(self) -> tuple[str, ...]:
        if self.includes is None:
            return (f"--create-pch={self._path}", *QUIET)
        return (f"--use-pch={self._path}", *QUIET) if os.path.exists(self._path) else ()

    def note(self, includes: Iterable[Include]) -> set[Include]:
        """Returns all that a compile read: its trace leaves out what was precompiled."""
        if self.includes is None:
            self.includes = set(includes)
            self._stamps = {path: _stamp(path) for path, _ in self.includes}
        return self.includes.union(includes)

    def is_stale(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def for_job(job: Job) -> Precompiled | None:
    """Returns the precompiled header that suits a job, if its headers are slow. Hold `lock`."""
    opening = found[0] if (found := _OPENING.match(job.code)) else b""
    if not _SLOW_INCLUDE.search(opening) or job.code[len(opening) :].startswith(b"#"):
        return None
    key = opening, job.name, repr(job.settings), os.getpid()
    known = _kept.pop(key, None)
    try:
        _kept[key] = known = known if known and not known.is_stale() else Precompiled()
    except OSError:
        return None
    for oldest in list(_kept)[:-MOST_KEPT]:
        del _kept[oldest]
    return known

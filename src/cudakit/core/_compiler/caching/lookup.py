"""Runs a compile, unless a cache holds its result."""

from __future__ import annotations

import functools
import os
import time
import warnings
import zlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from cudakit._environment import envvar_bool

from ..._native.errors import CUDAWarning
from ..backends.choice import backend_for
from ..backends.interface import Backend, Output
from ..backends.nvrtc import Nvrtc
from ..contents import UNKNOWN, Contents
from ..entry import Entry
from ..folders import cache_folder
from ..job import Job
from . import dependencies, keys, sources
from .disk import FileStreamProgramCache
from .stores import ProgramCacheResource

DEFAULT_CAP = 1 << 30
_BYPASSING = frozenset({"no_cache", *keys.SIDE_EFFECTS, *keys.PRECOMPILED})
_NOTES_SUFFIX = b" notes"
_unwritable: set[object] = set()

# The tuner's hook. It is called before each compile, and returns the result if another process made it.
stand_in: ContextVar[Callable[[Job], Output | None] | None] = ContextVar("stand_in", default=None)


def is_enabled() -> bool:
    return envvar_bool("CUDAKIT_CACHE", default=True)


def default_cache() -> FileStreamProgramCache:
    """Returns the cache that compiles use unless they are given another."""
    setting = os.environ.get("CUDAKIT_CACHE_DIR")
    return _default_cache(setting, None if setting else os.environ.get("XDG_CACHE_HOME"))


@functools.lru_cache(maxsize=1)
def _default_cache(*environment: str | None) -> FileStreamProgramCache:
    return FileStreamProgramCache(os.path.join(cache_folder(), "compiled"), max_size_bytes=DEFAULT_CAP)


def fetch(job: Job) -> Output | None:
    """Returns the job's result if the default cache has it."""
    if not (is_enabled() and _BYPASSING.isdisjoint(job.settings)):
        return None
    backend = backend_for(job)
    job = sources.with_source_file(job) if isinstance(backend, Nvrtc) else job
    return _fetch(default_cache(), keys.default_key(job, backend.identity(job)), job, backend)


def compile_or_fetch(job: Job, cache: ProgramCacheResource | None) -> Output:
    if (
        (ask := stand_in.get())
        and cache is None
        and _BYPASSING.isdisjoint(job.settings)
        and (made := ask(job))
    ):
        return made
    backend = backend_for(job)
    if cache is None and is_enabled() and isinstance(backend, Nvrtc):
        job = sources.with_source_file(job)
    if cache is not None:
        if not hasattr(cache, "get"):
            raise TypeError(f"cache must be a ProgramCacheResource or None, not {type(cache).__name__}")
        keys.refuse(job, keys.SIDE_EFFECTS, ": a hit would skip its side effect")
        keys.refuse(job, keys.PRECOMPILED, " by cache=: use make_program_cache_key with an extra_digest")
        key = keys.key_of(job, backend.identity(job).portable)
        if found := _fetch(cache, key, job, backend):
            return found._replace(log="")
    elif is_enabled() and _BYPASSING.isdisjoint(job.settings):
        cache, key = default_cache(), keys.default_key(job, backend.identity(job))
        if found := _fetch(cache, key, job, backend):
            return found
    else:
        return backend.compile(job, trace_includes=False)
    started_ns = time.time_ns()
    output = backend.compile(job, trace_includes=True)
    if output.includes is not None:
        folders = backend.automatic_folders(job)
        if (files := dependencies.record(job, output.includes, folders, started_ns)) is not None:
            notes = {**output.contents.as_notes(), "log": output.log, "folders": folders, "files": files}
            _store(cache, key, output.code, notes)
    return output


def _fetch(cache: ProgramCacheResource, key: bytes, job: Job, backend: Backend) -> Output | None:
    if not (entry := cache.get(key)):
        return None
    code = bytes(entry)
    if not isinstance(entry, Entry):
        entry = Entry.of(code, bytes(cache.get(key + _NOTES_SUFFIX) or b""))
    notes = entry.read_notes() or {}
    if "checksum" in notes and notes["checksum"] != zlib.crc32(code):
        return None
    if "files" in notes:
        is_fresh = tuple(notes["folders"]) == backend.automatic_folders(job)
        if not (is_fresh and dependencies.are_unchanged(notes["files"])):
            return None
    elif job.may_include:  # It was stored by hand, and nothing says which headers it was made from.
        return None
    if "contents" in notes:
        contents = Contents.in_notes(notes)
    else:
        contents = Contents.in_ptx(code) if job.target == "ptx" else UNKNOWN
    if not all(expression in contents.symbols for expression in job.expressions):
        return None
    return Output(code, notes.get("log", ""), contents)


def _store(cache: ProgramCacheResource, key: bytes, code: bytes, notes: dict[str, Any]) -> None:
    try:
        if getattr(cache, "_keeps_notes", False):
            cache[key] = Entry.with_notes(code, **notes)
        else:
            cache[key + _NOTES_SUFFIX] = Entry.with_notes(code, checksum=zlib.crc32(code), **notes).notes
            cache[key] = code
    except OSError as error:
        if (place := getattr(cache, "_folder", type(cache).__name__)) not in _unwritable:
            _unwritable.add(place)
            message = f"Compiled code cannot be cached in {place}, so it will be compiled again: {error}"
            warnings.warn(message, CUDAWarning, stacklevel=4)

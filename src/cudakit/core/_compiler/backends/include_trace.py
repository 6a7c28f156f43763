"""Learns which files a compile has included, from a list that NVRTC writes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..._native import platform
from ..job import Job
from .interface import Include

# NVRTC's own headers, which it reads first and last. They are not files.
FIRST_HEADER, _LAST_HEADER = "__nv_nvrtc_builtin_header.h", "__nv_name_map"


@contextmanager
def trace_file(is_wanted: bool) -> Iterator[str]:
    """Gives an unguessable path where NVRTC can list the includes, or "" if no list is wanted."""
    path = ""
    if is_wanted:
        import tempfile

        # NVRTC creates the file. If it had to empty one of ours, ext4 would flush it, for 1% of a compile.
        with suppress(FileNotFoundError):
            path = os.path.join(tempfile.gettempdir(), f"cudakit-includes-{os.urandom(16).hex()}")
    try:
        yield path
    finally:
        with suppress(OSError):
            os.unlink(path)


def read_trace(path: str, job: Job, is_precompiled: bool) -> set[Include] | None:
    """Reads a line for each include, indented by its depth. The flags that ask for it are undocumented."""
    try:
        with open(path, "rb") as file:
            lines = platform.decode_path(file.read()).splitlines()
    except OSError:
        return None
    if is_precompiled and lines[:1] != [FIRST_HEADER]:
        lines.insert(0, FIRST_HEADER)
    if lines[:1] != [FIRST_HEADER] or lines[-1] != _LAST_HEADER:
        return None
    includes = set()
    # For each depth, where a quoted include is searched first. `pre_include` searches the working folder.
    nearby = [(os.path.dirname(job.name), *[""] * ("pre_include" in job.settings))]
    for line in lines[1:-1]:
        included = line.lstrip(" ")
        del nearby[len(line) - len(included) + 1 :]
        includes.add(Include(included, nearby[-1]))
        nearby.append((os.path.dirname(included),))
    return includes

"""The folders that are searched for headers after the user's own, and advice when one is missing."""

from __future__ import annotations

import codecs
import functools
import os
import re

from cudakit.pathfinder._catalogue import HEADERS
from cudakit.pathfinder._headers import find_nvidia_header_directory, kernel_header_sets
from cudakit.pathfinder._toolkit import toolkit

from .flags import Settings

_HERE = os.path.dirname(__file__)
# cudakit's own headers, which serve both devices.
OURS = os.path.join(os.path.dirname(os.path.dirname(_HERE)), "include")
# For the toolkit's headers that NVRTC cannot compile, and for the host's, which it lacks.
OVERRIDES = os.path.join(_HERE, "overrides")
STAND_INS = os.path.join(_HERE, "include")
_FAULTY_START = re.compile(r"^(.+)\(1\): error: unrecognized token$", re.MULTILINE)
_MISSING = re.compile(r'open source file "([^"]+)"')
# Libraries with headers for kernels, by the start of those headers' names.
_LIBRARIES = {"curand": "curand", "cutlass/": "cutlass", "cute/": "cute"}


@functools.cache
def _toolkit_then_stand_ins() -> tuple[str, ...]:
    folders = dict.fromkeys(header_set.folder for header_set in kernel_header_sets() if header_set.folder)
    if curand := find_nvidia_header_directory("curand"):
        folders[curand] = None
    # Debian puts the toolkit's headers in /usr/include, whose C library NVRTC cannot compile.
    with_libc = [folder for folder in folders if os.path.exists(os.path.join(folder, "stdint.h"))]
    return (*(folder for folder in folders if folder not in with_libc), STAND_INS, *with_libc)


def automatic_folders(settings: Settings) -> tuple[str, ...]:
    """Returns the folders to add to the include path."""
    return (
        OURS,
        OVERRIDES,
        *((STAND_INS,) if "use_bundled_headers" in settings else _toolkit_then_stand_ins()),
    )


def _is_marked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    except OSError:
        return False


def advice(log: str) -> str:
    """Returns what to do about a failed include, as lines to follow the log, or ""."""
    if marked := sorted(filter(_is_marked, set(_FAULTY_START.findall(log)))):
        return (
            f"\nNVRTC cannot read a header that starts with a byte-order mark: {', '.join(marked)}. "
            "Save it as plain UTF-8."
        )
    if "cub/util_type.cuh" in log and 'open source file "iostream"' in log:
        return "\nCUDA 12.4's CUB is for nvcc only. To get a later one: pip install -U nvidia-cuda-cccl-cu12"
    if not (missing := _MISSING.search(log)):
        return ""
    for start, library in _LIBRARIES.items():
        if missing[1].startswith(start):
            if folder := find_nvidia_header_directory(library):
                return "" if library == "curand" else f"\nAdd {folder} to include_path."
            command = toolkit().install_command(HEADERS[library][0])
            return f"\n{missing[1]} is not installed. To get it: {command}"
    return "".join(
        f"\nCUDA's {header_set.name} headers are not installed. To get them: {header_set.install_command}"
        for header_set in kernel_header_sets()
        if not header_set.folder
    )

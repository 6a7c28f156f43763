"""Finds header folders: one library's, or all that a kernel's includes need."""

import functools
import os

from ._catalogue import COMPILER_LIBRARIES, HEADERS, KERNEL_HEADERS, LIBRARIES, Package
from ._floors import dotted
from ._results import LocatedHeaderDir
from ._toolkit import nvrtc_version, toolkit

_MUST_MATCH_COMPILER = {
    *(LIBRARIES[name].package for name in COMPILER_LIBRARIES),
    *(package for package, _ in KERNEL_HEADERS.values()),
    HEADERS["nvcc"][0],
}


@functools.cache
def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    """The include folder of a library, such as "cudart" or "cccl", and its origin; None if it is absent.

    Raises RuntimeError for an unknown name, and ToolkitError if `CUDAKIT_TOOLKIT` is wrong.
    """
    if libname not in HEADERS:
        raise RuntimeError(f"unknown header set {libname!r}; choose from {', '.join(sorted(HEADERS))}")
    return _locate(*HEADERS[libname])


def find_nvidia_header_directory(libname: str) -> str | None:
    """As `locate_nvidia_header_directory`, but only the path."""
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


def _locate(package: Package, header: str) -> LocatedHeaderDir | None:
    found = toolkit().find(package, "header", [header], strict=package in _MUST_MATCH_COMPILER)
    if not found:
        return None
    folder = found.path.removesuffix(os.path.normpath(header))
    return LocatedHeaderDir(os.path.realpath(folder), found.install.found_via)


class HeaderSet:
    """One of "runtime", "crt" and "cccl". `folder` is None if it is missing; `install_command` gets it."""

    def __init__(self, name: str, located: LocatedHeaderDir | None, install_command: str) -> None:
        self.name = name
        self.folder = located.abs_path if located else None
        self.found_via = located.found_via if located else None
        self.install_command = install_command


@functools.cache
def kernel_header_sets() -> tuple[HeaderSet, ...]:
    """The sets for the chosen NVRTC: each from beside it, else from any install of the same major."""
    chosen = toolkit()
    version = chosen.nvrtc and nvrtc_version(chosen.nvrtc.path, chosen.nvrtc.major)
    sets = []
    for name, (package, header) in KERNEL_HEADERS.items():
        command = f"{chosen.install_command(package)}"
        if version and name != "cccl":  # CCCL's wheels are numbered apart from the toolkit's.
            command += f"~={dotted(version)}.0"
        sets.append(HeaderSet(name, _locate(package, header), command))
    return tuple(sets)

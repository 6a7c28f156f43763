"""Finds header folders: one library's, or all that a kernel's includes need."""

import functools
import os

from cudakit.pathfinder._catalogue import COMPILER_LIBRARIES, HEADERS, KERNEL_HEADERS, LIBRARIES, Package
from cudakit.pathfinder._copies import nvrtc_version
from cudakit.pathfinder._floors import dotted
from cudakit.pathfinder._results import LocatedHeaderDir
from cudakit.pathfinder._toolkit import toolkit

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


_complete: tuple[HeaderSet, ...] = ()


def kernel_header_sets() -> tuple[HeaderSet, ...]:
    """Finds each header set for the chosen NVRTC, in its own install or another of the same major version.

    While a set is missing, every call searches again, so that installing it needs no restart.
    """
    global _complete
    sets = _complete or tuple(map(_header_set, KERNEL_HEADERS))
    if all(header_set.folder for header_set in sets) and toolkit().nvrtc:
        _complete = sets
    return sets


def _header_set(name: str) -> HeaderSet:
    package, header = KERNEL_HEADERS[name]
    chosen = toolkit(for_nvrtc=True)
    command = f"{chosen.install_command(package)}"
    # CCCL's version numbers are independent of the toolkit's.
    if name != "cccl" and chosen.nvrtc and (version := nvrtc_version(chosen.nvrtc)):
        command += f"~={dotted(version)}.0"
    return HeaderSet(name, _locate(package, header), command)

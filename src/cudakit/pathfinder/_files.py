"""Finds static libraries, bitcode libraries and tools."""

import functools
import os
from collections.abc import Collection

from cudakit.pathfinder import _platform
from cudakit.pathfinder._catalogue import BITCODE_LIBRARIES, STATIC_LIBRARIES, TOOLS, Package
from cudakit.pathfinder._errors import BitcodeLibNotFoundError, StaticLibNotFoundError
from cudakit.pathfinder._results import LocatedBitcodeLib, LocatedStaticLib
from cudakit.pathfinder._toolkit import toolkit


@functools.cache
def locate_static_lib(name: str) -> LocatedStaticLib:
    """Finds one of `SUPPORTED_STATIC_LIBS`. Raises StaticLibNotFoundError; ValueError for other names."""
    _check_name("static library", name, STATIC_LIBRARIES)
    filename = _platform.host.static_library.format(name)
    path, found_via = _locate(STATIC_LIBRARIES[name], "static", filename, StaticLibNotFoundError)
    return LocatedStaticLib(name, path, filename, found_via)


def find_static_lib(name: str) -> str:
    """As `locate_static_lib`, but only the path."""
    return locate_static_lib(name).abs_path


@functools.cache
def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    """Finds one of `SUPPORTED_BITCODE_LIBS`. Raises BitcodeLibNotFoundError; ValueError for other names."""
    _check_name("bitcode library", name, BITCODE_LIBRARIES)
    package, filename = BITCODE_LIBRARIES[name]
    path, found_via = _locate(package, "bitcode", filename, BitcodeLibNotFoundError)
    return LocatedBitcodeLib(name, path, filename, found_via)


def find_bitcode_lib(name: str) -> str:
    """As `locate_bitcode_lib`, but only the path."""
    return locate_bitcode_lib(name).abs_path


@functools.cache
def find_nvidia_binary_utility(utility_name: str) -> str | None:
    """The path of one of `SUPPORTED_BINARY_UTILITIES`, or None. Raises ValueError for another name.

    The search covers NVIDIA's installs, not `PATH`.
    """
    _check_name("tool", utility_name, TOOLS)
    filenames = [pattern.format(utility_name) for pattern in _platform.host.executables]
    found = toolkit().find(TOOLS[utility_name], "tool", filenames, strict=False)
    return os.path.realpath(found.path) if found else None


def _check_name(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")


def _locate(package: Package, kind: str, filename: str, error: type[Exception]) -> tuple[str, str]:
    chosen = toolkit()
    # The toolkit's archives and bitcode are linked with the compiler's output, so they must match it.
    if not (found := chosen.find(package, kind, [filename], strict=package.in_toolkit)):
        raise error(chosen.not_found(package, [filename], chosen.major if package.in_toolkit else None))
    return os.path.realpath(found.path), found.install.found_via

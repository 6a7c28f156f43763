"""Finds dynamic libraries, and loads them after their dependencies."""

import itertools
import os

from cudakit.pathfinder import _platform
from cudakit.pathfinder._catalogue import COMPILER_LIBRARIES, DRIVER, LIBRARIES, MAJORS, Package
from cudakit.pathfinder._copies import Found, already_loaded, copies, nvrtc_builtins
from cudakit.pathfinder._driver import open_driver_library
from cudakit.pathfinder._errors import (
    DynamicLibNotAvailableError,
    DynamicLibNotFoundError,
    DynamicLibUnknownError,
)
from cudakit.pathfinder._installs import library_files, loader_installs
from cudakit.pathfinder._results import LoadedDL, LocatedDynamicLib
from cudakit.pathfinder._toolkit import VARIABLE, lock, toolkit

_by_name: dict[str, LoadedDL] = {}
_by_path: dict[str, LoadedDL] = {}


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Loads a library, such as "nvrtc" or "cudss", after those that it needs. It stays loaded.

    A copy that the process already holds is used. Otherwise the search covers the chosen toolkit,
    wheels, conda, the system loader's path, `CUDA_PATH` or `CUDA_HOME`, and the usual install folders.

    Raises DynamicLibNotFoundError, or its subclass for a name that is unknown or not made for this
    system, and ToolkitError if `CUDAKIT_TOOLKIT` is wrong.
    """
    with lock:
        if libname not in _by_name:
            opened = open_driver_library(libname) if _package_of(libname) is DRIVER else None
            _by_name[libname] = opened or _load(libname, find(libname))
        return _by_name[libname]


def locate_nvidia_dynamic_lib(libname: str) -> LocatedDynamicLib:
    """Finds the file that `load_nvidia_dynamic_lib` would load, without loading it. Raises as that does."""
    with lock:
        if loaded := _by_name.get(libname):
            path, found_via = loaded.abs_path, loaded.found_via
        else:
            found = find(libname)
            path = found.path
            found_via = _by_path[path].found_via if path in _by_path else found.found_via
    return LocatedDynamicLib(libname, path, os.path.basename(path), found_via)


def _package_of(name: str) -> Package:
    if name not in LIBRARIES:
        raise DynamicLibUnknownError(f"unknown library {name!r}; choose from {', '.join(sorted(LIBRARIES))}")
    if not library_files(name, MAJORS[0]):
        raise DynamicLibNotAvailableError(f"NVIDIA does not make {name} for {_platform.host.name}")
    return LIBRARIES[name].package


def find(name: str, dependant: Found | None = None) -> Found:
    """Finds a library for the chosen toolkit.

    If `dependant` needs it, the search starts in that library's install and uses its major CUDA version.
    """
    package = _package_of(name)
    if package is DRIVER:
        return _find_in_driver(name)
    chosen = toolkit(for_nvrtc=name == "nvrtc" and not dependant)
    majors = [dependant.major] if dependant else chosen.majors(strict=name in COMPILER_LIBRARIES)
    if (nvrtc := chosen.nvrtc) and nvrtc.major in majors:
        if name == "nvrtc":
            return nvrtc
        # A folder that the user named outranks even a copy that is already loaded.
        if nvrtc.install.found_via == VARIABLE and (path := nvrtc.install.find_library(name, nvrtc.major)):
            return Found(path, nvrtc.install, nvrtc.major)
    for candidate in majors:
        if found := already_loaded(name, candidate):
            return found
    for candidate in majors:
        for install in itertools.chain([dependant.install] if dependant else [], chosen.installs(package)):
            if path := install.find_library(name, candidate):
                return Found(path, install, candidate)
    filenames = [filename for candidate in majors for filename in library_files(name, candidate)]
    only_major = majors[0] if len(majors) == 1 else None
    raise DynamicLibNotFoundError(chosen.not_found(package, filenames, only_major))


def _find_in_driver(name: str) -> Found:
    major = MAJORS[0]  # The driver's file names are the same for all.
    folders = loader_installs()
    if found := next(copies(folders, name, (major,)), None):
        return found
    (filename,) = library_files(name, major)
    raise DynamicLibNotFoundError(
        f"{filename} was not found. It is part of NVIDIA's display driver, which pip cannot install. "
        f"Searched: {', '.join(folder.root for folder in folders)}"
    )


def _load(name: str, found: Found) -> LoadedDL:
    if found.path not in _by_path:
        if found.is_loaded:
            _open_builtins(name, found)
        handle = _platform.host.open(found.path) if found.is_loaded else _open(name, found)
        _by_path[found.path] = LoadedDL(found.path, found.is_loaded, handle, found.found_via)
    return _by_path[found.path]


def _open_builtins(name: str, found: Found) -> None:
    # NVRTC opens its builtins library by name, and NVRTC 13.0 from the wheel does not look in its own folder.
    if name == "nvrtc" and (builtins := nvrtc_builtins(found)):
        _platform.host.open(builtins)


def _open(name: str, found: Found, *, is_retry: bool = False) -> int:
    # Releases differ in what they need, so a missing dependency is an error only if the load then fails.
    missing = []
    for needed in LIBRARIES[name].needs:
        try:
            _load(needed, find(needed, found))
        except DynamicLibNotFoundError as error:
            missing.append(f"{name} needs {needed}: {error}")
    try:
        _open_builtins(name, found)
        return _platform.host.open(found.path)
    except OSError as error:
        # A file name such as libcudss.so.1 does not show its CUDA version, but the loader's error names a
        # missing dependency that does.
        major = _major_named(LIBRARIES[name].needs, str(error))
        if major and major != found.major and not is_retry and major in toolkit().majors(strict=False):
            return _open(name, Found(found.path, found.install, major), is_retry=True)
        lines = (f"{found.path} was found but does not load: {error}", *missing[:1])
        raise DynamicLibNotFoundError("\n".join(lines)) from None


def _major_named(names: list[str], complaint: str) -> int | None:
    named = {m for m in MAJORS for name in names if any(file in complaint for file in library_files(name, m))}
    return named.pop() if len(named) == 1 else None

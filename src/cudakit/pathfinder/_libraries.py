"""Finds dynamic libraries, and loads them after their dependencies."""

import contextlib
import os

from . import _platform
from ._catalogue import COMPILER_LIBRARIES, DRIVER, LIBRARIES, MAJORS
from ._errors import DynamicLibNotAvailableError, DynamicLibNotFoundError, DynamicLibUnknownError
from ._installs import ALREADY_LOADED, LoaderFolder, library_files, loader_installs
from ._results import LoadedDL, LocatedDynamicLib
from ._toolkit import VARIABLE, Found, already_loaded, lock, nvrtc_builtins, toolkit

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
            _by_name[libname] = _load(libname, _find(libname))
        return _by_name[libname]


def locate_nvidia_dynamic_lib(libname: str) -> LocatedDynamicLib:
    """Finds the file that `load_nvidia_dynamic_lib` would load, without loading it. Raises as that does."""
    with lock:
        if loaded := _by_name.get(libname):
            path, found_via = loaded.abs_path, loaded.found_via
        else:
            found = _find(libname)
            path = found.path
            found_via = _by_path[path].found_via if path in _by_path else found.install.found_via
    return LocatedDynamicLib(libname, path, os.path.basename(path), found_via)


def _find(name: str, major: int | None = None) -> Found:
    """Finds a library for the chosen toolkit or, as a dependency, for its dependant's major."""
    if name not in LIBRARIES:
        raise DynamicLibUnknownError(f"unknown library {name!r}; choose from {', '.join(sorted(LIBRARIES))}")
    if not library_files(name, MAJORS[0]):
        raise DynamicLibNotAvailableError(f"NVIDIA does not make {name} for {_platform.host.name}")
    package = LIBRARIES[name].package
    if package is DRIVER:
        return _find_in_driver(name)
    chosen = toolkit()
    majors = [major] if major else chosen.majors(strict=name in COMPILER_LIBRARIES)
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
        for install in chosen.installs(package):
            if path := install.find_library(name, candidate):
                return Found(path, install, candidate)
    filenames = [filename for candidate in majors for filename in library_files(name, candidate)]
    raise DynamicLibNotFoundError(
        chosen.not_found(package, filenames, majors[0] if len(majors) == 1 else None)
    )


def _find_in_driver(name: str) -> Found:
    major = MAJORS[0]  # The driver's file names are the same for all.
    if found := already_loaded(name, major):
        return found
    folders = loader_installs()
    for folder in folders:
        if path := folder.find_library(name, major):
            return Found(path, folder, major)
    (filename,) = library_files(name, major)
    raise DynamicLibNotFoundError(
        f"{filename} was not found. It is part of NVIDIA's display driver, which pip cannot install. "
        f"Searched: {', '.join(folder.root for folder in folders)}"
    )


def _load(name: str, found: Found) -> LoadedDL:
    if found.path in _by_path:
        return _by_path[found.path]
    was_loaded = found.install.found_via == ALREADY_LOADED
    if not was_loaded:
        _load_dependencies(name, found.major)
    # The loader knows more than its folders show, such as which of two driver builds suits this process.
    by_name = LIBRARIES[name].package is DRIVER and isinstance(found.install, LoaderFolder)
    target = os.path.basename(found.path) if by_name else found.path
    try:
        if name == "nvrtc" and (builtins := nvrtc_builtins(found.path, found.major)):
            _platform.host.open(builtins)
        handle = _platform.host.open(target)
    except OSError as error:
        raise DynamicLibNotFoundError(f"{found.path} was found but does not load: {error}") from error
    path = (by_name and _platform.host.loaded_path(target)) or found.path
    _by_path[path] = LoadedDL(path, was_loaded, handle, found.install.found_via)
    return _by_path[path]


def _load_dependencies(name: str, major: int) -> None:
    library = LIBRARIES[name]
    for needed in library.needs:
        try:
            _load(needed, _find(needed, major))
        except DynamicLibNotFoundError as error:
            raise DynamicLibNotFoundError(f"{name} needs {needed}: {error}") from None
    for optional in library.uses:
        with contextlib.suppress(DynamicLibNotFoundError):
            _load(optional, _find(optional, major))

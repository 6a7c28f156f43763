"""Lists the copies of a library that are loaded or installed, without loading any."""

import functools
import os
from collections.abc import Iterable, Iterator

from cudakit.pathfinder import _platform
from cudakit.pathfinder._catalogue import LIBRARIES
from cudakit.pathfinder._floors import Version
from cudakit.pathfinder._installs import (
    ALREADY_LOADED,
    Install,
    Wheels,
    install_around,
    installs,
    library_files,
)


class Found:
    """A file, the install that it is part of, and the CUDA major that it was built for."""

    def __init__(self, path: str, install: Install, major: int, *, is_loaded: bool = False) -> None:
        self.is_loaded = is_loaded
        self.found_via = ALREADY_LOADED if is_loaded else install.found_via
        self.path = path
        self.install = install
        self.major = major


def already_loaded(name: str, major: int) -> Found | None:
    for filename in library_files(name, major):
        if path := _platform.host.loaded_path(filename):
            return Found(path, _install_of(path, name), major, is_loaded=True)
    return None


def _install_of(path: str, name: str) -> Install:
    """Returns the install of a library that other code loaded, with the `found_via` a search would give."""
    around = install_around(os.path.dirname(path), "system-ctk-root")
    for install in installs(LIBRARIES[name].package):
        if type(install) is type(around) and os.path.realpath(install.root) == os.path.realpath(around.root):
            return install_around(os.path.dirname(path), install.found_via)
    return install_around(os.path.dirname(path), "site-packages") if isinstance(around, Wheels) else around


def copies(places: Iterable[Install], name: str, majors: tuple[int, ...]) -> Iterator[Found]:
    """Yields the copies of a library that are already loaded, and then the copies in these places."""
    yield from filter(None, (already_loaded(name, major) for major in majors))
    yield from copies_in(places, name, majors)


def copies_in(places: Iterable[Install], name: str, majors: tuple[int, ...]) -> Iterator[Found]:
    for install in places:
        for major in majors:
            if path := install.find_library(name, major):
                yield Found(path, install, major)


@functools.lru_cache(maxsize=1)
def nvrtc_builtins(nvrtc: Found) -> str | None:
    """The library beside NVRTC that it opens by name at its first compile."""
    prefix = _platform.host.nvrtc_builtins.format(major=nvrtc.major)
    return next(iter(_platform.newest_first(os.path.dirname(nvrtc.path), prefix)), None)


def nvrtc_version(nvrtc: Found) -> Version | None:
    """NVRTC's version, read from the name of its builtins so that nothing is loaded."""
    prefix = _platform.host.nvrtc_builtins.format(major=nvrtc.major)
    minor = (nvrtc_builtins(nvrtc) or "").rpartition(prefix)[2].partition(".")[0]
    return (nvrtc.major, int(minor)) if minor.isdecimal() else None

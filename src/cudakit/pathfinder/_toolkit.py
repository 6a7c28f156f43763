"""Chooses one toolkit for the process, so that NVRTC, nvJitLink and the headers match and suit the driver."""

import os
from _thread import RLock
from collections.abc import Iterable, Iterator

from cudakit.pathfinder._catalogue import COMPILER_LIBRARIES, LIBRARIES, MAJORS, Package
from cudakit.pathfinder._copies import Found, copies, copies_in, nvrtc_version
from cudakit.pathfinder._driver import driver_version
from cudakit.pathfinder._errors import ToolkitError
from cudakit.pathfinder._floors import floor
from cudakit.pathfinder._installs import (
    Install,
    Tree,
    Wheels,
    install_around,
    installs,
    library_files,
)

VARIABLE = "CUDAKIT_TOOLKIT"

# Guards every choice that is made only once. A fork waits for this lock, so a child never inherits it locked.
lock = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Toolkit:
    """The choice: a CUDA major, and the NVRTC whose install is searched first. Either may be missing."""

    def __init__(self, major: int | None, nvrtc: Found | None, override: str) -> None:
        self.major = major
        self.nvrtc = nvrtc
        self.override = override

    def majors(self, *, strict: bool) -> list[int]:
        """The majors to search. Only files that need not match the compiler may come from another."""
        if self.major and (strict or self.override):
            return [self.major]
        return sorted(MAJORS, key=lambda major: major != self.major)

    def installs(self, package: Package) -> Iterator[Install]:
        if self.nvrtc:
            yield self.nvrtc.install
            if self.nvrtc.install.found_via == "system-search":
                yield install_around(os.path.dirname(self.nvrtc.path), "system-ctk-root")
        yield from installs(package)

    def find(self, package: Package, kind: str, filenames: list[str], *, strict: bool) -> Found | None:
        for major in self.majors(strict=strict):
            for install in self.installs(package):
                if path := install.find(package, kind, major, filenames):
                    return Found(path, install, major)
        return None

    def not_found(self, package: Package, filenames: Iterable[str], major: int | None = None) -> str:
        """Says what is missing, where it was looked for and how to install it."""
        lines = [f"{' or '.join(dict.fromkeys(filenames))} was not found. Searched:"]
        places: dict[str, dict[str, None]] = {"site-packages": {}, "conda": {}, "CUDA_PATH": {}}
        for install in self.installs(package):
            places.setdefault(install.found_via, {})[install.root] = None
        lines += (f"  {kind}: {', '.join(roots) or 'none'}" for kind, roots in places.items())
        if self.override:
            lines.append(f"{VARIABLE}={self.override} limits the search to CUDA {self.major}.")
        elif self.nvrtc and major == self.major:
            lines.append(f"It has to be for CUDA {major}, like {self.nvrtc.path}.")
        command = self.install_command(package, major)
        lines.append(f"Install it with: {command}" if command else "It comes with NVIDIA's CUDA toolkit.")
        return "\n".join(lines)

    def install_command(self, package: Package, major: int | None = None) -> str | None:
        wheel = package.wheels[major or self.major or next(filter(_suits_driver, MAJORS))]
        return wheel and f"pip install {wheel}"


_chosen: Toolkit | None = None


def toolkit(*, for_nvrtc: bool = False) -> Toolkit:
    """This process's toolkit. Raises ToolkitError if `CUDAKIT_TOOLKIT` is wrong.

    A choice that lacks NVRTC is made again when NVRTC is wanted, so that installing it needs no restart.
    """
    global _chosen
    with lock:
        if _chosen is None or (for_nvrtc and not _chosen.nvrtc):
            _chosen = _choose(os.environ.get(VARIABLE, "").strip())
        return _chosen


def _choose(override: str) -> Toolkit:
    if override and not override.isdecimal():
        return _toolkit_in(override)
    if override and int(override) not in MAJORS:
        raise ToolkitError(f"{VARIABLE} is {override}; it must be 12, 13 or the folder of a toolkit")
    majors = (int(override),) if override else MAJORS
    for name in COMPILER_LIBRARIES:
        best = _best(name, copies(installs(LIBRARIES[name].package), name, majors))
        if best and name == "nvrtc":
            return Toolkit(best.major, best, override)
        if best and (override or _suits_driver(best.major)):
            return Toolkit(best.major, None, override)
    return Toolkit(int(override) if override else None, None, override)


def _toolkit_in(override: str) -> Toolkit:
    folder = os.path.expanduser(override)
    if not os.path.isdir(folder):
        raise ToolkitError(f"{VARIABLE} is {override!r}, which is neither 12, 13 nor a folder")
    layouts = (Tree(folder, VARIABLE), Wheels(folder, VARIABLE))
    if not (nvrtc := _best("nvrtc", copies_in(layouts, "nvrtc", MAJORS))):
        names = " or ".join(file for major in MAJORS for file in library_files("nvrtc", major))
        raise ToolkitError(
            f"{VARIABLE} is {override!r}, which holds no NVRTC ({names}). "
            "Name the root of a toolkit or conda environment, or a folder that pip installed into."
        )
    return Toolkit(nvrtc.major, nvrtc, override)


def _best(name: str, candidates: Iterable[Found]) -> Found | None:
    """The first copy that is new enough for cudakit and old enough for the driver, else the first."""
    first = None
    for copy in candidates:
        if _suits_driver(copy.major) and not (name == "nvrtc" and _is_below_floor(copy)):
            return copy
        first = first or copy
    return first


def _suits_driver(major: int) -> bool:
    return major == min(MAJORS) or major <= (driver_version() or (major,))[0]


def _is_below_floor(nvrtc: Found) -> bool:
    version = nvrtc_version(nvrtc)
    return version is not None and version < floor("nvrtc", nvrtc.major)

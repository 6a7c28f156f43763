"""The places where NVIDIA's software may be installed, in the order in which they are searched."""

import functools
import os
import sys
import warnings
from collections.abc import Iterable, Iterator

from cudakit.pathfinder import _platform
from cudakit.pathfinder._catalogue import LIBRARIES, MAJORS, Package

ALREADY_LOADED = "was-already-loaded-from-elsewhere"
_WHEEL_FOLDERS = {
    *(f"nvidia/cu{major}" for major in MAJORS),
    *(entry.package.folder for entry in LIBRARIES.values()),
}


def library_files(name: str, major: int) -> list[str]:
    """The file names that a library may have under one CUDA major."""
    library = LIBRARIES[name]
    return _platform.host.library_files(library.stem or name, library, major)


class Install:
    """One place to search. A subclass knows one layout."""

    def __init__(self, root: str, found_via: str) -> None:
        self.root = os.path.abspath(root)
        self.found_via = found_via

    def folders(self, package: Package, kind: str, major: int) -> Iterable[str]:
        """The folders that may hold a package's files of one kind, built for one CUDA major."""
        raise NotImplementedError

    def find(self, package: Package, kind: str, major: int, filenames: list[str]) -> str | None:
        """The path of the first of these files that is here."""
        for folder in self.folders(package, kind, major):
            for filename in filenames:
                if filename.endswith("*"):
                    paths = _platform.newest_first(folder, filename.removesuffix("*"))
                else:
                    paths = [os.path.join(folder, filename)]
                for path in paths:
                    if os.path.isfile(path) and (kind != "tool" or os.access(path, os.X_OK)):
                        return os.path.normpath(path)
        return None

    def find_library(self, name: str, major: int) -> str | None:
        return self.find(LIBRARIES[name].package, "library", major, library_files(name, major))

    def version_of(self, package: Package, major: int) -> str | None:
        """The version that the installer recorded for a package, if it keeps records."""
        return None

    def _under(self, prefixes: Iterable[str], package: Package, kind: str) -> Iterator[str]:
        for prefix in prefixes:
            for subfolder in (package.subfolder, "") if package.subfolder else ("",):
                base = os.path.join(self.root, prefix, subfolder)
                if os.path.isdir(base):
                    yield from (os.path.join(base, folder) for folder in _platform.host.folders(kind))


class Wheels(Install):
    """A folder that pip installs into."""

    def folders(self, package: Package, kind: str, major: int) -> Iterator[str]:
        if self._has_nvidia_folder:
            yield from self._under([f"nvidia/cu{major}"], package, kind)
        elif package.in_toolkit:
            return
        if package.folder and (major == 12 or not package.in_toolkit):
            folder = package.folder.format(major=major)
            if os.path.isdir(os.path.join(self.root, folder)) and self._may_hold(package, major):
                yield from self._under([folder], package, kind)

    @functools.cached_property
    def _has_nvidia_folder(self) -> bool:
        return os.access(f"{self.root}/nvidia", os.F_OK)

    def _may_hold(self, package: Package, major: int) -> bool:
        # A package uses the same folder for every CUDA version, so only pip's metadata says which is
        # installed.
        recorded = [other for other in MAJORS if not package.in_toolkit and self.version_of(package, other)]
        return major in recorded or not recorded

    def version_of(self, package: Package, major: int) -> str | None:
        if not (wheel := package.wheels[major]):
            return None
        records = _platform.newest_first(self.root, wheel.replace("-", "_") + "-")
        return records[0].removesuffix(".dist-info").rpartition("-")[2] if records else None


class Tree(Install):
    """A toolkit, a conda environment or an unpacked archive: a root with `lib`, `include` and `bin`."""

    def folders(self, package: Package, kind: str, major: int) -> Iterator[str]:
        if not self._may_hold(major):
            return
        for folder in self._under(_platform.host.prefixes(), package, kind):
            yield folder
            if not package.in_toolkit:
                # NVIDIA's archives and installers keep a folder for each CUDA version, such as `lib/12`.
                for versioned in _platform.newest_first(folder, str(major)):
                    yield from (versioned, os.path.join(versioned, "x64"))
        if kind == "tool" and package.product:
            yield self.root

    def _may_hold(self, major: int) -> bool:
        # Headers, and libraries such as libnvvm.so.4, do not say which major they belong to.
        return major in self._majors or not self._majors

    @functools.cached_property
    def _majors(self) -> set[int]:
        return _majors_in(self._under(_platform.host.prefixes(), Package(), "library"))


class LoaderFolder(Install):
    """One folder of the system loader's search path."""

    def folders(self, package: Package, kind: str, major: int) -> list[str]:
        if kind != "library":
            return []
        is_other_major = package.in_toolkit and self.majors and major not in self.majors
        return [] if is_other_major else [self.root]

    @functools.cached_property
    def majors(self) -> set[int]:
        return _majors_in([self.root])


def _majors_in(folders: Iterable[str]) -> set[int]:
    """The major CUDA versions that the file names in these folders indicate, including unsupported ones."""
    signs = _platform.host.major_signs
    names = [os.path.basename(path) for folder in folders for path in _platform.newest_first(folder, signs)]
    digits = {name.removeprefix(sign)[:2] for name in names for sign in signs}
    return {int(major) for major in digits if major.isdecimal()}


def install_around(folder: str, found_via: str) -> Install:
    """The install that a folder of libraries is part of."""
    parts = os.path.abspath(folder).split(os.sep)
    ends = [index for index, part in enumerate(parts) if part in ("lib", "lib64", "bin")]
    if ends and len(parts) - ends[-1] <= 2:
        parts = parts[: ends[-1]]
    if "/".join(parts[-2:]) in _WHEEL_FOLDERS:
        return Wheels(os.sep.join(parts[:-2]), found_via)
    return Tree(os.sep.join(parts[:-2] if parts[-2:-1] == ["targets"] else parts) or os.sep, found_via)


def loader_installs() -> list[LoaderFolder]:
    folders = dict.fromkeys(_platform.host.loader_folders())
    return [LoaderFolder(folder, "system-search") for folder in folders]


def installs(package: Package) -> Iterator[Install]:
    """Every place that may hold a package, nearest to this Python first."""
    for entry in dict.fromkeys(entry for entry in sys.path if isinstance(entry, str)):
        if os.path.isdir(entry or os.curdir):
            yield Wheels(entry, "site-packages")
    if conda := os.environ.get("CONDA_PREFIX"):
        yield Tree(conda, "conda")
    if sys.prefix != conda and os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        yield Tree(sys.prefix, "conda")
    loader = loader_installs()
    yield from loader
    if package.variable and (root := os.environ.get(package.variable)):
        yield Tree(root, package.variable)
    if root := get_cuda_path_or_home():
        yield Tree(root, "CUDA_PATH")
    for folder in loader:
        if folder.majors:
            yield install_around(folder.root, "system-ctk-root")
    roots = _platform.host.product_roots(package.product) if package.product else []
    for root in (*roots, *_platform.host.standard_roots()):
        if os.path.isdir(root):
            yield Tree(root, "system-ctk-root")


@functools.cache
def get_cuda_path_or_home() -> str | None:
    """The folder in `CUDA_PATH`, else the one in `CUDA_HOME`, else None. Both are read once.

    Warns if they name different folders.
    """
    path, home = os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")
    if path and home and os.path.realpath(path) != os.path.realpath(home):
        warnings.warn(f"CUDA_PATH is {path} but CUDA_HOME is {home}; using CUDA_PATH", stacklevel=2)
    return path or home or None

"""The releases of NVIDIA's packages that cudakit stands for. Clients choose code paths and builds by them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_FIXED = {"core": "1.3.1", "pathfinder": "1.10.2"}
_CUDA_12_BINDINGS = "12.9.11"

_major = 0


def major() -> int:
    """The major CUDA version of the served bindings, which is the toolkit's. This chooses the toolkit."""
    from cudakit.pathfinder._catalogue import MAJORS
    from cudakit.pathfinder._toolkit import toolkit

    global _major
    _major = _major or toolkit().major or max(MAJORS)
    return _major


def version_of(package: str) -> str:
    """The version of "core", "pathfinder" or "bindings"."""
    if package in _FIXED:
        return _FIXED[package]
    from cudakit.bindings import __version__

    return _CUDA_12_BINDINGS if major() == 12 else __version__


def report_in(module: ModuleType) -> None:
    """Gives the module NVIDIA's `__version__`, if it is core or pathfinder."""
    if version := _FIXED.get(module.__name__.removeprefix("cudakit.")):
        vars(module)["__version__"] = version

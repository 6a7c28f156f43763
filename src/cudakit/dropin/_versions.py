"""The releases of NVIDIA's packages that cudakit stands for. Clients choose code paths and builds by them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_FIXED = {"core": "1.3.1", "pathfinder": "1.10.2"}
_BINDINGS = {12: "12.9.11", 13: "13.5.1"}


def version_of(package: str) -> str:
    """The version of "core", "pathfinder" or "bindings". That of the bindings follows the toolkit's major."""
    if package in _FIXED:
        return _FIXED[package]
    from cudakit.pathfinder._toolkit import toolkit

    return _BINDINGS[toolkit().major or max(_BINDINGS)]


def report_in(module: ModuleType) -> None:
    """Gives the module NVIDIA's `__version__`, if it is one of the three packages."""
    package, namespace = module.__name__.removeprefix("cudakit."), vars(module)
    if package in _FIXED:
        namespace["__version__"] = _FIXED[package]
    elif package == "bindings" and namespace.pop("__version__", None):
        # Choosing the toolkit is for good, so it waits until someone asks: torch may yet load its own.
        find = namespace["__getattr__"]
        namespace["__getattr__"] = lambda name: version_of(package) if name == "__version__" else find(name)

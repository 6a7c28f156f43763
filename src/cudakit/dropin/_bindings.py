"""The modules of `cuda.bindings` that are not simply cudakit's: CUDA 12's, and the Cython interface."""

from __future__ import annotations

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import _versions

_LIBRARIES = ("cudla", "cufile", "driver", "nvfatbin", "nvjitlink", "nvml", "nvrtc", "nvvm", "runtime")
# Maps each module that only compiled extensions import to its library. The last three names are CUDA 12's.
CYTHON_MODULES = {f"bindings.cy{library}": library for library in _LIBRARIES} | {
    "ccuda": "driver",
    "ccudart": "runtime",
    "cnvrtc": "nvrtc",
}
VERSIONED = ("cudakit.bindings", "cudakit.bindings.driver", "cudakit.bindings.runtime")

_made: dict[str, ModuleType] = {}


def _module(name: str, *, is_package: bool = False, **attributes: object) -> ModuleType:
    module = ModuleType(name)  # importlib.util would take longer to import than all of the drop-in
    vars(module).update(attributes, __spec__=ModuleSpec(name, None, is_package=is_package))
    if is_package:
        module.__path__ = []
    return _made.setdefault(name, module)


def cython_module(library: str) -> ModuleType:
    from cudakit.bindings._capsules import capsules_of

    return _module(f"cuda.bindings.cy{library}", __pyx_capi__=capsules_of(library, _versions.major()))


def for_this_cuda(ours: str) -> ModuleType:
    """Returns the form of a module in VERSIONED that matches the toolkit's CUDA version.

    `cudakit.bindings` itself always has the signatures of CUDA 13.
    """
    if _versions.major() != 12:
        return import_module(ours)
    if ours != "cudakit.bindings":
        return import_module(ours.replace(".bindings.", ".bindings._cuda12."))
    version = _versions.version_of("bindings")
    return _module("cuda.bindings", is_package=True, __version__=version, __getattr__=_submodule)


def _submodule(name: str) -> ModuleType:
    if name not in (*_LIBRARIES, "utils"):
        raise AttributeError(f"module 'cuda.bindings' has no attribute {name!r}")
    return import_module(f"cuda.bindings.{name}")

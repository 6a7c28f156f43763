"""Answers Python's import system for NVIDIA's module names."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

from cudakit.dropin import _bindings, _refusals, _versions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType
    from typing import Any

# Maps each of NVIDIA's packages, including its submodules, to the module of ours that replaces it.
HOMES = {
    "cuda.bindings": "cudakit.bindings",
    "cuda.core": "cudakit.core",
    "cuda.pathfinder": "cudakit.pathfinder",
    "cuda.cuda": "cudakit.bindings.driver",
    "cuda.cudart": "cudakit.bindings.runtime",
    "cuda.nvrtc": "cudakit.bindings.nvrtc",
}
# The modules that NVIDIA has and cudakit does not, which _extras makes.
_EXTRAS = ("bindings._internal", "core._memoryview", "core._module", "core._utils", "core.experimental")

_own_specs: dict[ModuleType, ModuleSpec | None] = {}


class Finder:
    """Comes first on `sys.meta_path`, so that it also hides an installed copy of NVIDIA's packages."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        # Names under cudakit matter too: `from cuda.core import x` looks for x under the package's own name.
        if root not in ("cuda", "cudakit"):
            return None
        if library := _bindings.CYTHON_MODULES.get(rest):
            return _spec(name, lambda: _bindings.cython_module(library))
        if rest.startswith("core.experimental."):
            return _spec(name, lambda: import_module(f"cuda.{rest.replace('.experimental', '', 1)}"))
        if ".".join(rest.split(".")[:2]) in _EXTRAS:
            return _spec(name, lambda: _extra(f"cuda.{rest}"))
        package = f"{root}.{rest.partition('.')[0]}"
        if package not in HOMES:
            return None
        if "._" in name.replace(".bindings._v2", ".bindings"):
            return _spec(name, lambda: _refusals.refuse_private_module(name))
        return _alias(name, HOMES[package] + name.removeprefix(package))

    @staticmethod
    def find_distributions(context: DistributionFinder.Context | None = None) -> list[Distribution]:
        """Answers `importlib.metadata` only for lookups by name, so listings such as pip's are unchanged."""
        if context is None or not context.name or context.path is not sys.path:
            return []
        from cudakit.dropin._metadata import distributions_named

        return distributions_named(context.name)


class NamespaceFinder:
    """Comes last on `sys.meta_path`, and gives `cuda` where no package of that namespace is installed."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "cuda":
            return None
        spec: Any = ModuleSpec(name, None)
        spec.submodule_search_locations = _NamespacePath()
        return spec  # type: ignore[no-any-return]


class _NamespacePath:
    """Follows `sys.path`, as the path of any namespace package does."""

    def __iter__(self) -> Iterator[str]:
        return filter(os.path.isdir, (os.path.join(entry, "cuda") for entry in sys.path))


class _Loader:
    """Gives an existing module a second name."""

    def __init__(self, get: Callable[[], ModuleType]) -> None:
        self._get = get

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = self._get()
        _own_specs.setdefault(module, module.__spec__)
        return module

    def exec_module(self, module: ModuleType) -> None:
        # Python has just overwritten `__spec__`, which would break the module's relative imports and
        # resources.
        module.__spec__ = _own_specs[module]


def _spec(name: str, get: Callable[[], ModuleType], origin: str | None = None) -> ModuleSpec:
    loader: Any = _Loader(get)
    return ModuleSpec(name, loader, origin=origin)


def _alias(name: str, ours: str) -> ModuleSpec | None:
    # A finder runs under Python's global import lock, so importing the parent package here could deadlock.
    folder = os.path.join(os.path.dirname(os.path.dirname(__file__)), *ours.split(".")[1:-1])
    if not (own := PathFinder.find_spec(ours, [folder])):
        return None
    spec = _spec(name, lambda: _served(ours), own.origin)
    spec.submodule_search_locations = own.submodule_search_locations
    return spec


def _served(ours: str) -> ModuleType:
    module = _bindings.for_this_cuda(ours) if ours in _bindings.VERSIONED else import_module(ours)
    _versions.report_in(module)
    if ours == "cudakit.core":
        from cudakit.dropin import _libraries, _pickles

        _libraries.register()
        _pickles.register()
    elif ours.startswith("cudakit.bindings."):
        _refusals.refuse_cython_names_in(module)
    return module


def _extra(name: str) -> ModuleType:
    from cudakit.dropin._extras import module_named

    return module_named(name) or _refusals.refuse_private_module(name)

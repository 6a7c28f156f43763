"""Says why a client fails when it needs what cudakit cannot serve: NVIDIA's Cython interface or internals."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import NoReturn

# How the names begin, of the modules and of the attributes that only `cimport` asks for.
CYTHON_MODULES = ("cuda.bindings.cy", "cudakit.bindings.cy", "cuda.ccuda", "cuda.cnvrtc")
_CYTHON_ATTRIBUTES = ("_Helper", "__pyx_capi__")

_WAY_OUT = "Run that program without `cudakit run` or cudakit.dropin.install()."
_COMPILED_CLIENTS = (
    "An extension module compiled against NVIDIA's Cython interface (cimport) cannot run on cudakit. "
    + _WAY_OUT
)


def refuse_cython_module(name: str) -> NoReturn:
    name = name.replace("cudakit.", "cuda.")
    raise ImportError(f"{name} is not served. {_COMPILED_CLIENTS}", name=name)


def refuse_private_module(name: str) -> NoReturn:
    message = f"{name} is private to NVIDIA's package, and cudakit does not serve it. {_WAY_OUT}"
    raise ModuleNotFoundError(message, name=name)


def refuse_cython_names_in(module: ModuleType) -> None:
    """A client that cimports a class or function takes it from the ordinary module, and so fails there."""
    if find := vars(module).get("__getattr__"):

        def find_or_explain(name: str) -> object:
            if name.startswith(_CYTHON_ATTRIBUTES):
                raise AttributeError(f"{module.__name__} has no {name}. {_COMPILED_CLIENTS}")
            return find(name)

        vars(module)["__getattr__"] = find_or_explain

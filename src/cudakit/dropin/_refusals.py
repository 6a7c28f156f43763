"""Says why a client fails when it needs what cudakit cannot serve: NVIDIA's class layouts or internals."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import NoReturn

# The prefixes of the attributes that only a `cimport` looks up.
_CYTHON_ATTRIBUTES = ("_Helper", "__pyx_capi__")

_WAY_OUT = "Run that program without `cudakit run` or cudakit.dropin.install()."
_COMPILED_CLIENTS = (
    "An extension module compiled against the classes of NVIDIA's Cython interface cannot run on cudakit, "
    f"which serves only the C functions of cuda.bindings.cydriver and similar modules. {_WAY_OUT}"
)


def refuse_private_module(name: str) -> NoReturn:
    message = f"{name} is private to NVIDIA's package, and cudakit does not serve it. {_WAY_OUT}"
    raise ModuleNotFoundError(message, name=name)


def refuse_cython_names_in(module: ModuleType) -> None:
    """Adds an explanation to the AttributeError that a client gets when it cimports from this module."""
    if find := vars(module).get("__getattr__"):

        def find_or_explain(name: str) -> object:
            if name.startswith(_CYTHON_ATTRIBUTES):
                raise AttributeError(f"{module.__name__} has no {name}. {_COMPILED_CLIENTS}")
            return find(name)

        vars(module)["__getattr__"] = find_or_explain

"""Reads the bindings' tables, for the tests that go through every function."""

import ctypes
import functools
import importlib
import inspect
import sys
from importlib import metadata
from pathlib import Path

from cudakit.bindings._functions import Parameter

# `make test-floor` puts cuda-bindings 12.9 first on the path. What the drop-in serves for it is then compared.
IS_12 = metadata.version("cuda-bindings").startswith("12.")
LIBRARIES = ("driver", "runtime", "nvrtc", "nvjitlink", "nvvm", "nvfatbin", "nvml", "cufile")
LIBRARIES += () if IS_12 else ("cudla", "_v2.driver", "_v2.nvrtc")


def load_first_on_path(soname):
    """Loads the copy of a library that comes first on sys.path, which the bindings then use."""
    copies = (
        Path(folder, "nvidia", "cuda_runtime" if IS_12 else "cu13", "lib", soname) for folder in sys.path
    )
    if path := next(filter(Path.exists, copies), None):
        ctypes.CDLL(str(path))


def ours(library):
    package = "._cuda12" if IS_12 and library in ("driver", "runtime") else ""
    return importlib.import_module(f"cudakit.bindings{package}.{library}")


def sibling(module, library):
    """Another library's module, of the same implementation."""
    return (ours if module.__name__.startswith("cudakit") else theirs)(library)


def theirs(library):
    return importlib.import_module(f"cuda.bindings.{library}")


@functools.cache
def engine_of(library):
    return ours(library).__getattr__.__self__


@functools.cache
def row_of(library, function):
    """One that a module wraps by hand has its row under a private name."""
    rows = engine_of(library).tables.FUNCTIONS
    return rows[function if function in rows else f"_{function}"]


@functools.cache
def parameters_of(library, function):
    return [Parameter(*row) for row in row_of(library, function)[4]]


def functions_of(library):
    return [name.lstrip("_") for name in engine_of(library).tables.FUNCTIONS]


@functools.cache
def arguments_of(library, function):
    """Each Python argument's name, with its C parameter if it has one of its own."""
    by_name = {
        parameter.name: parameter
        for parameter in parameters_of(library, function)
        if parameter.role != "request"
    }
    names = inspect.signature(getattr(ours(library), function)).parameters
    return {name: by_name.get(name) for name in names}

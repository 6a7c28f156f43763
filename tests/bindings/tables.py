"""Reads the bindings' tables, for the tests that go through every function."""

import functools
import importlib
import inspect

from cudakit.bindings._functions import Parameter

LIBRARIES = ("driver", "runtime", "nvrtc", "nvjitlink", "nvvm", "nvfatbin", "nvml", "cufile")


def ours(library):
    return importlib.import_module(f"cudakit.bindings.{library}")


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

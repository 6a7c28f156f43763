"""The driver's functions, each of which returns its outputs or raises CUDAError. `cu.pyi` is generated."""

from functools import partial

from .driver import call


def __getattr__(name: str) -> object:
    if not name.startswith("cu"):
        raise AttributeError(name)
    return globals().setdefault(name, partial(call, name))

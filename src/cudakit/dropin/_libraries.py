"""Leaves the unloading of a library to the client that has taken its handle.

numba-cuda calls cuLibraryUnload on `ObjectCode.handle` itself, and a second unload crashes the driver.
"""

from cudakit.core import ObjectCode


def _handle(code: ObjectCode) -> object:
    """The `CUlibrary`. Reading it loads the code, which cudakit then never unloads."""
    library = code._library()
    library._handle.destroy = None
    return library.handle


def register() -> None:
    ObjectCode.handle = property(_handle)  # type: ignore[assignment, method-assign]

"""Gives CUDA 13's form to the few functions of CUDA 12's runtime that no symbol there has in that form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cudakit.bindings import _loader
from cudakit.bindings._library import Library


def adapted(current: Library, older: Library, native: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is `native` on the runtime of CUDA 13, and goes through `older` on that of CUDA 12."""
    name = native.__name__

    @functools.wraps(native)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _loader.runtime_major() != 12:
            return native(*arguments, **keywords)
        named = {key: _recast(older, value) for key, value in keywords.items()}
        status, *outputs = older[name](*(_recast(older, value) for value in arguments), **named)
        # A batch of copies gave the index of the one that failed.
        return (status,) if "Batch" in name else (status, *(_recast(current, each) for each in outputs))

    return call


def _recast(library: Library, value: Any) -> Any:
    """The value with its structs as the library's. A member that only one release has is left out, or 0."""
    if isinstance(value, list | tuple):
        return [_recast(library, item) for item in value]
    name = type(value).__name__
    if name not in library.tables.STRUCTS or isinstance(value, library[name]):
        return value
    if name != "cudaDeviceProp":  # The others have kept their layout.
        return library[name](_ptr=value.getPtr())
    members = set(library[name]._members) & set(value._members)
    return library.new(name, **{member: getattr(value, member) for member in members})

"""Adapts the few CUDA 12 runtime functions that have no symbol with CUDA 13's signature."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from cudakit.bindings import _loader
from cudakit.bindings._library import Library


def adapted(current: Library, older: Library, native: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that calls `native` on the CUDA 13 runtime, and goes through `older` on CUDA 12."""
    name = native.__name__

    @functools.wraps(native)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _loader.runtime_major() != 12:
            return native(*arguments, **keywords)
        named = {key: _recast(older, value) for key, value in keywords.items()}
        status, *outputs = older[name](*(_recast(older, value) for value in arguments), **named)
        # CUDA 12's batch copies also return the index of the copy that failed. CUDA 13's do not.
        return (status,) if "Batch" in name else (status, *(_recast(current, each) for each in outputs))

    return call


def _recast(library: Library, value: Any) -> Any:
    """Converts any structs in `value` to the library's classes.

    A member that exists in only one of the two releases is dropped, or left at 0.
    """
    if isinstance(value, list | tuple):
        return [_recast(library, item) for item in value]
    name = type(value).__name__
    if name not in library.tables.STRUCTS or isinstance(value, library[name]):
        return value
    if name != "cudaDeviceProp":  # The others have kept their layout.
        return library[name](_ptr=value.getPtr())
    members = set(library[name]._members) & set(value._members)
    return library.new(name, **{member: getattr(value, member) for member in members})

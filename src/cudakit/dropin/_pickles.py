"""Pickles object code and compute capabilities in the form that NVIDIA's package does.

Clients keep such pickles on disk, as numba-cuda does for `cache=True`, and the same program reads them with
the drop-in and without it.
"""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from typing import Any

from cudakit.core import ObjectCode
from cudakit.core._context.devices import ComputeCapability

# The kernels' signatures are stored under this key in the symbol mapping, which NVIDIA's package preserves.
_STATE = "__cudakit_state__"


def _restore(code: bytes | str, code_type: str, name: str, mapping: dict[Any, Any] | None) -> ObjectCode:
    if not (state := (mapping or {}).get(_STATE)):
        return ObjectCode._given(code, code_type, name, mapping)
    restored = ObjectCode.__new__(ObjectCode)
    restored.__setstate__(state)
    return restored


def _call(maker: Callable[..., object], *arguments: object) -> tuple[Any, ...]:
    # cloudpickle refers to a function or class by name only if its module has been imported.
    __import__(maker.__module__)
    return maker, arguments


def _reduce(code: ObjectCode) -> tuple[Any, ...]:
    mapping = code.symbol_mapping | {_STATE: code.__getstate__()}
    return _call(_restore, code.code, code.code_type, code.name, mapping)


def register() -> None:
    _restore.__module__, _restore.__qualname__ = "cuda.core._module", "ObjectCode._reduce_helper"
    ObjectCode._reduce_helper = staticmethod(_restore)  # type: ignore[attr-defined]
    copyreg.pickle(ObjectCode, _reduce)
    ComputeCapability.__module__ = "cuda.core._utils.cuda_utils"
    copyreg.pickle(ComputeCapability, lambda version: _call(ComputeCapability, *version))

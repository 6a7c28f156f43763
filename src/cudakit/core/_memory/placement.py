"""Where memory is and who can reach it, for buffers that came from no memory resource."""

from __future__ import annotations

from typing import NamedTuple

from cudakit.bindings.driver import CUmemorytype, CUpointer_attribute

from .._native import cu

_NAMES = ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL")
_QUESTIONS = [CUpointer_attribute[f"CU_POINTER_ATTRIBUTE_{name}"] for name in _NAMES]


class Placement(NamedTuple):
    device_id: int
    is_device_accessible: bool
    is_host_accessible: bool
    is_managed: bool


def placement_of(address: int) -> Placement:
    kind, is_managed, device = cu.cuPointerGetAttributes(len(_QUESTIONS), _QUESTIONS, address)
    if not kind:  # Pageable memory, which the driver has never seen.
        return Placement(-1, False, True, False)
    is_on_host = kind == CUmemorytype.CU_MEMORYTYPE_HOST
    return Placement(device, True, is_on_host or bool(is_managed), bool(is_managed))

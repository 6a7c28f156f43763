"""Where memory is and who can reach it, for buffers that came from no memory resource."""

from __future__ import annotations

from typing import NamedTuple

from cudakit.bindings.driver import CUmemorytype, CUpointer_attribute

from .._driver import call


class Placement(NamedTuple):
    device_id: int
    is_device_accessible: bool
    is_host_accessible: bool
    is_managed: bool


def placement_of(address: int) -> Placement:
    questions = [
        CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CUpointer_attribute.CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    ]
    kind, is_managed, device = call("cuPointerGetAttributes", len(questions), questions, address)
    if not kind:  # Pageable memory, which the driver has never seen.
        return Placement(-1, False, True, False)
    return Placement(
        device, True, bool(is_managed or kind == CUmemorytype.CU_MEMORYTYPE_HOST), bool(is_managed)
    )

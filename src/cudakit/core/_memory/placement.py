"""Where memory is and who can reach it, for buffers that came from no memory resource."""

from __future__ import annotations

from typing import NamedTuple

from cudakit.bindings.driver import CUmemorytype, CUpointer_attribute

from .._native import cu
from .._native.driver import started
from .locations import DEVICE, location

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


def is_mapped_as_it_is(address: int) -> bool:
    """Whether the current context has some memory at the same address."""
    status, seen = started().cuPointerGetAttribute(
        CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address
    )
    return not status and int(seen) == address


def is_granted(device: int, address: int) -> bool:
    """Whether a pool or a virtual mapping lets a device use another's memory, with no peer access."""
    driver, place = started(), location(DEVICE, device)
    status, pool = driver.cuPointerGetAttribute(
        CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address
    )
    is_pooled = not status and int(pool)
    return bool(
        (driver.cuMemPoolGetAccess(pool, place) if is_pooled else driver.cuMemGetAccess(place, address))[1]
    )

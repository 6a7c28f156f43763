"""Overwrites the arrays that a trial has allocated, before they are freed.

Allocators hand the same memory to the next trial. If it still held the right answer, a candidate that skipped some of
its output would pass.
"""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy
from numpy.typing import NDArray

from cudakit._tuning.backup import Region
from cudakit.core._arrays.array import Array
from cudakit.core._context.current import within
from cudakit.core._native import cu
from cudakit.core._native.resource import Handle
from cudakit.core._stream.waiting import sync_context

# Repeated, this byte is a large finite number of each dtype.
_FILLER = 0x7B


def is_filler(elements: NDArray[Any]) -> NDArray[numpy.bool_]:
    """Tells which elements nothing has written since their memory was overwritten."""
    kind = f"V{elements.itemsize}"
    return numpy.asarray(elements.view(kind) == numpy.void(bytes([_FILLER]) * elements.itemsize))


def _owner_of(array: Any) -> object:
    """Returns the object whose end frees an array's memory, or None if the memory may be borrowed."""
    if type(array) is Array:
        return None if array.is_closed else array._use()
    if (torch := sys.modules.get("torch")) and type(array) is torch.Tensor:
        return storage if (storage := array.untyped_storage()).resizable() else None
    if (cupy := sys.modules.get("cupy")) and type(array) is cupy.ndarray:
        return array.data.mem if isinstance(array.data.mem, cupy.cuda.memory.PooledMemory) else None
    return None


@dataclass
class _Allocation:
    owner: Any
    context: Handle | None
    spans: set[tuple[int, int]] = field(default_factory=set)

    @property
    def is_abandoned(self) -> bool:
        """Whether nothing else can reach it. Torch's tensors refer to their storage from C++."""
        unshared = _Allocation(object(), None)
        if sys.getrefcount(self.owner) != sys.getrefcount(unshared.owner):
            return False
        storage = getattr(self.owner, "_cdata", None)
        return storage is None or sys.modules["torch"]._C._storage_Use_Count(storage) == 1

    def overwrite(self) -> None:
        for start, end in self.spans:
            if self.context is None:
                ctypes.memset(start, _FILLER, end - start)
            else:
                with within(self.context):
                    cu.cuMemsetD8(start, _FILLER, end - start)
                sync_context(self.context)


class Leftovers:
    """Keeps the memory of a trial's new arrays allocated, until it can tell which of them the function has kept."""

    def __init__(self) -> None:
        self._allocations: dict[int, _Allocation] = {}
        self._overwritten: set[tuple[int, int]] = set()

    def note(self, region: Region) -> None:
        if region.start < region.end and (owner := _owner_of(region.source)) is not None:
            allocation = self._allocations.setdefault(id(owner), _Allocation(owner, region.context))
            allocation.spans.add((region.start, region.end))

    def overwrite(self) -> bool:
        """Overwrites and frees those that nobody holds. Returns whether the trial may have found an answer in one.

        It cannot have, if it was given only memory that the call before this one had overwritten.
        """
        abandoned = [each for each in self._allocations.values() if each.is_abandoned]
        for each in abandoned:
            each.overwrite()
        self._allocations.clear()
        earlier, self._overwritten = self._overwritten, {span for each in abandoned for span in each.spans}
        return not self._overwritten <= earlier

"""How an array's elements lie in memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple


def dense_strides(shape: Sequence[int], itemsize: int = 1) -> tuple[int, ...]:
    """The strides of a C-contiguous array: in bytes, or by default in elements."""
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))


def byte_bounds(shape: Sequence[int], strides: Sequence[int] | None, itemsize: int) -> tuple[int, int]:
    """The offsets, from an array's first element, of its lowest byte and of the byte after its highest.

    `strides` are in bytes, or None if the array is C-contiguous.
    """
    if strides is None or not prod(shape):
        return 0, prod(shape) * itemsize
    reaches = [stride * (extent - 1) for stride, extent in zip(strides, shape, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + itemsize


class StridedLayout(NamedTuple):
    """A shape, strides in elements or None if it is C-contiguous, and the bytes in an element."""

    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    itemsize: int

    @property
    def strides_in_bytes(self) -> tuple[int, ...] | None:
        return None if self.strides is None else tuple(stride * self.itemsize for stride in self.strides)

    @property
    def is_contiguous_c(self) -> bool:
        return self.strides is None or self._is_dense(reversed(self._axes()))

    @property
    def is_contiguous_f(self) -> bool:
        return self._is_dense(self._axes())

    @property
    def is_contiguous_any(self) -> bool:
        """Whether it is contiguous in some order of its axes."""
        return self._is_dense(sorted(self._axes()))

    @property
    def byte_bounds(self) -> tuple[int, int]:
        return byte_bounds(self.shape, self.strides_in_bytes, self.itemsize)

    def has_order_of(self, other: StridedLayout) -> bool:
        return self._axes() == other._axes() or not prod(self.shape)

    def _axes(self) -> list[tuple[int, int]]:
        """The stride and extent of each axis along which there is more than one element."""
        strides = self.strides or dense_strides(self.shape)
        return [(stride, extent) for stride, extent in zip(strides, self.shape, strict=True) if extent != 1]

    def _is_dense(self, innermost_first: Iterable[tuple[int, int]]) -> bool:
        expected = 1
        for stride, extent in innermost_first:
            if stride != expected:
                return not prod(self.shape)
            expected *= extent
        return True

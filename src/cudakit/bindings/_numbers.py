"""A list of numbers that also has the buffer and the attributes of the Cython array that the reference returns."""

from __future__ import annotations

from array import array

from cudakit.bindings import _engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# The letters of the `struct` module. A 64-bit integer is a `long` where that is as wide, as in C's headers.
_LONG = "l" if array("l").itemsize == 8 else "q"
_LETTERS = {"i8": "b", "i16": "h", "i32": "i", "i64": _LONG, "f32": "f", "f64": "d", "handle": _LONG}
_LETTERS |= {"u8": "B", "u16": "H", "u32": "I", "u64": _LONG.upper()}


def is_number(item: str) -> bool:
    return item in _LETTERS


class Numbers(list["Any"], _engine.Exporter):
    """A list from C. `memoryview` and NumPy see a copy of its items, with their C type."""

    ndim = 1

    def __init__(self, items: Iterable[Any] = (), item: str = "i64") -> None:
        super().__init__(items)
        self._item = item

    def __buffer__(self, flags: int, /) -> memoryview:
        return self.memview

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Numbers(found, self._item) if isinstance(key, slice) else found

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def copy(self) -> Numbers:
        return Numbers(self, self._item)

    @property
    def memview(self) -> memoryview:
        return memoryview(array(_LETTERS[self._item], self))

    @property
    def itemsize(self) -> int:
        return array(_LETTERS[self._item]).itemsize

    @property
    def size(self) -> int:
        return len(self)

    @property
    def nbytes(self) -> int:
        return len(self) * self.itemsize

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def strides(self) -> tuple[int]:
        return (self.itemsize,)

"""The structs of the libraries with Python-style names. They share their memory with NumPy."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine
from cudakit.bindings._numbers import Numbers, is_number
from cudakit.bindings._structs import pointer_in, show_members, start_struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, ClassVar, Self, TypeVar

    import numpy
    from typing_extensions import Buffer

    from cudakit.bindings._library import Library

    _C = TypeVar("_C", bound=type)
    _R = TypeVar("_R", bound="Record")


def _lightweight(cls: _C) -> _C:
    """Rebuilds a class without garbage collector support, so that its subclasses do not inherit the cost."""
    made = _engine.make_class(f"{cls.__module__}.{cls.__name__}", cls.__doc__ or "", cls.__bases__[0])
    for name, value in vars(cls).items():
        if name not in ("__dict__", "__weakref__"):
            setattr(made, name, value)
    return made  # type: ignore[no-any-return]


@_lightweight
class Record(_engine.Record):
    """One C struct."""

    _library: ClassVar[Library]
    _name: ClassVar[str]
    _pointers: ClassVar[dict[str, int]] = {}

    @property
    def ptr(self) -> int:
        """The address of the C storage."""
        return self.getPtr()

    def __int__(self) -> int:
        return self.getPtr()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and bytes(self) == bytes(other)

    def __repr__(self) -> str:
        return show_members(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, list | tuple) and value and all(isinstance(item, Record) for item in value):
            value = [item._data[0] for item in value]
        elif isinstance(value, list) and isinstance(key, str) and not self._library.has_columns:
            has_numbers = any(isinstance(item, int | float) for item in value)
            if has_numbers and self._dtype()[key].names:  # NumPy would copy each number into every member.
                raise TypeError(f"{key} takes structs, not numbers")
        self._data[key] = value._data if isinstance(value, Record) else value

    @classmethod
    def _dtype(cls) -> numpy.dtype[Any]:
        return dtype_of(cls._library, cls._name)

    @property
    def _data(self) -> numpy.recarray[Any, Any]:
        import numpy

        return numpy.frombuffer(memoryview(self), self._dtype()).view(numpy.recarray)

    @classmethod
    def from_ptr(cls, ptr: int, readonly: bool = False, owner: object = None) -> Self:
        """A copy of the struct at an address; or a view, if given the `owner` to keep alive."""
        made = _at_address(cls, ptr, 1, readonly, owner)
        return made if owner is not None else cls.from_buffer((bytes if readonly else bytearray)(made))

    @classmethod
    def from_buffer(cls, buffer: Buffer) -> Self:
        """A view of a buffer. Raises ValueError if its size does not fit the struct."""
        size, step = memoryview(buffer).nbytes, cls._codec.size
        if size % step or (size != step and not issubclass(cls, RecordArray)):
            raise ValueError(f"a buffer of {size} bytes does not fit {cls.__name__}, of {step} bytes")
        return _engine.view(cls, buffer, 0, size)

    @classmethod
    def from_data(cls, data: numpy.ndarray[Any, Any]) -> Self:
        """A view of a NumPy array. Raises ValueError unless it has the struct's dtype."""
        import numpy

        if not isinstance(data, numpy.ndarray):
            raise TypeError(f"expected a NumPy array, not {type(data).__name__}")
        if data.dtype != cls._dtype() or data.ndim > 1:
            raise ValueError(f"expected a flat array with the dtype of {cls.__name__}")
        # A dtype with a union has no buffer format.
        return cls.from_buffer(data.reshape(-1).view(numpy.uint8).data)


@_lightweight
class RecordArray(Record):
    """An array of C structs. Unless its length is 1, each member is a NumPy array with an item per struct."""

    def __len__(self) -> int:
        return self._size // self._codec.size

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._data[key]
        chosen, step = range(len(self))[key], self._codec.size
        if isinstance(chosen, int):
            return _engine.view(type(self), self, chosen * step, step)
        if chosen.step != 1:
            raise ValueError("a slice of structs cannot have a step")
        return _engine.view(type(self), self, chosen.start * step, len(chosen) * step)

    def __repr__(self) -> str:
        count = len(self)
        return show_members(self) if count == 1 else f"<{count} of {type(self).__name__}: {self._data}>"

    @classmethod
    def from_ptr(cls, ptr: int, size: int = 1, readonly: bool = False, owner: object = None) -> Self:  # type: ignore[override]
        """A view of `size` structs at an address, which keeps `owner` alive."""
        return _at_address(cls, ptr, size, readonly, owner)


def _at_address(cls: type[_R], address: int, count: int, readonly: bool, owner: object) -> _R:
    if not address or count < 0:
        raise ValueError(f"there cannot be {count} of {cls.__name__} at the address {address}")
    return _engine.view(cls, address.__index__(), 0, count * cls._codec.size, readonly, owner)


def dtype_of(library: Library, described: Any) -> numpy.dtype[Any]:
    if described not in library.dtypes:
        library.dtypes[described] = _make_dtype(library, described)
    return library.dtypes[described]


def _make_dtype(library: Library, described: Any) -> numpy.dtype[Any]:
    import numpy

    if described in library.tables.STRUCTS:
        size, _, rows = library.tables.STRUCTS[described]
        names, members, offsets = zip(*(row[:3] for row in rows), strict=True)
        formats = [dtype_of(library, member) for member in members]
        return numpy.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    if described[0] == "array":
        return numpy.dtype((dtype_of(library, described[1]), described[2]))
    if described[0] in ("str", "raw"):
        return numpy.dtype((numpy.int8, described[1]))
    if described[0] == "pointer" or described in ("address", "handle", "text", "kernel_arguments"):
        return numpy.dtype(numpy.intp)
    return numpy.dtype(bool if described == "bool" else f"{described[0]}{int(described[1:]) // 8}")


def items_in(library: Library, item: str, memory: _engine.Struct, offset: int, count: int) -> Any:
    """Reads a C array as a RecordArray if its items have such a class, and otherwise as a list."""
    codec = library.codec(item)
    if item in library.tables.ARRAYS:
        return _engine.view(codec.python_class, memory, offset, count * codec.size)
    items = _codecs.unpack(codec, _engine.view(_engine.Struct, memory, offset, count * codec.size), count)
    return Numbers(items, item) if library.fail and is_number(item) else items


class _Sequence:
    """A member that is an array or points to one. `counter` names the member with its length, if any."""

    def __init__(self, library: Library, described: Any, offset: int, counter: str = "") -> None:
        self.library, self.offset, self.counter = library, offset, counter
        self.item, self.room = described[1], described[2] if described[0] == "array" else None
        self.__doc__ = f"An array of {self.item}."

    def __get__(self, record: Record | None, owner: type) -> Any:
        if record is None:
            return self
        if record._size != record._codec.size:
            raise ValueError("this member is an array, so index the array of structs before reading it")
        step = self.library.codec(self.item).size
        count = getattr(record, self.counter) if self.counter else self.room or 0
        if self.room is None:
            address = pointer_in(record, self.offset)
            memory = record._pointee(self.offset) if address else _engine.block(0)
            if memory is None:
                memory = _engine.view(_engine.Struct, address, 0, count * step, False, record)
        else:
            memory = _engine.view(_engine.Struct, record, self.offset, self.room * step)
        count = min(count, memory._size // step)
        if self.item in self.library.tables.STRUCTS:
            return items_in(self.library, self.item, memory, 0, count)
        import numpy

        return numpy.frombuffer(memoryview(memory), dtype_of(self.library, self.item), count)

    def __set__(self, record: Record, items: Any) -> None:
        codec = self.library.codec(self.item)
        if isinstance(items, str) or (isinstance(items, bytes) and codec.size > 1):
            if not (self.counter and items.isdigit() and is_number(self.item)):
                raise _engine.NumberError(f"expected a list, each item {codec.name}, not {items!r:.40}")
            items = [int(items)]  # The reference's NumPy parses the digits.
        is_whole = type(items) is codec.python_class
        memory = items if is_whole else _codecs.pack(codec, list(items))
        count = memory._size // codec.size
        if self.room is None and codec.python_class:
            whole = _engine.view(codec.python_class, memory, 0, memory._size)
            self.library.codec(("pointer", self.item)).store(record, self.offset, whole)
        elif self.room is None:
            self.library.codec("address").store(record, self.offset, memory)
        elif count > self.room:
            raise _engine.LengthError(f"{count} items do not fit in {self.room}")
        elif count < self.room and not (self.counter or codec.python_class or codec.size == 1):
            raise _engine.LengthError(f"expected {self.room} items, not {count}")
        else:
            size = self.room * codec.size
            memoryview(record)[self.offset : self.offset + size] = bytes(memory).ljust(size, b"\0")
        if self.counter:
            setattr(record, self.counter, count)


def _column(name: str) -> property:
    return property(lambda array: array[name], lambda array, value: array.__setitem__(name, value))


def make_record(library: Library, name: str) -> type:
    is_array = name in library.tables.ARRAYS
    cls = start_struct(library, name, "size=1" if is_array else "", RecordArray if is_array else Record)
    cls._library, cls._name = library, name
    size, _, rows = library.tables.STRUCTS[name]
    for member, described, offset, *counter in rows:
        is_sequence = described[0] in ("array", "pointer")
        is_compound = isinstance(described, tuple) or described in library.tables.STRUCTS
        if is_array and is_compound and not counter and library.has_columns:
            setattr(cls, member, _column(member))
        elif is_sequence:
            setattr(cls, member, _Sequence(library, described, offset, *counter))
        else:
            setattr(cls, member, _engine.Field(member, library.codec(described), offset, size))
    return _engine.seal(cls)

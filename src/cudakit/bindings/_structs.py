"""The classes of handles and structs in the libraries that keep their C names."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudakit.bindings._library import Library


def make_handle(library: Library, name: str) -> type:
    kind, base = library.tables.HANDLES[name]
    basic = "ptr" if kind == "function" else kind
    doc = f"{name}(init_value=0, _ptr=0)\n--\n\nThe C type {name}. int() gives its value."
    cls: Any = _engine.make_class(f"{library.module}.{name}", doc, library[base] if base else _engine.Handle)
    cls._codec = _codecs.integer(_codecs.HANDLE, f"a {name} or an int", basic, python_class=cls)
    cls.__repr__ = _show_pointer if basic == "ptr" else _show_number
    if name == "CUstream":
        cls.__cuda_stream__ = lambda stream: (0, int(stream))
    if kind == "function":
        cls.__new__ = _new_function_pointer
    return _engine.seal(cls)


def _new_function_pointer(cls: Any, init_value: Any = 0, _ptr: Any = 0) -> Any:
    """Programs give as `_ptr` either the address of a function pointer, or that of the function itself."""
    made = _engine.Handle.__new__(cls, init_value, _ptr)
    if not _ptr or not made._is_code():
        return made
    with_no_storage = type(cls.__name__, (cls,), {"__module__": cls.__module__, "getPtr": cls.__int__})
    return _engine.Handle.__new__(with_no_storage, made.getPtr())


def _show_pointer(handle: _engine.Handle) -> str:
    return f"<{type(handle).__name__} {int(handle):#x}>"


def _show_number(handle: _engine.Handle) -> str:
    return f"<{type(handle).__name__} {int(handle)}>"


def start_struct(library: Library, name: str, parameters: str, base: type) -> Any:
    """Creates a struct's class without its members, because a member may point to the class itself."""
    size, alignment, rows = library.tables.STRUCTS[name]
    doc = f"{name}({parameters})\n--\n\nA C struct or union of {size} bytes, zeroed at first."
    cls = _engine.make_class(f"{library.module}.{name}", doc, base)
    cls._codec = _engine.Codec(_codecs.STRUCT, f"a {name}", size, alignment, python_class=cls)
    cls._members = tuple(row[0] for row in rows)
    library.unfinished[name] = cls
    return cls


def make_struct(library: Library, name: str) -> type:
    cls = start_struct(library, name, "_ptr=0", _engine.Struct)
    size, _, rows = library.tables.STRUCTS[name]
    places = {member: (offset, library.codec(described)) for member, described, offset, *_ in rows}
    for member, _, offset, *count in rows:
        count_offset, count_size = (places[count[0]][0], places[count[0]][1].size) if count else (0, 0)
        is_output = member.endswith("_out")
        field = _engine.Field(member, places[member][1], offset, size, count_offset, count_size, is_output)
        setattr(cls, member, field)
    cls._pointers = {member: offset for member, described, offset, *_ in rows if described[0] == "pointer"}
    cls.__repr__ = show_members
    for label, method in library.amendments.get(name, {}).items():
        setattr(cls, label, method)
    return _engine.seal(cls)


def show_members(struct: Any) -> str:
    lines = []
    for member in struct._members:
        # In a union, a pointer that we did not set may be some other member's bytes.
        if (offset := struct._pointers.get(member)) is not None and struct._pointee(offset) is None:
            lines.append(f"{member} : {pointer_in(struct, offset):#x}")
        elif isinstance(value := getattr(struct, member), _engine.Struct):
            lines += [f"{member} :", *(f"    {line}" for line in repr(value).splitlines())]
        else:
            lines.append(f"{member} : {value!r}")
    return "\n".join(lines)


def pointer_in(struct: _engine.Struct, offset: int) -> int:
    return int.from_bytes(memoryview(struct)[offset : offset + _codecs.POINTER_SIZE], "little")


def get_cuda_native_handle(obj: object) -> int:
    """The address that a handle such as a CUstream holds. Raises TypeError for anything else."""
    if not isinstance(obj, _engine.Handle) or type(obj).__repr__ is not _show_pointer:
        raise TypeError(f"a {type(obj).__name__} is not a handle that holds an address")
    return int(obj)


def sizeof(objType: type) -> int:
    """The size in bytes of the C type behind a handle or struct class. Raises TypeError for another class."""
    codec = getattr(objType, "_codec", None)
    if not isinstance(objType, type) or not isinstance(codec, _engine.Codec):
        raise TypeError(f"{objType!r} is not the class of a handle or a struct")
    return codec.size

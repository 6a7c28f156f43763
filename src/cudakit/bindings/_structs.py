"""The classes of structs in the libraries that keep their C names."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudakit.bindings._library import Library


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


def sizeof(objType: type) -> int:
    """The size in bytes of the C type behind a handle or struct class. Raises TypeError for another class."""
    codec = getattr(objType, "_codec", None)
    if not isinstance(objType, type) or not isinstance(codec, _engine.Codec):
        raise TypeError(f"{objType!r} is not the class of a handle or a struct")
    return codec.size

"""Makes the engine's converter for each type in the tables."""

from __future__ import annotations

from cudakit.bindings._engine import Codec, Struct, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# In the order of Kind in engine/engine.h.
INTEGER, ENUM, HANDLE, BOOL, FLOAT, ADDRESS, WRITABLE_ADDRESS, BYTES_POINTER, STR_POINTER = range(9)
RAW_CHARS, BYTES_CHARS, STR_CHARS, STRUCT, ARRAY, POINTER, POINTER_OR_ADDRESS, KERNEL_ARGUMENTS = range(9, 17)

POINTER_SIZE = 8
CHARS = {"raw": RAW_CHARS, "bytes": BYTES_CHARS, "str": STR_CHARS}


def integer(kind: int, name: str, basic: str, *, is_strict: bool = True, **details: Any) -> Codec:
    """Makes the codec of a type such as "u32". Unless `is_strict`, unsigned types accept negative values."""
    letter, bits = ("u", 64) if basic == "ptr" else (basic[0], int(basic[1:]))
    half = 1 << (bits - 1)
    low, high = (-half, half - 1) if letter == "i" else (0 if is_strict else -half, 2 * half - 1)
    details = {"is_signed": letter == "i", "is_exact": basic == "ptr"} | details
    return Codec(kind, name, bits // 8, low=low, high=high, **details)


def basic(name: str, *, is_pythonic: bool) -> Codec:
    """Makes the codec of a built-in type. With `is_pythonic`, text is str and addresses are signed."""
    match name:
        case "address" | "buffer":
            kind = ADDRESS if name == "address" else WRITABLE_ADDRESS
            return Codec(kind, "an address", POINTER_SIZE, is_signed=is_pythonic)
        case "data":
            return Codec(ADDRESS, "an address", POINTER_SIZE, is_exact=True)
        case "text":
            return Codec(STR_POINTER if is_pythonic else BYTES_POINTER, "text", POINTER_SIZE)
        case "bytes_text":
            return Codec(BYTES_POINTER, "text", POINTER_SIZE)
        case "kernel_arguments":
            return Codec(
                KERNEL_ARGUMENTS,
                "kernel arguments",
                POINTER_SIZE,
                lookup=_ScalarArguments(),
                is_signed=is_pythonic,
            )
        case "handle":
            return integer(HANDLE, "an int", "ptr", is_strict=False, is_signed=is_pythonic)
        case "bool" | "flag":
            return Codec(BOOL, "a bool", 1 if name == "bool" else 4, high=1)
        case "natural":
            return Codec(INTEGER, "an int", 4, high=(1 << 31) - 1)
        case "f32" | "f64":
            return Codec(FLOAT, "a float", int(name[1:]) // 8)
    return integer(INTEGER, "an int", name)


class _ScalarArguments(dict[object, Codec]):
    """The codecs of kernel arguments, by ctypes type. The key None is for members of enums."""

    def __missing__(self, ctype: Any) -> Codec:
        import ctypes

        code = "I" if ctype is None else getattr(ctype, "_type_", None)
        if not isinstance(code, str) or code not in "?bBhHiIlLqQfdP":
            raise TypeError(f"{ctype!r} is neither None nor a ctypes type of number or address")
        if code in "?fd":
            self[ctype] = basic({"?": "bool", "f": "f32", "d": "f64"}[code], is_pythonic=False)
        else:
            bits = 8 * ctypes.sizeof(ctype or ctypes.c_int)
            self[ctype] = integer(
                HANDLE if code == "P" else INTEGER, "an int", f"u{bits}", is_strict=False, is_exact=True
            )
        return self[ctype]

    def convert(self, value: Any, ctype: Any) -> object:
        """Converts a value to ctypes if its type has no codec, or if the codec has refused it."""
        import ctypes

        if ctype is ctypes.c_void_p and hasattr(value, "getPtr") and not hasattr(value, "__index__"):
            pointer: Any = ctype(value.getPtr())
            pointer.target = value
            return pointer
        if ctype in (ctypes.c_float, ctypes.c_double) and isinstance(value, ctypes.c_float | ctypes.c_double):
            return ctype(value.value)
        if ctype in (ctypes.c_char, ctypes.c_wchar):
            return ctype(value)
        raise TypeError(f"expected {self[ctype].name} for {ctype.__name__}, not {value!r}")


def pack(codec: Codec, values: Sequence[object]) -> Struct:
    """A C array of the values, which keeps alive what they point into."""
    array = block(codec.size * len(values))
    for index, value in enumerate(values):
        codec.store(array, index * codec.size, value)
    return array


def convert(codec: Codec, value: object) -> Any:
    """The value as C would receive it."""
    return codec.load(pack(codec, [value]))


def unpack(codec: Codec, array: Struct, count: int) -> list[Any]:
    return [codec.load(array, index * codec.size) for index in range(count)]

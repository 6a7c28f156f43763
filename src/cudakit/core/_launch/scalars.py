"""Reads NumPy's and ctypes' values, and rounds numbers to the floating-point types that `struct` lacks."""

from __future__ import annotations

import math
import struct
import sys
from numbers import Complex
from typing import Any, NamedTuple

_CTYPES_KINDS = {"?": "bool", **dict.fromkeys("fdg", "float")}
_NUMPY_KINDS = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "c": "complex"}


class Scalar(NamedTuple):
    """A NumPy or ctypes value, or bytes, in the device's byte order.

    Attributes:
        number: None if it is not a number.
        is_plain: Whether the buffer of each value of its type is its bits.
    """

    kind: str
    bits: bytes
    number: Any = None
    is_plain: bool = True


def as_scalar(value: Any, could_be_array: bool) -> Scalar | None:
    if isinstance(value, bytes | bytearray):
        return Scalar("record", bytes(value))
    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if numpy is not None and isinstance(value, numpy.generic | numpy.ndarray):
        # A one-element array is how NumPy programs usually make a record.
        is_single = not could_be_array and value.size == 1 and (value.ndim == 0 or value.dtype.names)
        return _from_numpy(value, numpy) if is_single or isinstance(value, numpy.generic) else None
    return None if ctypes is None else _from_ctypes(value, could_be_array, ctypes)


def _from_numpy(value: Any, numpy: Any) -> Scalar | None:
    dtype = value.dtype
    if dtype.hasobject:
        return None
    is_plain = isinstance(value, numpy.generic) and dtype.kind in "biufc" and dtype.isbuiltin == 1
    # NumPy calls a record native even if an array inside it is not.
    if not is_plain and (native := dtype.newbyteorder("=")) != dtype:
        value = numpy.asarray(value).astype(native)
    name, number = dtype.name, value.item()
    kind = name if name in SMALL_FLOATS else "half" if name == "float16" else _NUMPY_KINDS.get(dtype.kind)
    return Scalar(
        kind or "record", value.tobytes(), number if isinstance(number, Complex) else None, is_plain
    )


def _from_ctypes(value: Any, could_be_array: bool, ctypes: Any) -> Scalar | None:
    if isinstance(value, ctypes._Pointer | ctypes.c_void_p | ctypes.c_char_p):
        return Scalar("integer", bytes(value), int.from_bytes(bytes(value), "little"))
    if isinstance(value, ctypes._SimpleCData):
        native = getattr(value, "__ctype_le__", type(value))
        is_swapped = native is not getattr(value, "__ctype_be__", native) is type(value)
        number = value.value if isinstance(value.value, Complex) else None
        bits = bytes(value)[:: -1 if is_swapped else 1]
        return Scalar(_CTYPES_KINDS.get(value._type_, "integer"), bits, number, not is_swapped)
    is_record = isinstance(value, ctypes.Structure | ctypes.Union)
    if not (is_record or (isinstance(value, ctypes.Array) and not could_be_array)):
        return None
    if ">" not in memoryview(value).format and not hasattr(value, "_swappedbytes_"):
        return Scalar("record", bytes(value))
    import numpy

    swapped = numpy.frombuffer(value, numpy.dtype(type(value)))
    return Scalar("record", swapped.astype(swapped.dtype.newbyteorder("=")).tobytes(), None, False)


class _Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    largest: float
    nan: int
    infinity: int | None = None


SMALL_FLOATS = {
    "bfloat16": _Format(8, 7, 255 * 2.0**120, 0x7FC0, 0x7F80),
    "float8_e4m3fn": _Format(4, 3, 448, 0x7F),
    "float8_e5m2": _Format(5, 2, 57344, 0x7E, 0x7C),
    "float8_e8m0fnu": _Format(8, 0, 2.0**127, 0xFF),
}
_STRUCT_CODES = {"float16": "<e", "float32": "<f", "float64": "<d"}
FLOATS = (*SMALL_FLOATS, *_STRUCT_CODES)


def float_bits(number: float, dtype: str) -> bytes:
    """The nearest number of a type. Raises OverflowError if it is out of range."""
    if dtype in _STRUCT_CODES:
        return struct.pack(_STRUCT_CODES[dtype], number)
    exponent_bits, fraction_bits, largest, nan, infinity = SMALL_FLOATS[dtype]
    width, bias = exponent_bits + fraction_bits, 2 ** (exponent_bits - 1) - 1
    size, sign = (width + 7) // 8, (math.copysign(1, number) < 0) << width
    if math.isnan(number):
        return nan.to_bytes(size, "little")
    if math.isinf(number) and infinity:
        return (sign | infinity).to_bytes(size, "little")
    # Rounded straight from the double: going through a float would round twice.
    exponent = max(math.frexp(number)[1] - 1 if number else -bias, bool(fraction_bits) - bias)
    step = 2.0 ** (exponent - fraction_bits)
    steps = round(abs(number) / step)
    if steps * step > largest or (not fraction_bits and (sign or not steps)):  # e8m0 has no sign and no zero.
        raise OverflowError
    return int(sign | ((exponent + bias - 1) << fraction_bits) + steps).to_bytes(size, "little")

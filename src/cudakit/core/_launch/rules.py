"""What each kind of parameter takes, and the words for what it does not.

The packer handles the commonest right arguments itself, and asks here about all others.
"""

from __future__ import annotations

import math
import struct
import sys
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple

from .._arrays import dtypes
from .._compiler.signature import Parameter
from .._native.errors import KernelArgumentError
from .pointees import Pointee, pointee_of

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_FLOATING = ("float", "half", "bfloat16")
_CTYPES_KINDS = {"?": "bool", **dict.fromkeys("fdg", "float")}
_NUMPY_KINDS = {"b": "bool", "i": "integer", "u": "integer", "f": "float"}
_BFLOAT16_LARGEST = 255 * 2.0**120


class Scalar(NamedTuple):
    """A NumPy or ctypes value, or bytes. `number` is None if it is not a number."""

    kind: str
    bits: bytes
    number: Any = None


class Rule:
    """The rule for one parameter of one kernel."""

    def __init__(self, kernel: str, position: int, parameter: Parameter) -> None:
        self._kernel, self._position, self._parameter = kernel, position, parameter
        self.kind, self.size, self.is_const = parameter.kind, parameter.size, parameter.is_const
        self.is_typed = bool(parameter.spelling)
        is_wide = self.size == 8
        self.takes_array = self.kind == "pointer" or (is_wide and not self.is_typed and self.kind != "float")
        self.takes_buffer = is_wide and self.kind != "float"
        # Without its type, nothing says that the kernel writes through it.
        self.needs_writable = self.kind == "pointer" and not self.is_const
        self._pointee: Pointee | None = pointee_of(parameter.pointee)
        self.alignment = self._pointee.alignment if self._pointee else 1
        known = pointee_of(parameter.spelling) if self.kind == "named" else None
        self._takes_complex = self.size == 16 or (known is not None and known.is_complex)

    def error(self, problem: str) -> KernelArgumentError:
        return KernelArgumentError(f"{self._kernel}: argument {self._position} {problem}")

    def mismatch(self, what: str) -> KernelArgumentError:
        return self.error(f"is {what}, but the parameter is {self._expected}")

    def refusal(self, value: object) -> KernelArgumentError:
        """The error for a value of a type that the parameter never takes."""
        is_array = any(hasattr(type(value), name) for name in ("__dlpack__", "__cuda_array_interface__"))
        name = type(value).__name__
        return self.mismatch("None" if value is None else f"an array ({name})" if is_array else _a(name))

    @property
    def _expected(self) -> str:
        if self.kind == "named":
            return f"{self._parameter.spelling or 'a class'} ({self.size} bytes)"
        untyped = {"float": "a float of ", "integer": "an integer of "}.get(self.kind, "")
        return self._parameter.spelling or f"{untyped}{self.size} bytes"

    def check_dtype(self, dtype: int) -> None:
        pointee, name = self._pointee, dtypes.name_of(dtype)
        if pointee is None or name in pointee.dtypes:
            return
        if not (pointee.is_vector and dtypes.is_opaque(dtype) and dtypes.size_of(dtype) == pointee.size):
            error = self.error(f"is {_a(name)} array, not {pointee.dtypes[0]}")
            error.add_note("Convert the array, or pass its address to have its bytes read as they are.")
            raise error

    def convert(self, value: Any) -> tuple[bytes, bool] | None:
        """The parameter's bytes, and whether each value of this type and size is passed as it is.

        Returns None if the value is no scalar: it may be an array.
        """
        scalar = _as_scalar(value, self.takes_array)
        if scalar is not None:
            if len(scalar.bits) == self.size and self._takes_bits_of(scalar.kind):
                return scalar.bits, _has_plain_bits(value)
            if self.kind == "pointer" and isinstance(value, bytes | bytearray):
                return None
            if scalar.number is None or (self.kind == "named" and not isinstance(scalar.number, int)):
                raise self.mismatch(f"{_a(type(value).__name__)} of {len(scalar.bits)} bytes")
            value = scalar.number
        elif isinstance(value, bool) and self.kind == "pointer":
            raise self.mismatch(f"the bool {value}")
        elif value is None and self.takes_array:
            value = 0
        elif hasattr(value, "getPtr") and hasattr(value, "__int__"):  # A handle from the bindings.
            value = int(value)
        elif not isinstance(value, Complex):
            return None
        try:
            return self._from_number(value), False
        except OverflowError:
            shown = "a huge integer" if isinstance(value, int) and value.bit_length() > 256 else value
            raise self.error(f"is {shown}, which is out of range for {self._expected}") from None

    def _takes_bits_of(self, kind: str) -> bool:
        if self.kind in ("named", "unknown"):
            return True
        # They are classes: NumPy has no bfloat16, so programs pass its bits.
        if self.kind in ("half", "bfloat16"):
            return kind in (self.kind, "integer", "record")
        if self.kind == "pointer":
            return kind == "integer"
        if self.kind == "integer" and not self.is_typed:  # PTX writes a bool as an integer.
            return kind in ("integer", "bool")
        return kind == self.kind

    def _from_number(self, number: Any) -> bytes:
        kind, size = self.kind, self.size
        if isinstance(number, Integral) and kind not in _FLOATING:
            if kind == "bool":
                return bytes([bool(number)])
            if size in (1, 2, 4, 8) or kind == "integer":
                return int(number).to_bytes(size, "little", signed=number < 0)
        elif isinstance(number, Real):
            if kind == "bfloat16":
                return _bfloat16(float(number))
            is_float = kind in (*_FLOATING, "unknown") or (kind == "named" and size == 8)
            if is_float and size in _FLOAT_FORMATS:
                return struct.pack(_FLOAT_FORMATS[size], float(number))
        elif kind in ("named", "unknown") and self._takes_complex and size in (8, 16):
            return struct.pack("<dd" if size == 16 else "<ff", number.real, number.imag)
        raise self.mismatch(f"the {type(number).__name__} {number!r}")


def _as_scalar(value: Any, could_be_array: bool) -> Scalar | None:
    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if isinstance(value, bytes | bytearray):
        return Scalar("record", bytes(value))
    if numpy is not None:
        # A one-element array is how NumPy programs usually make a record.
        is_single = isinstance(value, numpy.ndarray) and not could_be_array and value.size == 1
        if is_single and (value.ndim == 0 or value.dtype.names):
            value = value.reshape(())[()]
        if isinstance(value, numpy.generic) and not value.dtype.hasobject:
            name, number = value.dtype.name, value.item()
            kind = {"float16": "half", "bfloat16": name}.get(name) or _NUMPY_KINDS.get(
                value.dtype.kind, "record"
            )
            return Scalar(kind, value.tobytes(), number if isinstance(number, Complex) else None)
    if ctypes is not None:
        if isinstance(value, ctypes._Pointer | ctypes.c_void_p | ctypes.c_char_p):
            return Scalar("integer", bytes(value), int.from_bytes(bytes(value), "little"))
        if isinstance(value, ctypes._SimpleCData):
            number = value.value if isinstance(value.value, Complex) else None
            return Scalar(_CTYPES_KINDS.get(value._type_, "integer"), bytes(value), number)
        if isinstance(value, ctypes.Structure | ctypes.Union):
            return Scalar("record", bytes(value))
        if isinstance(value, ctypes.Array) and not could_be_array:
            return Scalar("record", bytes(value))
    return None


def _has_plain_bits(value: Any) -> bool:
    """Whether the buffer of each value of this type is its bits. An array's, or a bfloat16's, is not."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.generic | numpy.ndarray):
        return isinstance(value, numpy.generic) and value.dtype.kind in "biufc"
    return True


def _bfloat16(number: float) -> bytes:
    # Rounded straight from the double: going through a float would round twice.
    if math.isfinite(number):
        step = 2.0 ** (max(math.frexp(number)[1], -125) - 8)
        number = math.copysign(round(number / step) * step, number)
        if abs(number) > _BFLOAT16_LARGEST:
            raise OverflowError
    return struct.pack("<f", number)[2:]


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO8' else 'a'} {noun}"

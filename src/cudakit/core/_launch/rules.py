"""Which arguments each kind of parameter accepts, and the messages for those that it does not.

An argument is right, suspect or wrong. A suspect one is passed, with a warning. The packer handles the commonest
right arguments itself, and asks here about all others.
"""

from __future__ import annotations

import sys
import warnings
from numbers import Complex, Integral, Real
from typing import TYPE_CHECKING, Any

from .._arrays import dtypes
from .._compiler.signature import Parameter
from .._native.errors import ArgumentOverflowError, CUDAError, KernelArgumentError, KernelArgumentWarning
from .pointees import BYTES, pointee_of
from .scalars import FLOATS, SMALL_FLOATS, Scalar, as_scalar, float_bits

if TYPE_CHECKING:
    from .._compiler.job import Job
    from .layouts import Layout, Member

# The driver hands out no address below this, though it can be asked to map one.
_LOWEST_ADDRESS = 1 << 32
_FIRST_PAGES = 1 << 16
_ANY_BYTES = ("", "void", "char", "std::byte", "cuda::std::byte", *BYTES)


class Rule:
    """The rule for one parameter of one kernel, or for a part of one.

    Attributes:
        job: The compile that made the kernel, if it is known.
        whole: The rule of the parameter that this one is a part of, or None.
        known: What the type is, if it is one of CUDA's own classes.
        members: The members of its vector or struct type, once an argument has needed them.
    """

    job: Job | None = None
    whole: Rule | None = None
    members: tuple[Member, ...] | None = None

    def __init__(self, kernel: str, position: int, parameter: Parameter) -> None:
        self._kernel, self.position, self._has_warned = kernel, position, False
        self.kind, self.size, self.spelling, self.pointee, self.is_const, self.name = parameter[:6]
        self.is_typed = bool(self.spelling)
        is_pointer, is_wide = self.kind == "pointer", self.size == 8
        self.is_reference = is_pointer and (self.spelling.endswith("&") or "(&)" in self.spelling)
        self.is_table = is_pointer and self.pointee.endswith("*")
        self.takes_array = is_pointer or (is_wide and not self.is_typed and self.kind != "float")
        self.takes_buffer = is_wide and self.kind != "float"
        # Without its type, nothing says that the kernel writes through it.
        self.needs_writable = is_pointer and not self.is_const
        self._pointee = None if self.is_table else pointee_of(self.pointee)
        self.alignment = self._pointee.alignment if self._pointee else 1
        self.known = pointee_of(self.spelling) if self.kind == "named" else None
        self._layouts: dict[str, Layout | None] = {}
        self.float_type = self._float_type()
        self._is_complex = bool(self.known and self.known.is_complex and not self.known.is_vector)

    def _float_type(self) -> str | None:
        if self.kind in ("float", "half"):
            return f"float{8 * self.size}"
        name = self.known.dtypes[0] if self.known and not self.known.is_vector else self.kind
        return name if name in FLOATS else None

    def _saying(self, problem: str) -> str:
        return f"{self._kernel}: argument {self.position}{f' ({self.name})' if self.name else ''} {problem}"

    def error(
        self, problem: str, kind: type[KernelArgumentError] = KernelArgumentError
    ) -> KernelArgumentError:
        return kind(self._saying(problem))

    def mismatch(self, what: str) -> KernelArgumentError:
        return self.error(f"is {what}, but the parameter is {self._expected}")

    def refusal(self, value: object) -> KernelArgumentError:
        """The error for a value of a type that the parameter never takes."""
        is_array = any(hasattr(type(value), name) for name in ("__dlpack__", "__cuda_array_interface__"))
        name = type(value).__name__
        return self.mismatch("None" if value is None else f"an array ({name})" if is_array else _a(name))

    def suspect(self, problem: str) -> None:
        """Warns, unless that has been done for this parameter. A warning that was raised as an error does not count."""
        whole = self.whole or self
        if not whole._has_warned:
            frame, level = sys._getframe(), 1
            while frame.f_back and frame.f_globals.get("__name__", "").startswith("cudakit."):
                frame, level = frame.f_back, level + 1
            warnings.warn(self._saying(problem), KernelArgumentWarning, stacklevel=level)
        whole._has_warned = self._has_warned = True

    @property
    def _expected(self) -> str:
        if self.kind == "named":
            return f"{self.spelling or 'a class'} ({self.size} bytes)"
        untyped = {"float": "a float of ", "integer": "an integer of "}.get(self.kind, "")
        return self.spelling or f"{untyped}{self.size} bytes"

    def layout_of(self, spelling: str) -> Layout | None:
        if self.job and spelling and spelling not in self._layouts:
            from .layouts import layout_of

            self._layouts[spelling] = layout_of(spelling, self.job)
        return self._layouts.get(spelling)

    def plain_integers(self) -> range:
        """The integers that are passed with no further check. A pointer also takes 0."""
        half = 1 << max(8 * self.size - 1, 0)
        if self.is_reference or (self.kind == "pointer" and not self._is_free):
            return range(_LOWEST_ADDRESS, 2 * half)
        if self.kind == "integer" and not self._is_free:
            is_signed = not self.spelling.startswith(("unsigned", "char"))
            return range(-half, half) if is_signed else range(2 * half)
        if self.kind == "named" and (self.float_type or self._is_complex or not self._is_free):
            return range(0)
        return range(-half, 2 * half) if self.kind in ("integer", "pointer", "named", "unknown") else range(0)

    def suspect_sign(self, value: Any) -> int:
        """The top bit of a scalar that is passed as it is, if the parameter gives that bit another meaning."""
        if self.kind != "integer" or self._is_free:
            return 0
        is_signed = memoryview(value).format[-1] in "bhilq"
        return 1 << (8 * self.size - 1) if is_signed != (self.plain_integers().start < 0) else 0

    @property
    def _is_free(self) -> bool:
        """Whether any integer of its size will do. The driver's handles, such as a stream's, can be small."""
        is_enum = (layout := self._layouts.get(self.spelling)) is not None and layout.is_enum
        is_unknowable = self.kind == "named" and not (self.known or self.job)
        is_loose = self.spelling in ("", "char", "wchar_t") or self.pointee.endswith("_st")
        return self._has_warned or is_enum or is_unknowable or is_loose

    def check_dtype(self, dtype: int) -> None:
        pointee, name, size = self._pointee, dtypes.name_of(dtype), dtypes.size_of(dtype)
        is_record, target = dtypes.is_opaque(dtype), self.pointee.partition("[")[0]
        if pointee is not None:
            is_same_size = pointee.is_vector and is_record and size == pointee.size
            if not (name in pointee.dtypes or is_same_size or pointee.loads(dtype)):
                error = self.error(f"is {_a(name)} array, not {pointee.dtypes[0]}")
                error.add_note("Convert the array, or pass its address to have its bytes read as they are.")
                raise error
        elif self.is_table:
            problem = f"is {_a(name)} array, but {self.spelling} needs addresses: pass a list of arrays"
            if not (is_record or "int" in name):
                raise self.error(problem)
            if size not in (1, 8):
                self.suspect(problem)
        elif target in BYTES and size != 1:
            self.suspect(
                f"is {_a(name)} array, so the kernel sees its bytes. If that is meant, pass a view as uint8"
            )
        elif is_record and target not in _ANY_BYTES:
            layout = self.layout_of(self.pointee)
            if layout and layout.size != size and (layout := self.layout_of(target)) and layout.size != size:
                self.suspect(
                    f"is an array of {size}-byte records, but {target} has {layout.size} bytes. "
                    "NumPy pads a record as C does only with align=True"
                )

    def convert(self, value: Any) -> tuple[bytes, bool] | None:
        """The parameter's bytes, and whether each value of this type and size is passed as it is.

        Returns None if the value is no scalar: it may be an array or an aggregate.
        """
        scalar = as_scalar(value, self.takes_array)
        if scalar is not None:
            if len(scalar.bits) == self.size and self._takes_bits_of(scalar, value):
                self._check_bits(scalar)
                return scalar.bits, scalar.is_plain
            if self.kind == "pointer" and isinstance(value, bytes | bytearray):
                return None
            is_number = self.float_type or (self.known and self.known.is_complex and scalar.kind == "complex")
            is_number = (
                is_number or self._is_complex or self.kind != "named" or isinstance(scalar.number, int)
            )
            if scalar.number is None or not is_number:
                raise self.mismatch(f"{_a(type(value).__name__)} of {len(scalar.bits)} bytes")
            value = scalar.number
        elif isinstance(value, bool) and self.kind == "pointer":
            raise self.mismatch(f"the bool {value}")
        elif value is None and self.takes_array and not self.is_reference:
            value = 0
        elif hasattr(value, "getPtr") and hasattr(value, "__int__"):  # A handle from the bindings.
            value = int(value)
        elif not isinstance(value, Complex):
            return None
        try:
            return self._from_number(value), False
        except OverflowError:
            shown = "a huge integer" if isinstance(value, int) and value.bit_length() > 256 else value
            raise self.error(
                f"is {shown}, which is out of range for {self._expected}", ArgumentOverflowError
            ) from None

    def _takes_bits_of(self, scalar: Scalar, value: object) -> bool:
        kind = scalar.kind
        if self._is_complex:
            return kind in ("complex", "record") or type(value).__name__.startswith(("uint", "c_u"))
        # NumPy has no bfloat16 and no 8-bit floats, so programs pass their bits.
        if self.float_type in (*SMALL_FLOATS, "float16"):
            return kind in (self.kind, self.float_type, "integer", "record")
        if self.kind in ("named", "unknown"):
            return not self.float_type or kind in ("float", "record")
        if self.kind == "pointer":
            return kind == "integer"
        if self.kind == "integer" and not self.is_typed:  # PTX writes a bool as an integer.
            return kind in ("integer", "bool")
        return kind == self.kind

    def _check_bits(self, scalar: Scalar) -> None:
        if scalar.kind == "integer" and scalar.number is not None and self.kind in ("integer", "pointer"):
            self._check_integer(scalar.number)
        elif scalar.kind == "float" and self.known and self.known.is_vector:
            self._suspect_bits(scalar.number)

    def _from_number(self, number: Any) -> bytes:
        kind, size = self.kind, self.size
        if self._is_complex or not isinstance(number, Real):
            is_pair = self.known is not None and self.known.is_complex
            if is_pair or (kind in ("named", "unknown") and size == 16):
                if self.known and not is_pair:
                    self._suspect_bits(number)
                number, part = complex(number), f"float{4 * size}"
                return float_bits(number.real, part) + float_bits(number.imag, part)
        elif self.float_type in FLOATS:
            return float_bits(float(number), self.float_type)
        elif isinstance(number, Integral):
            if kind == "bool":
                return bytes([bool(number)])
            if size in (1, 2, 4, 8) or kind == "integer":
                bits = int(number).to_bytes(size, "little", signed=number < 0)
                self._check_integer(number)
                return bits
        elif (kind == "unknown" and size in (2, 4, 8)) or (kind == "named" and size == 8):
            if kind == "named":
                self._suspect_bits(number)
            return float_bits(float(number), f"float{8 * size}")
        raise self.mismatch(f"the {type(number).__name__} {number!r}")

    def _check_integer(self, number: Any) -> None:
        if int(number) in self.plain_integers():
            return
        if self.kind == "integer":
            wrapped = int(number) + (1 if number < 0 else -1) * 2 ** (8 * self.size)
            self.suspect(f"is {int(number)}, which {self.spelling} cannot hold, so the kernel gets {wrapped}")
        elif self.kind == "pointer" and (number or self.is_reference) and not _is_mapped(int(number)):
            problem = f"is {int(number)}, which is not an address, but the parameter is {self.spelling}"
            if self.is_reference:
                raise self.error(f"{problem}. Declare it by value, or pass an array that holds the value")
            self.suspect(problem)
        elif self.kind == "named":
            if self.known:
                is_right = not self.known.is_vector
            else:  # Only a plain int needs the compile that tells an enum from a struct.
                layout = self.layout_of(self.spelling) if type(number) in (int, bool) else None
                is_right = layout is None or layout.is_enum
            if not is_right:
                self._suspect_bits(number)

    def _suspect_bits(self, number: object) -> None:
        self.suspect(
            f"is the number {number}, but the parameter is {self._expected}, which gets that number's bits. "
            "Pass a tuple of its members"
        )


def _is_mapped(address: int) -> bool:
    from .._memory.placement import placement_of

    try:
        return address >= _FIRST_PAGES and placement_of(address).is_device_accessible
    except CUDAError:
        return False


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO8' else 'a'} {noun}"

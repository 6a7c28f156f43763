"""CUDA's scalar, vector and complex types, and which arrays a pointer to each takes."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from .._arrays import dtypes
from .._native.platform import LONG_BYTES


class Pointee(NamedTuple):
    """The dtypes that fit (the first is the natural one), the size and alignment in bytes, and a vector's lane."""

    dtypes: tuple[str, ...]
    size: int
    alignment: int
    lane: str = ""

    @property
    def lanes(self) -> int:
        return self.size // dtypes.size_of(dtypes.KEYS[self.dtypes[0]])

    @property
    def is_vector(self) -> bool:
        return self.lanes > 1

    @property
    def is_complex(self) -> bool:
        """Whether it is a complex number, or a vector that serves as one."""
        return self.dtypes[-1].startswith("complex")

    def loads(self, dtype: int) -> bool:
        """Whether it is a vector through which kernels load several elements of another type at once."""
        if self.size < 8 or self.lanes not in (2, 4) or self.size < 4 * self.lanes or dtypes.is_opaque(dtype):
            return False
        return dtypes.size_of(dtype) < 4 or (dtypes.name_of(dtype) == "float32" and "int32" in self.dtypes)


def _integers(bits: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    # Signedness does not count: torch can do little with unsigned types, so programs pass signed ones.
    return (f"int{bits}", f"uint{bits}"), (f"uint{bits}", f"int{bits}")


_SCALARS: dict[str, tuple[str, ...]] = {
    "bool": ("bool", "uint8", "int8"),
    "float": ("float32",),
    "double": ("float64",),
    "__half": ("float16",),
    "__nv_bfloat16": ("bfloat16",),
    "__nv_fp8_e4m3": ("float8_e4m3fn",),
    "__nv_fp8_e5m2": ("float8_e5m2",),
    "__nv_fp8_e8m0": ("float8_e8m0fnu",),
}
_LANES = {"float": "float", "double": "double", "char": "signed char", "uchar": "unsigned char"}
# A pointer to one of these takes any array, so they serve only as lanes.
BYTES = dict(zip(("signed char", "unsigned char"), _integers(8), strict=True))
for _name, _bits in {"short": 16, "int": 32, "long": 8 * LONG_BYTES, "long long": 64}.items():
    _stem = _name.replace(" ", "")
    _LANES[_stem], _LANES[f"u{_stem}"] = _name, f"unsigned {_name}"
    _SCALARS[_name], _SCALARS[f"unsigned {_name}"] = _integers(_bits)

_COMPLEX = {"float": "complex64", "double": "complex128", "__half": "complex32"}


def _vector(lane: str, lanes: int, also: tuple[str, ...] = ()) -> Pointee:
    fitting = BYTES.get(lane) or _SCALARS[lane]
    element = dtypes.size_of(dtypes.KEYS[fitting[0]])
    return Pointee(fitting + also, element * lanes, element if lanes == 3 else min(element * lanes, 16), lane)


@lru_cache
def pointee_of(spelling: str) -> Pointee | None:
    """What a pointer to this type takes, or None if that is not known."""
    spelling = spelling.partition("[")[0]  # `float rows[][4]` points to `float[4]`.
    if spelling in _SCALARS:
        return _vector(spelling, 1)._replace(lane="")
    if match := re.fullmatch(r"(__half|__nv_bfloat16)2", spelling):
        return _vector(match[1], 2)
    if match := re.fullmatch(r"__nv_fp8x([24])(_e\dm\d)", spelling):
        return _vector(lane, int(match[1])) if (lane := f"__nv_fp8{match[2]}") in _SCALARS else None
    if (match := re.fullmatch(r"([a-z]+)([1-4])(_\d\da)?", spelling)) and match[1] in _LANES:
        # float2 and double2 are also cuComplex and cuDoubleComplex.
        also = (_COMPLEX[match[1]],) if match[1] in _COMPLEX and match[2] == "2" else ()
        return _vector(_LANES[match[1]], int(match[2]), also)
    if spelling == "dim3":
        return _vector("unsigned int", 3)
    if (match := re.fullmatch(r"(?:\w+::)+complex<(\w+)>", spelling)) and match[1] in _COMPLEX:
        size = dtypes.size_of(dtypes.KEYS[_COMPLEX[match[1]]])
        return Pointee((_COMPLEX[match[1]],), size, size)
    return None

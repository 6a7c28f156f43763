"""Which arrays a pointer to each C++ type takes."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._arrays import dtypes


class Pointee(NamedTuple):
    """The dtypes that fit (the first is the natural one), and the size and alignment in bytes."""

    dtypes: tuple[str, ...]
    size: int
    alignment: int

    @property
    def is_vector(self) -> bool:
        return self.size > dtypes.size_of(dtypes.KEYS[self.dtypes[0]])

    @property
    def is_complex(self) -> bool:
        """Whether it is a complex number, or a vector that serves as one."""
        return self.dtypes[-1].startswith("complex")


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
_VECTOR_ELEMENTS: dict[str, tuple[str, ...]] = {"float": ("float32",), "double": ("float64",)}
for _name, _bits in {"char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}.items():
    _stem = _name.replace(" ", "")
    _VECTOR_ELEMENTS[_stem], _VECTOR_ELEMENTS[f"u{_stem}"] = _integers(_bits)
    if _name != "char":  # A char pointer is how C++ says "any bytes".
        _SCALARS[_name], _SCALARS[f"unsigned {_name}"] = _integers(_bits)

_COMPLEX = {"float": "complex64", "double": "complex128", "__half": "complex32"}


def _pointee(fitting: tuple[str, ...], lanes: int = 1, also: tuple[str, ...] = ()) -> Pointee:
    element = dtypes.size_of(dtypes.KEYS[fitting[0]])
    return Pointee(fitting + also, element * lanes, element if lanes == 3 else min(element * lanes, 16))


def pointee_of(spelling: str) -> Pointee | None:
    """What a pointer to this type takes, or None if it takes any array."""
    spelling = spelling.partition("[")[0]  # `float rows[][4]` points to `float[4]`.
    if spelling in _SCALARS:
        return _pointee(_SCALARS[spelling])
    if match := re.fullmatch(r"(__half|__nv_bfloat16)2", spelling):
        return _pointee(_SCALARS[match[1]], 2)
    if match := re.fullmatch(r"__nv_fp8x([24])(_e\dm\d)", spelling):
        fitting = _SCALARS.get(f"__nv_fp8{match[2]}")
        return _pointee(fitting, int(match[1])) if fitting else None
    if (match := re.fullmatch(r"([a-z]+)([1-4])(_\d\da)?", spelling)) and match[1] in _VECTOR_ELEMENTS:
        # float2 and double2 are also cuComplex and cuDoubleComplex.
        also = (_COMPLEX[match[1]],) if match[1] in _COMPLEX and match[2] == "2" else ()
        return _pointee(_VECTOR_ELEMENTS[match[1]], int(match[2]), also)
    if (match := re.fullmatch(r"(?:\w+::)+complex<(\w+)>", spelling)) and match[1] in _COMPLEX:
        return _pointee((_COMPLEX[match[1]],))
    return None

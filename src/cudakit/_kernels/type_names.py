"""The C++ type of each dtype, and the dtype of each C++ type."""

from __future__ import annotations

import ctypes
import re
from typing import Any

import numpy

from cudakit.core._arrays import dtypes
from cudakit.core._launch.pointees import pointee_of

CPP_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    # Not `long`, which CUDA's atomics and shuffles do not all take.
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
    "float8_e8m0fnu": "__nv_fp8_e8m0",
    "complex32": "cuda::std::complex<__half>",
    "complex64": "cuda::std::complex<float>",
    "complex128": "cuda::std::complex<double>",
}
REAL_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
_DTYPES = {cpp: name for name, cpp in CPP_TYPES.items()} | {
    "char": "int8",
    "char16_t": "uint16",
    "char32_t": "uint32",
}
_SPECIAL_CASE = re.compile(rb"(?:\btemplate\s*<\s*>[^;{(<]*|\bis_same\w*\s*)<([^;{()<>]*)>")
_HAS_WIDE_LONG = ctypes.sizeof(ctypes.c_long) == 8
_64_BITS = {
    "long long": ["int64_t", "std::int64_t", *["long"] * _HAS_WIDE_LONG],
    "unsigned long long": ["uint64_t", "std::uint64_t", *["unsigned long"] * _HAS_WIDE_LONG],
}


def specialized_spellings(code: bytes) -> dict[str, str]:
    """Returns the 64-bit types for which a source has special cases, by the type that they should replace.

    `long`, `long long` and `int64_t` may be different types to the compiler. An instance for one would silently
    pass by a specialization, or an `is_same`, that names another.
    """
    lists = _SPECIAL_CASE.findall(code)
    named = {" ".join(each.decode(errors="replace").split()) for text in lists for each in text.split(b",")}
    return {
        usual: next(filter(named.__contains__, [usual, *others]), usual) for usual, others in _64_BITS.items()
    }


def dtype_name(dtype: Any) -> str | None:
    """Returns the name of NumPy's, JAX's or torch's dtype, or of a scalar type. None if it is neither."""
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        return str(dtype).removeprefix("torch.")
    if not isinstance(dtype, type | numpy.dtype):
        return None
    try:
        return str(numpy.dtype(dtype).name)
    except (TypeError, ValueError):
        return None


def elements_of(spelling: str) -> tuple[str, tuple[int, ...]] | None:
    """Returns the dtype's name for a number, a pointer or a vector type, and the axes that a vector adds."""
    if spelling in _DTYPES:
        return _DTYPES[spelling], ()
    if "*" in spelling:
        return "uint64", ()
    if not (known := pointee_of(spelling)):
        return None
    lanes = known.size // dtypes.size_of(dtypes.KEYS[known.dtypes[0]])
    return known.dtypes[0], (lanes,) * (lanes > 1)

"""The formats of elements and the ways to sample them, with the driver's code for each."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, NamedTuple

from cudakit.bindings import driver

from .._arrays import dtypes
from .._native.options import as_member


class ArrayFormatType(StrEnum):
    """The type of each channel of an element."""

    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    FLOAT16 = "float16"
    FLOAT32 = "float32"


class AddressModeType(StrEnum):
    """What a texture gives past its edge. WRAP and MIRROR act as CLAMP unless coordinates are normalized."""

    WRAP = "wrap"
    CLAMP = "clamp"
    MIRROR = "mirror"
    BORDER = "border"


class FilterModeType(StrEnum):
    """Whether a texture gives the nearest element, or interpolates between its neighbours."""

    POINT = "point"
    LINEAR = "linear"


class ReadModeType(StrEnum):
    """Whether 8-bit and 16-bit integers are read as they are, or as floats in [0, 1] or [-1, 1]."""

    ELEMENT_TYPE = "element_type"
    NORMALIZED_FLOAT = "normalized_float"


FORMAT_CODES = {
    ArrayFormatType.UINT8: driver.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT8,
    ArrayFormatType.UINT16: driver.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT16,
    ArrayFormatType.UINT32: driver.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT32,
    ArrayFormatType.INT8: driver.CUarray_format.CU_AD_FORMAT_SIGNED_INT8,
    ArrayFormatType.INT16: driver.CUarray_format.CU_AD_FORMAT_SIGNED_INT16,
    ArrayFormatType.INT32: driver.CUarray_format.CU_AD_FORMAT_SIGNED_INT32,
    ArrayFormatType.FLOAT16: driver.CUarray_format.CU_AD_FORMAT_HALF,
    ArrayFormatType.FLOAT32: driver.CUarray_format.CU_AD_FORMAT_FLOAT,
}


class Element(NamedTuple):
    """One texel: a format and a number of channels."""

    format: ArrayFormatType
    channels: int

    @property
    def size(self) -> int:
        return dtypes.size_of(dtypes.KEYS[self.format]) * self.channels

    @property
    def is_integer(self) -> bool:
        return "int" in self.format


def element_of(format: Any, channels: int) -> Element:
    """Checks a format, which may be a member, its name or a NumPy dtype, and a number of channels."""
    if isinstance(format, type) or hasattr(format, "itemsize"):
        import numpy

        format = str(numpy.dtype(format))
    if isinstance(channels, bool) or channels not in (1, 2, 4):
        raise ValueError(f"num_channels must be 1, 2 or 4, not {channels!r}")
    return Element(as_member(ArrayFormatType, format, "format"), int(channels))

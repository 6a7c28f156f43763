"""Element types as keys: DLPack's (code, bits, lanes) packed in one int, which a launch can compare quickly."""

from __future__ import annotations

from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SIZED = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5}
_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_OPAQUE = 3
_MOST_LANES = 0xFFFF


def _key(code: int, bits: int, lanes: int = 1) -> int:
    return code | bits << 8 | lanes << 16


KEYS = {
    **{f"{kind}{bits}": _key(code, bits) for kind, code in _SIZED.items() for bits in (8, 16, 32, 64, 128)},
    **{f"float8_{form}": _key(code, 8) for code, form in enumerate(_FLOAT8, 7)},
    "bool": _key(6, 8),
}
del KEYS["float128"]  # NumPy's type of this name is not the IEEE one.
NAMES = {key: name for name, key in KEYS.items()}


@lru_cache
def key_of(dtype: Any) -> int:
    """The key of a NumPy dtype. Records, text, times and foreign byte orders are opaque: only a size is kept."""
    if dtype.isnative and dtype.name in KEYS:
        return KEYS[dtype.name]
    return opaque_key(dtype.itemsize)


def opaque_key(itemsize: int) -> int:
    return _key(_OPAQUE, 8, itemsize if itemsize <= _MOST_LANES else 0)


def is_opaque(key: int) -> bool:
    return key & 0xFF == _OPAQUE


def size_of(key: int) -> int:
    """The bytes in one element."""
    return ((key >> 8 & 0xFF) * (key >> 16) + 7) // 8


def name_of(key: int) -> str:
    return NAMES.get(key) or f"{size_of(key)}-byte record"


@lru_cache
def numpy_dtype(key: int) -> Any:
    """The NumPy dtype of a key. For bfloat16 and the 8-bit floats it comes from the package ml_dtypes."""
    import numpy

    name = NAMES.get(key, "")
    try:
        if name.startswith(("bfloat", "float8")):
            import ml_dtypes

            return numpy.dtype(getattr(ml_dtypes, name))
        return numpy.dtype(name)
    except ImportError:
        raise NotImplementedError(f"NumPy has no {name}: pip install ml_dtypes") from None
    except (AttributeError, TypeError):
        raise NotImplementedError(f"NumPy has no type for a {name_of(key)}") from None

"""Decides whether a candidate's output matches the baseline's, apart from rounding."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from cudakit.core._arrays import dtypes

# The narrow types get a few units in the last place. The wide ones get what a long sum changes by with its order.
_RELATIVE = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}
_RELATIVE_FOR_8_BITS = 0.25
_SAMPLE = 4096


class Values(NamedTuple):
    """An array on the host. Where NumPy lacks its type, `elements` are its bits."""

    elements: NDArray[Any]
    dtype: str
    is_number: bool = False  # Whether it stands for one Python integer

    @classmethod
    def of(
        cls,
        data: NDArray[Any],
        key: int,
        known: Any,
        shape: Sequence[int],
        offset: int,
        strides: Sequence[int] | None,
    ) -> Values:
        name = dtypes.name_of(key)
        with suppress(NotImplementedError):
            known = known or dtypes.numpy_dtype(key)
        fallback = "uint16" if name == "bfloat16" else f"V{dtypes.size_of(key)}"
        return cls(numpy.ndarray(shape, known or fallback, data, offset, strides), name)


class Tolerance(NamedTuple):
    """An `rtol` of None is the dtype's default. An `atol` of None is `rtol` times the size of a typical element."""

    rtol: float | None
    atol: float | None


def _bits(elements: NDArray[Any]) -> NDArray[Any]:
    return elements.view(f"{'u' if elements.itemsize in (1, 2, 4, 8) else 'V'}{elements.itemsize}")


def are_identical(first: Values, second: Values) -> bool:
    return bool((_bits(first.elements) == _bits(second.elements)).all())


def _numbers(elements: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":
        return numpy.asarray(_bits(elements).astype("uint32") << 16).view("float32")
    return elements.astype("float32") if elements.itemsize < 4 else elements


def scale(values: Values, factor: float) -> bool:
    """Multiplies the elements in place if they are floats, and returns whether they are."""
    elements, dtype = values.elements, values.dtype
    if elements.dtype.type is numpy.void or not _is_float(dtype):
        return False
    with numpy.errstate(all="ignore"):
        scaled = numpy.asarray(_numbers(elements, dtype) * factor)
        elements[...] = scaled.view("uint32") >> 16 if elements.dtype == "uint16" else scaled
    return True


def _is_float(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def difference(found: Values, expected: Values, tolerance: Tolerance) -> str:
    """Returns how they differ, or "". NaN equals NaN, and integers must be equal unless a tolerance is given."""
    ours, theirs, dtype = found.elements, expected.elements, expected.dtype
    if (ours.shape, found.dtype) != (theirs.shape, dtype):
        return f"is {found.dtype}{list(ours.shape)}, not {dtype}{list(theirs.shape)}"
    if theirs.dtype.names:  # Each field has its own tolerance, and padding has no value.
        for name in theirs.dtype.names:
            kind = theirs[name].dtype.name
            if problem := difference(Values(ours[name], kind), Values(theirs[name], kind), tolerance):
                return f"in its field {name} {problem}"
        return ""
    if not (changed := numpy.atleast_1d(_bits(ours) != _bits(theirs))).any():
        return ""
    here, there = numpy.atleast_1d(ours)[changed], numpy.atleast_1d(theirs)[changed]
    is_float = _is_float(dtype)
    is_wrong = numpy.ones(len(here), bool)
    if theirs.dtype.type is not numpy.void and (is_float or (any(tolerance) and "int" in dtype)):
        with numpy.errstate(all="ignore"):
            here, there = _numbers(here, dtype), _numbers(there, dtype)
            rtol, atol = tolerance
            if rtol is None:
                rtol = _RELATIVE.get(dtype, _RELATIVE_FOR_8_BITS if is_float else 0)
            if atol is None:
                atol = rtol * _typical_size(expected)
            is_wrong = ~numpy.isclose(here, there, rtol, atol, equal_nan=True)
    if not is_wrong.any():
        return ""
    first = int(is_wrong.argmax())
    place = [int(index) for index in numpy.unravel_index(numpy.flatnonzero(changed)[first], changed.shape)]
    count = int(is_wrong.sum())
    return f"differs in {count:,} of {theirs.size:,} elements: at {place} it is {here[first]!s}, not {there[first]!s}"


def _typical_size(values: Values) -> float:
    """A sum's rounding error follows the size of its terms, not its own. A quartile is not swayed by a mask's -1e30."""
    count = values.elements.size
    places = (
        numpy.random.default_rng(0).integers(count, size=_SAMPLE) if count > _SAMPLE else numpy.arange(count)
    )
    sizes = abs(_numbers(values.elements.flat[places], values.dtype))
    sizes = numpy.sort(sizes[numpy.isfinite(sizes) & (sizes > 0)])
    return float(sizes[len(sizes) // 4]) if len(sizes) else 0

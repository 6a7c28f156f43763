"""Describes a call in words. Calls that get the same words share one search, in any process.

`words_for` and `Signature.describe` are also traced by torch.compile, so they are the plainest Python.
"""

from __future__ import annotations

import enum
import functools
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy

from cudakit._kernels.prepared import PreparedLaunch
from cudakit._tuning import code
from cudakit.core._arrays import dtypes
from cudakit.core._arrays.reader import describe
from cudakit.core._memory.buffer import Buffer
from cudakit.core._stream.stream import Stream

Leaf = Callable[[Any, bool], str]

# How much of a value is in the key. A number adds nothing, an opaque object its type, a whole value all of itself,
# and a compound one its parts.
NUMBER, OPAQUE, WHOLE, COMPOUND = range(4)

_VALUES = (
    type(None),
    bool,
    numpy.bool_,
    str,
    bytes,
    enum.Enum,
    type,
    numpy.dtype,
    os.PathLike,
    range,
    frozenset,
    types.BuiltinFunctionType,
    numpy.ufunc,
)


def is_array(value: Any) -> bool:
    if isinstance(value, numpy.generic | type) or (isinstance(value, numpy.ndarray) and not value.ndim):
        return False
    return isinstance(value, numpy.ndarray | Buffer) or any(
        hasattr(type(value), name) or name in getattr(value, "__dict__", ())
        for name in ("__dlpack__", "__cuda_array_interface__")
    )


def kind_of(value: object) -> int:
    """Returns how much of a value is in the key. That is the same for all the values of a type."""
    if isinstance(value, _VALUES) or code.is_kernel(value) or type(value).__name__ == "dtype":  # torch's
        return WHOLE
    if isinstance(value, Number | numpy.generic):
        return NUMBER
    is_compound = (
        isinstance(value, numpy.ndarray | types.FunctionType | functools.partial) or _parts(value) is not None
    )
    return COMPOUND if is_compound or is_array(value) else OPAQUE


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, (tuple, list)):
        return list(enumerate(value))
    if isinstance(value, dict):
        return list(value.items())
    if not isinstance(value, numpy.ndarray) and hasattr(
        type(value), "__dataclass_fields__"
    ):  # Dynamo can trace this test.
        return [(name, getattr(value, name)) for name in value.__dataclass_fields__]
    return None


def leaves(value: object, label: str = "") -> Iterator[tuple[str, Any]]:
    """Yields all that is inside tuples, lists, dicts and dataclasses, each with a label such as `x[0]`."""
    if (parts := _parts(value)) is None:
        yield label, value
    for name, part in parts or ():
        yield from leaves(part, f"{label}[{name!r}]")


def words_for(value: Any, is_exact: bool, leaf: Leaf) -> str:
    parts = _parts(value)
    if parts is None:
        return leaf(value, is_exact)
    if isinstance(value, (tuple, list)):
        return "(" + ", ".join([words_for(part, is_exact, leaf) for _, part in parts]) + ")"
    return (
        "{"
        + ", ".join([leaf(name, True) + ": " + words_for(part, is_exact, leaf) for name, part in parts])
        + "}"
    )


def leaf_words(value: Any, is_exact: bool) -> str:
    if is_array(value):
        return _array_words(value, is_exact)
    if isinstance(value, functools.partial):
        return f"partial{words_for((value.func, value.args, value.keywords), is_exact, leaf_words)}"
    if code.is_kernel(value) or isinstance(value, types.FunctionType):
        shape = (
            f" {value._threads or value._config}" if is_exact and isinstance(value, PreparedLaunch) else ""
        )
        return f"{getattr(value, '__name__', 'kernel')} {code.Reach(value).digest[:12]}{shape}"
    if isinstance(value, types.BuiltinFunctionType):  # Its repr may have an address.
        return f"{value.__module__}.{value.__qualname__}"
    kind = kind_of(value)
    if kind == WHOLE:
        return repr(sorted(value, key=repr) if isinstance(value, frozenset) else value)
    if kind != OPAQUE or type(value).__name__ in ("SymInt", "SymFloat"):
        return str(_known(value)) if is_exact else "number"
    if not is_exact or isinstance(value, Stream):
        return type(value).__name__
    return repr(value) if " at 0x" not in repr(value) else _attribute_words(value)


def _attribute_words(value: object) -> str:
    """Describes an object whose repr is its address. Objects inside it count only by their types."""

    def shallow(part: object, is_exact: bool) -> str:
        return leaf_words(part, not is_array(part) and kind_of(part) != OPAQUE)

    return type(value).__name__ + words_for(getattr(value, "__dict__", {}), True, shallow)


def function_key(function: types.FunctionType) -> tuple[object, ...]:
    """Quickly tells apart functions that have other code, or whose closures or defaults hold other kernels."""
    key: list[object] = [function.__code__]
    values = list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The closure's variable has no value yet.
            values.append(cell.cell_contents)
    for value in values:
        if isinstance(value, types.FunctionType):
            key.append(value.__code__)
        elif isinstance(value, PreparedLaunch):
            key.append(value._source)
        elif isinstance(value, str) or code.is_kernel(value):
            key.append(value)
    return tuple(key)


def _known(number: Any) -> Any:
    """Returns a number, or the value that a symbolic one of torch's was traced with, which adds no guard."""
    return (number.node.hint or 0) if hasattr(number, "node") else number


def _array_words(array: Any, is_exact: bool) -> str:
    if hasattr(array, "shape") and hasattr(array, "dtype"):  # A traced array has no more than these.
        name, shape = str(array.dtype).removeprefix("torch."), array.shape
        strides = array.stride() if hasattr(array, "stride") else getattr(array, "strides", None)
    else:
        described = describe(array)
        assert described
        name, shape, strides = dtypes.name_of(described.dtype), described.shape, described.strides
    sizes = [_known(size) for size in shape]
    steps = [abs(_known(step)) for step, size in zip(strides or (), sizes, strict=False) if size > 1]
    order = sorted(range(len(steps)), key=lambda axis: -steps[axis])
    rounded = sizes if is_exact else [size and 1 << (size - 1).bit_length() for size in sizes]
    return f"{name}{rounded}" + (f" in order {order}" if order != sorted(order) else "")


def device_of(array: Any) -> int | None:
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return int(array.device.index) if array.is_cuda else None
    if hasattr(array, "aval"):  # JAX's may be traced, and describing it would wait.
        return None
    described = describe(array)
    return described.device if described and described.device >= 0 else None


class Signature:
    """The parameters of a tuned function.

    Args:
        function: The function.
        tuned: The names of its choices.
        key: The parameters whose exact values belong to the key, or a function of the arguments that gives it.

    Attributes:
        exact: The parameters that are described exactly.
    """

    def __init__(self, function: Callable[..., object], tuned: tuple[str, ...], key: Any) -> None:
        self._parameters = parameters = inspect.signature(function).parameters
        self.positional = tuple(
            name for name, each in parameters.items() if each.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD
        )
        self._defaults = {
            name: each.default
            for name, each in parameters.items()
            if each.default is not each.empty and name not in tuned
        }
        self.tuned, self.key_function = tuned, key if callable(key) else None
        keyed = () if callable(key) else tuple(key)
        self.exact = (*tuned, *keyed)
        for name in self.exact:
            if not self.takes(name):
                role = "tune" if name in tuned else "put in the key"
                raise TypeError(f"{code.name_of(function)} has no parameter named {name!r} to {role}")

    def takes(self, name: str) -> bool:
        kinds = [each.kind for each in self._parameters.values()]
        return name in self._parameters or inspect.Parameter.VAR_KEYWORD in kinds

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the arguments by name, defaults included."""
        bound = dict(self._defaults)
        for place, value in enumerate(args):
            bound[self.positional[place] if place < len(self.positional) else f"argument {place + 1}"] = value
        bound.update(kwargs)
        return bound

    def describe(self, args: tuple[Any, ...], kwargs: Mapping[str, Any], leaf: Leaf) -> str:
        bound = self.bind(args, kwargs)
        first = [name for name in self.positional if name in bound]
        names = first + sorted([name for name in bound if name not in first])
        words = []
        if self.key_function is not None:
            names = [name for name in names if name in self.tuned]
            others = {name: value for name, value in kwargs.items() if name not in self.tuned}
            words = [words_for(self.key_function(*args, **others), True, leaf)]
        return ", ".join(
            words + [name + "=" + words_for(bound[name], name in self.exact, leaf) for name in names]
        )

"""Splits a launch's values into the flat arguments of an operator, and a constant form that puts them back together.

Dynamo traces this module. A form is a tuple that starts with its kind:

| form | the value is |
|---|---|
| `("constant", value)` | fixed |
| `("object", id)` | an object that torch does not know, such as an `Array` or a ctypes struct |
| `("tuple", forms)`, `("list", forms)`, `("dict", forms, keys)` | made of others |
| `("int",)`, `("float",)`, `("tensor", dtype, ndim)` | the next argument |
| `("changing float",)`, `("numpy", dtype)` | in the next argument, a tensor with no axes |
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

Form = tuple[Any, ...]


def flatten(value: Any, arguments: list[Any]) -> Form:
    """Returns a value's form, and adds what varies in it to `arguments`."""
    if isinstance(value, torch.Tensor):
        arguments.append(value)
        return "tensor", value.dtype, value.ndim
    if isinstance(value, (numpy.ndarray, numpy.generic)):
        if not torch.compiler.is_dynamo_compiling():
            return ("constant", value) if isinstance(value, numpy.generic) else ("object", id(value))
        arguments.append(torch.as_tensor(value))  # Dynamo has made it a tensor already.
        return "numpy", arguments[-1].dtype
    if isinstance(value, (bool, torch.SymBool)):
        return "constant", (True if value else False)  # noqa: SIM210 (`bool` would leave it symbolic)
    if isinstance(value, (int, torch.SymInt)):
        # An operator's integers have 64 bits, and most launches have a few that are always 0 or 1.
        if has_static_value(value) and not 1 < abs(value) < 2**63:
            return "constant", guard_scalar(value)
        arguments.append(value)
        return ("int",)
    if isinstance(value, (float, torch.SymFloat)):
        if has_static_value(value):
            arguments.append(value)
            return ("float",)
        # As a number, it would be compiled in. Torch keeps it a variable only in arithmetic with a tensor.
        arguments.append(torch.ones((), dtype=torch.float64, device="cpu") * value)
        return ("changing float",)
    if value is None or isinstance(value, (str, bytes, complex)):
        return "constant", value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        value = dict(zip(value._fields, value, strict=True))
    if isinstance(value, dict):
        return "dict", flatten_each(value.values(), arguments), tuple(value)
    if isinstance(value, (tuple, list)):
        return "list" if isinstance(value, list) else "tuple", flatten_each(value, arguments)
    return "object", id(value)


def flatten_each(values: Any, arguments: list[Any]) -> tuple[Form, ...]:
    return tuple([flatten(value, arguments) for value in values])


def fixed(value: Any) -> Any:
    """A template argument. If it is symbolic, the function is compiled again for each of its values."""
    if isinstance(value, (tuple, list)):
        return tuple([fixed(each) for each in value])
    is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat, torch.SymBool))
    return guard_scalar(value) if is_number else value

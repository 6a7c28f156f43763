"""A tuned function's choices under torch.compile. Dynamo traces this file, and is the only one to import it."""

from __future__ import annotations

import threading
from typing import Any

import numpy
import torch
from torch._dynamo.comptime import comptime

from cudakit._tuning import keys
from cudakit._tuning.tune import tuners
from cudakit.core._context.devices import ordinal_of

_noted = threading.local()


def _note(context: Any) -> None:
    """Runs at trace time, and reads dynamic sizes with no guard, which would recompile whenever one doubled."""
    variable, is_exact = context.get_local("value"), context.get_local("is_exact").as_python_constant()
    kind = variable.python_type()
    if issubclass(kind, torch.Tensor):
        value = variable.as_fake()
        if vars(_noted).get("device") is None:
            _noted.device = keys.device_of(value)
    elif issubclass(kind, numpy.ndarray) or (kind in (int, float) and not is_exact):
        value = 0  # Dynamo turns NumPy's scalars into arrays.
    elif kind in (int, float) and not variable.is_python_constant():
        variable.force_static()
        value = variable.as_fake()
    elif variable.is_python_constant():
        value = variable.as_python_constant()
    else:
        _noted.words = kind.__name__
        return
    _noted.words = keys.leaf_words(value, is_exact)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _noted_words() -> str:
    return str(_noted.words)


def _leaf(value: Any, is_exact: bool) -> str:
    comptime(_note)
    return str(_noted_words())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _choices(number: str, arguments: str, given: tuple[str, ...]) -> tuple[tuple[str, Any], ...]:
    device = ordinal_of(vars(_noted).pop("device", None))
    return tuple(
        tuners[number].choices_without_a_search(arguments, device, given, "under torch.compile").items()
    )


def choices_for(
    number: str, signature: keys.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    bound = signature.bind(args, kwargs)
    given = tuple([name for name in signature.tuned if name in bound])
    return dict(_choices(number, signature.describe(args, kwargs, _leaf), given))

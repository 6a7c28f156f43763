"""What `torch.compile` sees of kernels and launches, whose real methods are in C, where its tracer cannot follow.

The tracer, Dynamo, looks a special method up in the type's dictionary, and CPython calls the type's slot. So a
Python function that is put in the dictionary alone reaches Dynamo, and costs an eager launch nothing. Dynamo runs
the imports that it traces, so it does not matter whether torch or cudakit was imported first.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from cudakit._kernels.prepared import PreparedLaunch, Subscriptable, put_in_dictionary
from cudakit.core._launch.tracers import is_recording

_launch = PreparedLaunch.__call__


def _is_dynamo_imported() -> bool:
    return "torch._dynamo" in sys.modules


# This is what `torch.compiler.assume_constant_result` sets. Tracing the function would make Dynamo iterate over
# `sys.modules`, which fails if anything is imported meanwhile.
vars(_is_dynamo_imported)["_dynamo_marked_constant"] = True


def is_dynamo_tracing() -> bool:
    """Whether the caller is being traced, and not run."""
    if not _is_dynamo_imported():
        return False
    import torch

    return bool(torch.compiler.is_dynamo_compiling())


def is_traced(args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    """Whether a launch that Dynamo does not see must be recorded. A fake tensor brings its own mode.

    A failed launch asks this, so it must not import the stand-ins: they import Dynamo, which takes seconds.
    """
    from torch._subclasses.fake_tensor import is_fake
    from torch.utils._pytree import tree_leaves

    return is_recording() or any(map(is_fake, tree_leaves((args, kwargs))))


def stand_ins() -> Any:
    from cudakit._torch import stand_ins

    return stand_ins


def object_at(identity: int) -> Any:
    """The live object with this `id`. Dynamo takes an id for a constant, and compiles again for another object."""
    return ctypes.cast(identity, ctypes.py_object).value


# CPython would inline this into `k[...]`, but for the keyword-only parameter.
def _getitem(self: Subscriptable, key: object, *, _: None = None) -> object:
    if not is_dynamo_tracing():
        return Subscriptable.__getitem__(self, key)
    return stand_ins().TracedKernel(self)[key]


def _getattribute(self: Subscriptable, name: str) -> object:
    if name != "over" or not is_dynamo_tracing():
        return object.__getattribute__(self, name)
    return stand_ins().TracedKernel(self).over


def _call(self: PreparedLaunch, /, *args: object, **kwargs: object) -> None:
    if not is_dynamo_tracing():
        return _launch(self, *args, **kwargs)
    stand_ins().TracedLaunch.of(self)(*args, **kwargs)


def show_to_dynamo(kernel_type: type[Subscriptable]) -> None:
    put_in_dictionary(kernel_type, {"__getitem__": _getitem, "__getattribute__": _getattribute})
    put_in_dictionary(PreparedLaunch, {"__call__": _call})

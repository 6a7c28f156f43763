"""What a tracer gets in place of a module, a kernel and a prepared launch. Dynamo traces this module.

After a graph break, a stand-in lives on in code that is not traced, where it acts as the real thing.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake, unset_fake_temporarily
from torch.utils._pytree import tree_leaves

from cudakit._kernels import module, source_kernel
from cudakit._kernels.dynamo import object_at
from cudakit._kernels.prepared import PreparedLaunch
from cudakit._kernels.resolved import is_template_parameter
from cudakit._torch.forms import Form, fixed, flatten, flatten_each
from cudakit._torch.operators import operator_for
from cudakit._torch.shapes import PREPARERS, Shape, shape_of, shape_of_prepared
from cudakit.core._context.devices import ordinal_of
from cudakit.core._launch.config import LaunchConfig
from cudakit.core._launch.tracers import is_recording
from cudakit.cpu import is_selected

_NAMED_STREAM = "a traced launch runs on torch's current stream: leave out the launch's own stream"

# The modules and kernels that compiled functions make from source.
_made: dict[str, object] = {}
# For each device, a tensor that every launch with effects beyond its tensors claims to write. So the compiler keeps
# those launches, in their order. Dynamo reads a module's attributes afresh, and a dict's only once.
_tokens = ModuleType("tokens")


def _kernel_at(identity: int, name: str | None) -> Any:
    return object_at(identity) if name is None else object_at(identity)[name]


@torch.compiler.assume_constant_result
def _make(is_module: bool, arguments: tuple[Any, ...], options: dict[str, Any]) -> int:
    key = repr((is_module, arguments, options))
    if key not in _made:
        _made[key] = (module.module if is_module else source_kernel.kernel)(*arguments, **options)
    return id(_made[key])


@torch.compiler.assume_constant_result
def _has_kernel(identity: int, name: str) -> bool:
    try:
        object_at(identity)[
            name
        ]  # Asking for the attribute would add it, which Dynamo's guards would notice.
    except KeyError:
        return False
    return True


@torch.compiler.assume_constant_result
def _is_template_parameter(identity: int, name: str | None, keyword: str) -> bool:
    return is_template_parameter(_kernel_at(identity, name), keyword)


@torch.compiler.assume_constant_result
def _operator(
    identity: int,
    name: str | None,
    call: tuple[Form, tuple[Form, ...], tuple[str, ...]],
    index: int,
    tracer: str,
) -> tuple[str, str]:
    """Returns the names of the operator and of its token, if it takes one."""
    device = ordinal_of() if index < 0 else index
    operator, takes_token = operator_for(_kernel_at(identity, name), *call, device, tracer)
    token = f"of_device_{device}" if takes_token else ""
    if token and not hasattr(_tokens, token):
        with unset_fake_temporarily(), torch.inference_mode(False):
            setattr(_tokens, token, torch.zeros(1, device="cpu" if is_selected() else f"cuda:{device}"))
        torch._dynamo.mark_static_address(getattr(_tokens, token))
    return operator, token


class TracedModule:
    """A module that a compiled function makes."""

    def __init__(self, identity: int) -> None:
        self._identity = identity

    def __getitem__(self, name: str) -> TracedKernel:
        return TracedKernel(None, name, self._identity)

    def __getattr__(self, name: str) -> TracedKernel:
        return attribute_of(None, name, self._identity)


class TracedKernel:
    """A kernel, or with `name` one of a module's. `identity` takes the place of an owner that is in `_made`."""

    def __init__(self, owner: object, name: str | None = None, identity: int = 0) -> None:
        self._owner, self._name, self._identity = owner, name, identity or id(owner)

    def __getitem__(self, key: Any) -> TracedLaunch:
        items = (*key, None, None, None) if isinstance(key, tuple) else (key, None, None, None)
        count = len(items) - 3
        if isinstance(items[0], LaunchConfig) and count <= 2:
            return TracedLaunch(self, shape_of(items[0]), items[1])
        if not 2 <= count <= 4:
            raise TypeError("write kernel[grid, block] or kernel[grid, block, stream, shmem_size]")
        return TracedLaunch(self, ("grid", (items[0], items[1], items[3])), items[2])

    def over(
        self, x: Any, y: Any = 1, z: Any = 1, *, block: Any = None, stream: Any = None, shmem_size: Any = 0
    ) -> TracedLaunch:
        return TracedLaunch(self, ("over", (x, y, z, block, shmem_size)), stream)


class TracedLaunch:
    """A prepared launch whose call is that of an operator."""

    def __init__(self, kernel: TracedKernel, shape: Shape, stream: object) -> None:
        self._kernel, self._shape, self._stream = kernel, shape, stream

    @staticmethod
    def of(launch: PreparedLaunch) -> TracedLaunch:
        return TracedLaunch(TracedKernel(launch._source), shape_of_prepared(launch), launch._stream)

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        is_dynamo = torch.compiler.is_dynamo_compiling()
        if is_dynamo and self._is_on_current_stream():
            self._record(args, kwargs, "dynamo")
        elif is_dynamo or not is_traced(args, kwargs):
            _launch_eagerly(self, args, kwargs)
        elif self._is_on_current_stream():
            self._record(args, kwargs, "jit" if torch.jit.is_tracing() else "other")
        else:
            raise RuntimeError(_NAMED_STREAM)

    def _is_on_current_stream(self) -> bool:
        stream = self._stream
        return stream is None or (isinstance(stream, torch.Stream) and stream == torch.cuda.current_stream())

    def _record(self, args: tuple[object, ...], kwargs: dict[str, object], tracer: str) -> None:
        identity, name = self._kernel._identity, self._kernel._name
        arguments: list[Any] = []
        shape = self._shape[0], flatten_each(self._shape[1], arguments)
        forms = flatten_each(args, arguments)
        for keyword, value in kwargs.items():
            is_template = _is_template_parameter(identity, name, keyword)
            forms += (("constant", fixed(value)) if is_template else flatten(value, arguments),)
        devices = [each.device.index for each in arguments if isinstance(each, torch.Tensor) and each.is_cuda]
        call = shape, forms, tuple(kwargs)
        operator, token = _operator(identity, name, call, devices[0] if devices else -1, tracer)
        if token:
            arguments.append(getattr(_tokens, token))
        getattr(torch.ops.cudakit, operator).default(*arguments)


@torch.compiler.disable(reason=_NAMED_STREAM)
def _launch_eagerly(launch: TracedLaunch, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    (how, values), kernel = launch._shape, _kernel_at(launch._kernel._identity, launch._kernel._name)
    PREPARERS[how](kernel, launch._stream, *values)(*args, **kwargs)


def is_traced(args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    """Whether a launch that Dynamo does not see must be recorded. A fake tensor brings its own mode."""
    return is_recording() or any(map(is_fake, tree_leaves((args, kwargs))))


def attribute_of(owner: object, name: str, identity: int = 0) -> TracedKernel:
    kernel = TracedKernel(owner, name, identity)
    if name.startswith("__") or not _has_kernel(kernel._identity, name):
        raise AttributeError(f"the module has no kernel named {name}")
    return kernel


def traced_module(source: object, options: dict[str, Any]) -> Any:
    return TracedModule(_make(True, (source,), options))


def traced_kernel(source: object, name: str | None, options: dict[str, Any]) -> Any:
    return TracedKernel(None, None, _make(False, (source, name), options))

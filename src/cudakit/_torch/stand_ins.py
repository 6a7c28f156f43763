"""What a tracer gets in place of a module, a kernel and a prepared launch. Dynamo traces this module.

After a graph break, a stand-in lives on in code that is not traced, where it acts as the real thing.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch._dynamo.symbolic_convert import tls
from torch._dynamo.variables.base import AttributeMutationNew, VariableTracker
from torch._subclasses.fake_tensor import unset_fake_temporarily

from cudakit._kernels.dynamo import is_traced, object_at
from cudakit._kernels.prepared import PreparedLaunch
from cudakit._kernels.resolved import is_template_parameter
from cudakit._torch.forms import Form, fixed, flatten, flatten_each
from cudakit._torch.operators import operator_for
from cudakit._torch.shapes import PREPARERS, Shape, shape_of, shape_of_prepared
from cudakit.core._context.devices import ordinal_of
from cudakit.core._launch.config import LaunchConfig
from cudakit.cpu import is_selected

_NAMED_STREAM = "a traced launch runs on torch's current stream: leave out the launch's own stream"

# The modules and kernels that compiled functions make from source.
_made: list[object] = []
# For each device, a tensor that every launch with effects beyond its tensors claims to write. So the compiler keeps
# those launches, in their order. Dynamo reads a module's attributes afresh, and a dict's only once.
_tokens = ModuleType("tokens")


def _kernel_at(identity: int, name: str | None) -> Any:
    return object_at(identity) if name is None else object_at(identity)[name]


def _exists(identity: int) -> bool:
    """Whether this is the `id` of a real object. One that the traced code makes does not exist yet.

    For such an object, torch 2.13 gives the `id` of Dynamo's record of it, and torch 2.11 that of an empty instance.
    """
    tracer = getattr(tls, "current_tx", None)
    record = tracer and tracer.output.side_effects.id_to_variable.get(identity)
    is_new = record is not None and isinstance(record.mutation_type, AttributeMutationNew)
    return not (is_new or isinstance(object_at(identity), VariableTracker))


def _all_exist(form: Form) -> bool:
    kind, content = form[0], form[1:2]
    if kind in ("tuple", "list", "dict"):
        return all(map(_all_exist, *content))
    return kind != "object" or _exists(*content)


@torch.compiler.assume_constant_result
def _make(
    maker: Callable[..., Any], source: str | int, rest: tuple[Any, ...], options: dict[str, Any]
) -> int:
    """Returns the id of a new module or kernel, or 0 if it must be made eagerly. A path comes by its id."""
    if isinstance(source, int) and not _exists(source):
        return 0
    made = maker(object_at(source) if isinstance(source, int) else source, *rest, **options)
    if made._unit.images(ordinal_of()).has_variables:
        return 0
    _made.append(made)
    return id(made)


# Dynamo looks through `functools.cache`, and so would make another set of variables than those that were set.
@torch.compiler.disable(
    reason="make a module or kernel that has variables, or its path, outside the compiled function"
)
def _make_eagerly(
    maker: Callable[..., Any], source: object, rest: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    return maker(source, *rest, **options)


@torch.compiler.disable(reason="only launches are traced")
def _real_attribute(identity: int, name: str | None, attribute: str) -> Any:
    return getattr(_kernel_at(identity, name), attribute)


@torch.compiler.assume_constant_result
def _has_kernel(identity: int, name: str) -> bool:
    # Asking for the attribute would add it to the module, which Dynamo's guards would notice.
    try:
        object_at(identity)[name]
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
    """Returns the names of the operator and of its token. Either is empty if there is none."""
    if not all(map(_all_exist, call[1])):
        return "", ""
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

    def __getattr__(self, name: str) -> Any:
        if name == "_identity":  # It is being rebuilt, after a graph break.
            raise AttributeError(name)
        if name in ("object_code", "variable"):
            return _real_attribute(self._identity, None, name)
        return attribute_of(None, name, self._identity)


class TracedKernel:
    """A kernel, or with `name` one of a module's. `identity` takes the place of an owner that is in `_made`."""

    def __init__(self, owner: object, name: str | None = None, identity: int = 0) -> None:
        self._owner, self._name, self._identity = owner, name, identity or id(owner)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return _real_attribute(self._identity, self._name, attribute)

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
        if not operator:
            return _launch_with_new_objects(self, args, kwargs)
        if token:
            arguments.append(getattr(_tokens, token))
        getattr(torch.ops.cudakit, operator).default(*arguments)


def _launch(launch: TracedLaunch, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    (how, values), kernel = launch._shape, _kernel_at(launch._kernel._identity, launch._kernel._name)
    PREPARERS[how](kernel, launch._stream, *values)(*args, **kwargs)


_launch_eagerly: Callable[..., None] = torch.compiler.disable(_launch, reason=_NAMED_STREAM)
_launch_with_new_objects: Callable[..., None] = torch.compiler.disable(
    _launch, reason="an argument of the kernel is an object that is made inside the compiled function"
)


def attribute_of(owner: object, name: str, identity: int = 0) -> TracedKernel:
    if name.startswith("__") or not _has_kernel(identity or id(owner), name):
        raise AttributeError(f"the module has no kernel named {name}")
    return TracedKernel(owner, name, identity)


def stand_in_for(
    maker: Callable[..., Any], source: object, rest: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """The result of `cudakit.module`, or with a name in `rest` of `cudakit.kernel`."""
    identity = _make(maker, source if isinstance(source, str) else id(source), rest, options)
    if not identity:
        return _make_eagerly(maker, source, rest, options)
    return TracedKernel(None, None, identity) if rest else TracedModule(identity)

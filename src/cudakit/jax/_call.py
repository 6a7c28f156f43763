"""`cudakit.jax.call`: checks and packs a launch's arguments while JAX traces, and leaves the buffers to XLA."""

from __future__ import annotations

import ctypes
import dataclasses
from math import prod
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy

from cudakit._kernels.prepared import PreparedLaunch
from cudakit._kernels.resolved import Placeholder, resolve
from cudakit._kernels.type_names import elements_of
from cudakit.core._arrays import dtypes
from cudakit.core._arrays.description import Description
from cudakit.core._context.current import context_on
from cudakit.core._launch.launcher import plan_of
from cudakit.core._native.errors import KernelArgumentError
from cudakit.jax._registry import TARGET, Binding, devices, key_for

if TYPE_CHECKING:
    from cudakit.core._compiler.signature import Parameter
    from cudakit.core._launch.packer import Plan
    from cudakit.core._launch.rules import Rule

# What an array is packed with, until the handler has its real address. XLA aligns its buffers for any type.
_SOME_ADDRESS = 1 << 40
_UNCHANGING = (int, float, complex, str, type(None), numpy.dtype, jax.ShapeDtypeStruct)
_TRACED = object()


def call(launch: PreparedLaunch, /, *args: Any, **templates: Any) -> Any:
    """Runs a kernel as a JAX operation, eagerly or under `jit`, `vmap`, `scan` and `custom_vjp`.

    No argument changes: the kernel writes a copy of an array, unless XLA can reuse its buffer.

    Args:
        launch: `kernel[grid, block]` or `kernel.over(...)`, with no stream. It runs on XLA's.
        *args: The kernel's arguments. A `jax.ShapeDtypeStruct`, for a parameter that is not `const`, asks for a
            new array whose elements are not set. A JAX value for a by-value parameter costs a copy and a wait.
        **templates: Template arguments, and arguments by name.

    Returns:
        The new value of each array that the kernel can write: one array, or a tuple in the parameters' order.

    Raises:
        KernelArgumentError: When tracing, if the arguments do not fit the parameters.
    """
    if not isinstance(launch, PreparedLaunch):
        raise TypeError(f"expected kernel[grid, block] or kernel.over(size), not {type(launch).__name__}")
    if launch._stream is not None:
        raise ValueError("the kernel runs on XLA's stream: leave out the launch's own stream")
    given, keywords = [*args, *templates.values()], tuple(templates)
    if not all(isinstance(each, (jax.Array, *_UNCHANGING)) for each in given):
        return _operation(launch, given, keywords)
    fixed = [_TRACED if isinstance(each, jax.Array) else each for each in given]
    shape = launch._config, launch._threads, launch._is_empty
    words = repr((shape, [(type(each), each) for each in fixed], keywords))
    arrays = [each for each in given if isinstance(each, jax.Array)]
    return _remembered(_Call(launch._source, words, launch, fixed, keywords), *arrays)


@dataclasses.dataclass(frozen=True)
class _Call:
    """A call without its arrays. Its key uses text, to tell apart equal values such as 0.0, -0.0 and False."""

    kernel: object
    words: str
    launch: PreparedLaunch = dataclasses.field(compare=False)
    values: list[object] = dataclasses.field(compare=False)
    keywords: tuple[str, ...] = dataclasses.field(compare=False)


def _with_arrays(call: _Call, *arrays: jax.Array) -> Any:
    rest = iter(arrays)
    return _operation(
        call.launch, [next(rest) if each is _TRACED else each for each in call.values], call.keywords
    )


# So a repeated eager call is checked and packed only once.
_remembered = jax.jit(_with_arrays, static_argnums=0, inline=True)


def _operation(launch: PreparedLaunch, given: list[Any], keywords: tuple[str, ...]) -> Any:
    device = devices()[0]
    resolved = resolve(launch._source, [_example(value) for value in given], keywords, device)
    kernel = resolved.kernel._kernel_for(device)
    buffers = _Buffers(plan_of(kernel, context_on(device)), device)
    for index, parameter in zip(resolved.order, resolved.parameters, strict=True):
        buffers.add(given[index], parameter)
    parameters = buffers.packed()
    if launch._is_empty:
        results = [
            each if isinstance(each, jax.Array) else jnp.empty(each.shape, each.dtype)
            for each in buffers.written
        ]
    else:
        key = key_for(
            resolved,
            device,
            launch._config_for(resolved.kernel, kernel, device),
            parameters,
            buffers.bindings,
        )
        results = jax.ffi.ffi_call(
            TARGET,
            [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in buffers.written],
            has_side_effect=resolved.writes_variables or not buffers.written,
            vmap_method="sequential",
            input_output_aliases=buffers.aliases,
        )(*buffers.operands, key=numpy.int64(key))
    return results[0] if len(results) == 1 else tuple(results)


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | jax.ShapeDtypeStruct)


def _example(value: Any) -> object:
    """A value from which to deduce template arguments. One with no axes can stand for an array or a scalar."""
    if not (_is_array(value) or (isinstance(value, numpy.ndarray) and value.ndim and not value.dtype.names)):
        return value
    dtype = jax.dtypes.canonicalize_dtype(value.dtype, allow_extended_dtype=True)
    return (
        Placeholder(dtype, value.ndim)
        if value.ndim or not isinstance(dtype, numpy.dtype)
        else numpy.zeros((), dtype)
    )


class _Buffers:
    """Sorts a launch's arguments into what is packed now, and XLA's operands and results."""

    def __init__(self, plan: Plan, device: int) -> None:
        self._plan, self._device = plan, device
        self._values: list[object] = []
        self.operands: list[jax.Array] = []
        self.written: list[Any] = []
        self.aliases: dict[int, int] = {}
        self.bindings: list[Binding] = []

    def add(self, value: Any, parameter: Parameter) -> None:
        rule = self._plan.rules[len(self._values)]
        if rule.takes_array and isinstance(value, numpy.ndarray):
            value = jnp.asarray(value)
        if _is_array(value) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            raise rule.error("is a random key: pass jax.random.key_data(key)")
        if isinstance(value, jax.ShapeDtypeStruct):
            if not rule.takes_array or parameter.is_const:
                raise rule.error(
                    "is a ShapeDtypeStruct, which asks for an output, but the kernel cannot write it"
                )
            value = jax.ShapeDtypeStruct(value.shape, jax.dtypes.canonicalize_dtype(value.dtype))
        if _is_array(value):
            value = (
                self._array(value, parameter) if rule.takes_array else self._by_value(value, parameter, rule)
            )
        elif any(map(_is_array, jax.tree.leaves(value))):
            raise rule.error("has a JAX value inside it. Give each its own parameter.")
        self._values.append(value)

    def _array(self, value: Any, parameter: Parameter) -> Description:
        is_result, itemsize = not parameter.is_const, value.dtype.itemsize
        buffer = len(self.written if is_result else self.operands)
        self.bindings.append(Binding(len(self._values), buffer, prod(value.shape) * itemsize, is_result))
        if is_result:
            self.written.append(value)
        if isinstance(value, jax.Array):
            if is_result:
                self.aliases[len(self.operands)] = buffer
            self.operands.append(value)
        place = Description(_SOME_ADDRESS, self._device, False, 0, self)
        return place.laid_out(value.shape, None, dtypes.key_of(value.dtype), itemsize)

    def _by_value(self, value: jax.Array, parameter: Parameter, rule: Rule) -> object:
        """Has XLA convert a value to the parameter's type, and the handler fetch its bytes."""
        name, shape = elements_of(parameter.spelling) or (value.dtype.name, value.shape)
        dtype = dtypes.numpy_dtype(dtypes.KEYS[name])
        is_lossy = any(
            jnp.issubdtype(value.dtype, kind) and not jnp.issubdtype(dtype, kind)
            for kind in (jnp.inexact, jnp.complexfloating)
        )
        if is_lossy or value.shape != shape or prod(shape) * dtype.itemsize != rule.size:
            raise rule.mismatch(f"a JAX array of {value.dtype} with the shape {value.shape}")
        carried, widening = jax.dtypes.canonicalize_dtype(dtype), ""
        if carried != dtype:
            kind = value.dtype.kind if value.dtype.kind in "iu" else "f"
            carried = carried if dtype.kind == "c" else numpy.dtype(f"{kind}4")
            widening = "ff" if dtype.kind == "c" else kind + dtype.kind
        size = prod(shape) * carried.itemsize
        self.bindings.append(Binding(len(self._values), len(self.operands), size, False, True, widening))
        self.operands.append(value.astype(carried))
        return numpy.zeros((), dtype)[()] if not shape else bytes(rule.size)

    def packed(self) -> list[bytes]:
        """Each parameter's bytes, after the checks of any launch."""
        arguments = self._plan.pack(tuple(self._values))
        if any(owner is not self for owner in arguments.kept()):
            raise KernelArgumentError(
                f"{self._plan.title}: XLA can order only its own memory, so each array must be JAX's"
            )
        addresses = (ctypes.c_void_p * len(self._values)).from_address(arguments.address)
        return [ctypes.string_at(at, rule.size) for at, rule in zip(addresses, self._plan.rules, strict=True)]

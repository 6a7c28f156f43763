"""`cudakit.module`: all the kernels and variables of one source."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from cudakit._kernels.dynamo import is_dynamo_tracing, stand_ins
from cudakit._kernels.instance import split_name
from cudakit._kernels.source_kernel import SourceKernel
from cudakit._kernels.unit import Unit
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._context.devices import ordinal_of
from cudakit.core._native.errors import CUDAError, NVRTCError

if TYPE_CHECKING:
    from cudakit.core._arrays.array import Array
    from cudakit.core._compiler.syntax.outline import KernelDeclaration


class Module:
    """The kernels of one source, as attributes or by subscript, and its variables. See `cudakit.module`."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._kernels: dict[str, SourceKernel] = {}

    @property
    def object_code(self) -> ObjectCode:
        """The compiled code, for the current device. A template's instances have their own."""
        return self._unit.images(ordinal_of()).base()

    def variable(self, name: str) -> Array:
        """Returns a `__device__` or `__constant__` variable of the current device, with its own dtype and shape.

        `array.copy_from(values)` sets it, and `array.to_numpy()` reads it. Both wait for the device.

        Args:
            name: Its name. Namespaces may be left out where one variable has the name.

        Raises:
            KeyError: No one variable has this name.
        """
        if not isinstance(name, str):
            raise TypeError(f"a variable's name is a str, not {type(name).__name__}")
        return self._unit.images(device := ordinal_of()).variable(name, device)

    def __getitem__(self, name: str) -> SourceKernel:
        if not isinstance(name, str):
            raise TypeError(
                f"a module's subscript is a kernel's name, not {name!r:.100}. Write module.name[grid, block]."
            )
        if is_dynamo_tracing():
            return stand_ins().TracedKernel(self, name)  # type: ignore[no-any-return]
        if name not in self._kernels:
            self._check(name)
            self._kernels.setdefault(name, SourceKernel(self._unit, name))
        return self._kernels[name]

    def _check(self, name: str) -> None:
        plain, written = split_name(name)
        found = self._unit.declarations(plain)
        if written is not None:
            found = [each for each in found if each.template]
        names = sorted({each.qualified_name for each in found})
        if len(names) > 1:
            raise KeyError(f"the module has several kernels named {plain}: {', '.join(names)}")
        if found or self._is_compiled(name):
            return
        known = ", ".join(dict.fromkeys(each.qualified_name for each in self._unit.outline.kernels))
        raise KeyError(f"the module has no kernel named {name}. It has: {known or 'no kernels'}")

    def _is_compiled(self, name: str) -> bool:
        """Only the compiler knows an overload's types, and what the macros of a library's header declare."""
        try:
            code = self.object_code
            return bool(code._resolve(code._mapped(name)))
        except NVRTCError:
            raise
        except (CUDAError, RuntimeError, ValueError):  # There is no such kernel, or no device to compile for.
            return False

    def __getattr__(self, name: str) -> SourceKernel:
        if is_dynamo_tracing():
            return stand_ins().attribute_of(self, name)  # type: ignore[no-any-return]
        if name.startswith("_") and (
            name.startswith("__") or name == "_unit" or not self._unit.declarations(name)
        ):
            raise AttributeError(name)
        try:
            vars(self)[name] = found = self[name]
        except KeyError as error:
            raise AttributeError(error.args[0], name=name, obj=self) from None
        return found

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(each.name for each in self._unit.outline.kernels)})

    def __repr__(self) -> str:
        lines = "".join(f"\n  {_heading(each)}" for each in self._unit.outline.kernels)
        return f"<cudakit.module {self._unit.options.get('name', 'from source')}{lines}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Module, (self._unit,)


def _heading(kernel: KernelDeclaration) -> str:
    template = ", ".join(
        f"{each.type}{'...' * each.is_pack} {each.name}".strip()
        + (f" = {each.default}" if each.default else "")
        for each in kernel.template
    )
    return f"{kernel.qualified_name}{f'<{template}>' if template else ''}{kernel.parameter_list}"


def module(source: str | os.PathLike[str], **options: Any) -> Module:
    """Makes a module, whose kernels are `m.name` or `m["ns::name<float>"]`, and share its variables.

    The source is compiled and loaded once for all its kernels, at the first launch. A template's instance is deduced
    from each call's arguments, and its other parameters are given by keyword: `m.scale.over(n)(x, 2.0, UNROLL=4)`.
    A file that was written for nvcc is compiled without its host code.

    Args:
        source: CUDA C++ as a str, or its file as a Path.
        **options: Fields of `ProgramOptions`.

    Raises:
        NVRTCError: At the first launch, if the source does not compile.
    """
    if is_dynamo_tracing():
        return stand_ins().stand_in_for(module, source, (), options)  # type: ignore[no-any-return]
    return Module(Unit.of(source, options, gives_variables=True))

"""`cudakit.kernel`, and the kernels of a module: from source text to a launch, with no set-up."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cudakit._kernels.arguments import places
from cudakit._kernels.calls import Call
from cudakit._kernels.dynamo import is_dynamo_tracing, show_to_dynamo, stand_ins
from cudakit._kernels.instance import Instance, split_name
from cudakit._kernels.prepared import Subscriptable
from cudakit._kernels.unit import PICKLE_VERSION, Unit, check_version
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._context.current import context_on, within
from cudakit.core._context.devices import arch_of, ordinal_of
from cudakit.core._launch.kernel import Kernel

if TYPE_CHECKING:
    from cudakit._kernels.inspection import Report
    from cudakit._kernels.overloads import Overloads

# The smallest block that fills every GPU. It leaves fewer threads idle at the end than a larger one.
_USUAL_BLOCK = 256
_SPACES = ("__device__", "__constant__", "__managed__", "include")


class SourceKernel(Subscriptable):
    """A kernel, or a kernel template, that compiles itself when first launched. See `cudakit.kernel`."""

    def __init__(
        self, unit: Unit, name: str | None, instance: Instance | None = None, *, is_alone: bool = False
    ) -> None:
        self._unit, self._name, self._chosen, self._is_alone = unit, name, instance, is_alone
        self._instances: dict[Instance, SourceKernel] = {}

    @property
    def kernel(self) -> Kernel:
        """The core Kernel, for the current device."""
        return self._kernel_for(ordinal_of())

    @property
    def object_code(self) -> ObjectCode:
        """The compiled code, for the current device."""
        self._kernel_for(device := ordinal_of())
        return self._compiled(device)[0]

    def inspect(self, /, *arguments: object, **keywords: object) -> Report:
        """Returns what the kernel uses: registers, spills, shared memory and occupancy, with its PTX and SASS.

        The result prints as a short report. It is for the current device, or with no GPU for the `arch` option.

        Args:
            *arguments: For a template, those of a call. They can be left out if the keywords name the instance.
            **keywords: Template arguments, as in a call.
        """
        from cudakit._kernels.inspection import Build, Report

        instance = self._chosen
        if overloads := self._deducing(tuple(keywords)):
            instance = overloads.instance_to_inspect(arguments, keywords)
        elif keywords:
            places(*self._parameter_names(), len(arguments), tuple(keywords))
        if not instance and self._name and "<" in self._name:
            instance = Instance.named(self._name)
        source = self._unit._images_for(
            self._unit.options.get("arch") or f"sm_{arch_of(ordinal_of())}"
        ).source
        build = Build(source, [instance.expression], instance.addition) if instance else Build(source)
        code = build.object_code
        name = instance.expression if instance else self._name or _only_kernel(code)
        return Report(build, code._resolve(code._mapped(name)))

    @cached_property
    def _overloads(self) -> Overloads | None:
        """The templates that its name could mean. It is None if a kernel of that name is not a template."""
        outline = self._unit.outline
        if self._chosen or (self._name is None and outline.has_instances):
            return None
        name, written = split_name(self._name or "")
        found = self._unit.declarations(name) if name else outline.kernels
        names = sorted({each.qualified_name for each in found if each.template})
        if not names or (written is None and not all(each.template for each in found)):
            return None
        if len(names) > 1:
            raise _too_many(names)
        from cudakit._kernels.overloads import Overloads
        from cudakit._kernels.type_names import specialized_spellings

        return Overloads(found, written or [], specialized_spellings(outline.text))

    def _deducing(self, keywords: Sequence[str] = ()) -> Overloads | None:
        """Returns its templates, or None if a call with these keywords has no part in choosing the instance."""
        known = self._overloads
        return known if known and (not known.is_complete or known.has_parameter_among(keywords)) else None

    def _compiled(self, device: int) -> tuple[ObjectCode, str]:
        """Returns its image for a device, and its name in that."""
        images, instance = self._unit.images(device), self._chosen
        if overloads := self._deducing():
            instance = overloads.default_instance()
        elif not instance and self._name and "<" in self._name:
            instance = Instance.named(self._name)
        code = images.of(instance) if instance else images.base()
        images.users.add(self)
        self._unit.share(images)
        return code, instance.expression if instance else self._name or _only_kernel(code)

    def _kernel_for(self, device: int) -> Kernel:
        code, name = self._compiled(device)
        return code.get_kernel(name)

    def _call_of(self, count: int, keywords: tuple[str, ...]) -> Call | None:
        """Returns which values decide the instance in such calls, or None if there is nothing to decide."""
        if overloads := self._deducing(keywords):
            return overloads.call_of(count, keywords)
        return Call((), (), ()) if keywords else None

    def _choose(
        self, values: Sequence[object], keywords: tuple[str, ...]
    ) -> tuple[SourceKernel | None, list[int]]:
        """Returns the instance for a call, or None for this kernel, and the index in `values` of each argument.

        Args:
            values: The positional arguments, and then the keywords' values.
            keywords: Their names.
        """
        if not (overloads := self._deducing(keywords)):
            return None, places(*self._parameter_names(), len(values) - len(keywords), keywords)
        instance, order = overloads.choose(values, keywords)
        return self._instances.setdefault(instance, SourceKernel(self._unit, instance.title, instance)), order

    def _parameter_names(self) -> tuple[str, list[str]]:
        from cudakit.core._compiler.syntax.names import parameter_names

        code, name = self._compiled(ordinal_of())
        symbol = code._resolve(code._mapped(name))
        signature = code._signature(symbol)
        unnamed = [""] * len(signature.parameters) if signature else []
        names = parameter_names(self._unit.outline, {symbol: code._contents().kernels[symbol]})
        return signature.name if signature else name, names.get(symbol, unnamed)

    @staticmethod
    def _filling_block(kernel: Kernel, device: int, shmem_size: int) -> int:
        """Returns a block size with which a device runs as many of the kernel's threads at once as it can."""
        with within(context_on(device)):
            occupancy = kernel.occupancy
            sizes = [occupancy.max_potential_block_size(shmem_size, most)[1] for most in (_USUAL_BLOCK, 0)]
            if not all(sizes):  # No block fits, and the launch will say why.
                return _USUAL_BLOCK
            return max(
                sizes,
                key=lambda size: size * occupancy.max_active_blocks_per_multiprocessor(size, shmem_size),
            )

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise TypeError("give the launch's shape first: kernel[grid, block](...) or kernel.over(size)(...)")

    def __repr__(self) -> str:
        return f"<cudakit.kernel {self._name or self._unit.options.get('name', 'from source')}>"

    def __reduce__(self) -> tuple[object, ...]:
        if self._is_alone:
            return _unpickle, (PICKLE_VERSION, self._unit.text, self._name, self._unit.options)
        # Kernels that are pickled together go on sharing their module's variables.
        return SourceKernel, (self._unit, self._name)


show_to_dynamo(SourceKernel)


def _unpickle(version: int, *state: Any) -> SourceKernel:
    check_version(version, "kernel")
    text, name, options = state
    return _alone(Unit.of(text, options, gives_variables=False), name)


def _alone(unit: Unit, name: str | None) -> SourceKernel:
    found: SourceKernel = unit.shared_kernels.get(name) or SourceKernel(unit, name, is_alone=True)
    if unit.is_shared:
        unit.shared_kernels[name] = found
    return found


def _too_many(names: list[str]) -> ValueError:
    return ValueError(f"the source has {len(names)} kernels: choose one of {names} with name=")


def _only_kernel(code: ObjectCode) -> str:
    names = code._kernel_names()
    if not names:
        raise ValueError('the source has no __global__ function. For a template, give name="scale<float>".')
    if len(names) > 1:
        raise _too_many(names)
    return names[0]


def _warn_of_variables(unit: Unit, name: str) -> None:
    if not any(word in unit.text for word in _SPACES) or len(unit.outline.kernels) < 2:
        return
    if variables := [each.qualified_name for each in unit.outline.variables if not each.is_const]:
        warnings.warn(
            f"the kernel {name} gets its own copy of {', '.join(variables)}, which the source's other kernels do "
            "not see. To share variables, take the kernels from one cudakit.module.",
            stacklevel=3,
        )


def kernel(source: str | os.PathLike[str], name: str | None = None, **options: Any) -> SourceKernel:
    """Makes a kernel that is launched as `k[grid, block](*args)` or `k.over(size)(*args)`.

    The other forms are `k[grid, block, stream, shmem_size]` and `k[launch_config, stream]`. Each is a prepared
    launch, which can be kept and called again. It runs on the stream given, else on the one that
    a capture, its arrays or their libraries give. The current context stays as it was.

    It is one kernel of a new `cudakit.module`, which describes templates and files.

    Args:
        source: CUDA C++ as a str, or its file as a Path.
        name: Which kernel, if the source has several, or which instance of a template: "scale<float>".
        **options: Fields of `ProgramOptions`.

    Raises:
        NVRTCError: At the first launch, if the source does not compile.
    """
    if not (name is None or isinstance(name, str)):
        raise TypeError(f"name must be a str, not {type(name).__name__}. Options are given by keyword.")
    if is_dynamo_tracing():
        return stand_ins().stand_in_for(kernel, source, (name,), options)  # type: ignore[no-any-return]
    unit = Unit.of(source, options, gives_variables=False)
    if name and not unit.is_shared:
        _warn_of_variables(unit, name)
    return _alone(unit, name)

"""A module's loaded code for one architecture: an image for its plain kernels, and those of its instances."""

from __future__ import annotations

import copy
import functools
import gc
import json
import re
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cudakit._kernels.placement import is_capture_open
from cudakit._kernels.recent import Recent
from cudakit._kernels.source import Source
from cudakit.core._compiler.mangling import parameters_in_probe
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._compiler.signature import Parameter
from cudakit.core._context.current import context_on, within
from cudakit.core._native.errors import NVRTCError
from cudakit.core._stream.waiting import sync_context

if TYPE_CHECKING:
    from cudakit._kernels.instance import Instance
    from cudakit._kernels.prepared import Subscriptable
    from cudakit._kernels.variables import SavedVariables, Variables
    from cudakit.core._arrays.array import Array

# Matches what may declare a writable variable, also one that the outline does not list, such as a function's static.
_STORAGE = re.compile(
    rb"(?:^|(?<=[;{}]))(?=[^;(){}=]*?\b(?:static|__device__|__constant__|__managed__)\b)"
    rb"(?![^;(){}=]*?\b(?:const|constexpr|__shared__|operator)\b)[^;(){}=]*+[;={]"
)
_TYPE_PROBE = "cudakit_type_of"

# Unloading waits for all the device's work. So code with no variables stays loaded, and all its modules share it.
_shared: Recent[tuple[object, ...], ObjectCode] = Recent()


def _probes(name: str) -> tuple[str, str]:
    return f"&{name}", f"&{_TYPE_PROBE}<void(decltype({name})*)>"


_PROBE_DECLARATION = f"template <class> __device__ char {_TYPE_PROBE};\n"


class Images:
    """Compiles images on demand, and makes their variables behave as one set.

    Args:
        source: The module's source for this architecture.
        gives_variables: Whether `variable` can be called, so that the first compile should learn their types.

    Attributes:
        devices: The ordinals of the devices that may have run its code.
        users: The kernels that may hold one of its images.
        is_one_image: Whether kernels can write a variable, so that all instances are compiled together.
    """

    def __init__(self, source: Source, gives_variables: bool) -> None:
        self.source, self._lock, self._gives_variables = source, threading.RLock(), gives_variables
        self._base: ObjectCode | None = None
        self._instances: dict[Instance, ObjectCode] = {}
        self._variables: Variables | None = None
        self._saved: weakref.WeakSet[SavedVariables] = weakref.WeakSet()
        self._warnings: set[str] = set()
        self.devices: set[int] = set()
        self.users: weakref.WeakSet[Subscriptable] = weakref.WeakSet()
        self._names = list(dict.fromkeys(each.qualified_name for each in source.outline.variables))
        # Where the preprocessor gave up or took the wrong branch, the files' own text may still show a variable.
        texts = source.outline.text, source.code, *(file.text for file in source.outline.source.files[1:])
        self.has_variables = bool(self._names) or any(map(_STORAGE.search, texts))
        self.is_one_image = any(each.is_writable for each in source.outline.variables)

    def base(self) -> ObjectCode:
        """Returns the image with the kernels that are not templates."""
        with self._lock:
            if self._base is None:
                self._base = self._compile(())
                if self._instances:
                    self._warn_of_unshared_variables()
            return self._base

    def of(self, instance: Instance) -> ObjectCode:
        """Returns the image with this instance."""
        if known := self._instances.get(instance):
            return known
        # Outside the lock, instances can compile side by side.
        code = None if self.is_one_image else self._compile([instance])
        with self._lock:
            if instance not in self._instances:
                if not code:
                    self._extend(instance)
                else:
                    if self._base or self._instances:
                        self._warn_of_unshared_variables()
                    if self._variables:
                        self._variables.set_in(code, self._variables.values)
                    self._instances[instance] = code
            return self._instances[instance]

    def _warn_of_unshared_variables(self) -> None:
        if not self.has_variables:
            return
        from cudakit._kernels.moving import unshared_variables

        if names := ", ".join(unshared_variables(self.source.outline, is_one_image=self.is_one_image)):
            self._warn_once(
                f"The instances of this module's templates do not share {names}: each new one starts from the "
                "initial value. To share a variable, declare it outside any function or template."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            warnings.warn(message, stacklevel=2)
            self._warnings.add(message)

    def save_variables(self, device: int) -> SavedVariables:
        """Returns the values of the variables that kernels can write. They stay valid if the variables move."""
        from cudakit._kernels.variables import SavedVariables

        names = [each.qualified_name for each in self.source.outline.variables if each.is_writable]
        with self._lock:
            self._saved.add(saved := SavedVariables(device, names, self.base))
        return saved

    def variable(self, name: str, device: int) -> Array:
        from cudakit._kernels.variables import Variables

        wanted = "".join(name.split()).removeprefix("::")
        names = (
            [wanted]
            if wanted in self._names
            else [each for each in self._names if each.endswith(f"::{wanted}")]
        )
        if len(names) != 1:
            problem = "several variables" if names else "no variable"
            raise KeyError(
                f"the module has {problem} named {name}. It has: {', '.join(self._names) or 'no variables'}"
            )
        is_mirrored = not self.is_one_image and any(kernel.template for kernel in self.source.outline.kernels)
        with self._lock:
            self._variables = self._variables or Variables()
            return self._variables.array(
                self.base(), names[0], self._type_of(names[0]), device, is_mirrored, self._mirror
            )

    def _mirror(self, name: str, device: int, data: bytes) -> None:
        with self._lock:
            assert self._variables
            self._variables.values[name, device] = data
            for code in self._instances.values():
                self._variables.set_in(code, [(name, device)])

    def _type_of(self, name: str) -> Parameter:
        """Returns the type of a pointer to a variable."""
        expression = _probes(name)[1]
        symbols = self.base()._contents().symbols
        if expression not in symbols:
            symbols = self.source.compile([expression], _PROBE_DECLARATION)._contents().symbols
        return (parameters_in_probe(symbols[expression]) or (Parameter("pointer"),))[0]

    def _compile(self, instances: Sequence[Instance]) -> ObjectCode:
        expressions = [each.expression for each in instances]
        try:
            code = self._compile_with_probes(expressions, "".join(each.addition for each in instances))
        except NVRTCError as error:
            if instances:
                error.add_note(f"It was compiled for {instances[-1].title}.")
            raise
        if self.has_variables:
            return code
        # Sources that differ only in their parameters' types can have the same machine code.
        return _shared.setdefault((code.code, repr(code._job), json.dumps(code._contents())), code)

    def _compile_with_probes(self, expressions: list[str], addition: str) -> ObjectCode:
        compile_it = functools.partial(self.source.compile, precompile=bool(expressions))
        if self._gives_variables and self._names:
            probes = [expression for name in self._names for expression in _probes(name)]
            try:
                return compile_it([*expressions, *probes], addition + _PROBE_DECLARATION)
            except NVRTCError as error:
                if not any(name in error.log for name in (_TYPE_PROBE, "name expression")):
                    raise
        return compile_it(expressions, addition)

    def _extend(self, instance: Instance) -> None:
        """Replaces the one image by another that has this instance too."""
        instances = [*self._instances, instance]
        code = self._compile(instances)
        if self._base and self._base._loaded:
            devices = list(self.devices)
            if any(is_capture_open(context_on(device)) for device in devices):
                raise _cannot_add(instance, "which cannot be done while a graph is being captured. Launch")
            self._warn_of_unshared_variables()
            saved = [pair for device in devices for pair in self._carry_over(code, device)]
            self._retire(instance)
            for each, values in saved:
                each.values = values
        self._adopt(code, instances)

    def _carry_over(self, code: ObjectCode, device: int) -> list[tuple[SavedVariables, dict[str, bytes]]]:
        """Waits for a device, and copies its variables. Returns what the saved values will be in the new image."""
        from cudakit._kernels.moving import Move

        with within(context := context_on(device)):
            sync_context(context)
            move = Move(self.base(), code, {name: self._type_of(name) for name in self._names})
            saved = [
                (each, {name: move.translated(name, data) for name, data in each.values.items()})
                for each in self._saved
                if each.device == device
            ]
            move.carry_over()
        if move.reset:
            self._warn_once(
                f"A new instance of a template sets the addresses of functions and strings in {', '.join(move.reset)} "
                "back to their initial values. Declare such a variable const, or set it after each new instance."
            )
        return saved

    def _adopt(self, code: ObjectCode, instances: list[Instance]) -> None:
        self._base, self._instances = code, dict.fromkeys(instances, code)
        if self._variables:
            self._variables.move_to(code)

    def _retire(self, instance: Instance) -> None:
        """Lets go of the one image. Raises if other code can still reach its variables, which would go stale."""
        assert self._base and self._base._loaded
        library, instances = weakref.ref(self._base._loaded), list(self._instances)
        same, twin, job = weakref.ref(self._base), copy.copy(self._base), self._base._job
        self._base, self._instances = None, {}
        for kernel in list(self.users):
            kernel._forget()
        if self._variables:
            self._variables.let_go()
        if library():
            gc.collect()
        twin._loaded, twin._job = library(), job
        if twin._loaded:
            self._adopt(same() or twin, instances)
            raise _cannot_add(
                instance,
                "and a graph, an exported array or a core object still uses their old place. Drop that, or launch",
            )


def _cannot_add(instance: Instance, reason: str) -> RuntimeError:
    return RuntimeError(
        f"{instance.title} cannot be added to this module now. Its kernels can write a __device__ variable, so a "
        f"new instance moves the variables, {reason} each instance once beforehand."
    )

"""Digests of the code that a tuned function runs, so that an edit leads to a new search."""

from __future__ import annotations

import functools
import hashlib
import os
import types
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cudakit._kernels.module import Module
from cudakit._kernels.prepared import PreparedLaunch
from cudakit._kernels.source_kernel import SourceKernel
from cudakit._kernels.unit import Unit
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._launch.kernel import Kernel, Library
from cudakit.core._launch.watching import Launch

_of_units: weakref.WeakKeyDictionary[Unit, str] = weakref.WeakKeyDictionary()


def name_of(function: object) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return getattr(function, "__qualname__", type(function).__qualname__).rpartition("<locals>.")[2]


def is_kernel(value: object) -> bool:
    return isinstance(value, Module | SourceKernel | PreparedLaunch | Kernel | ObjectCode)


def _digest(*parts: str | bytes) -> str:
    encoded = (part.encode(errors="backslashreplace") if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()


def digest_of(kernel: Any) -> str:
    """Covers a source and its own headers, whatever the instance and the options, or else the compiled code."""
    if isinstance(kernel, Module | SourceKernel):
        if (unit := kernel._unit) not in _of_units:
            headers = unit.outline.source.files[1:] if "include" in unit.text or unit.options else []
            _of_units[unit] = _digest(unit.text, *(file.text for file in headers))
        return _of_units[unit]
    owner = kernel._handle.parent if isinstance(kernel, Kernel) else kernel
    image = (
        owner.image if isinstance(owner, Library) else owner.code if isinstance(owner, ObjectCode) else b""
    )
    return _digest(Path(image).read_bytes() if isinstance(image, str) else image)


def digests_of(kernel: Any) -> set[str]:
    """Returns the digest of a kernel or of a launch's kernel, and if it has options, one that covers those too."""
    if isinstance(kernel, Launch):
        kernel = kernel.source or kernel.kernel
    given = kernel._unit.options if isinstance(kernel, Module | SourceKernel) else {}
    options = sorted((name, repr(value)) for name, value in given.items() if name != "name")
    return {digest := digest_of(kernel), _digest(digest, repr(options)) if options else digest}


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


class Reach:
    """What a function names, itself or through the other functions of its package. It finds this without a call.

    Attributes:
        digest: Covers those functions' code, their constants, and the kernels.
        kernels: The digest of each kernel.
        values: Its own globals and closure, by name.
        names: The globals and attributes that those functions name.
        globals: The variables that hold kernels, each as its namespace, name and value.
    """

    def __init__(self, function: object) -> None:
        self.kernels: set[str] = set()
        self.values: dict[str, object] = {}
        self.names: dict[str, None] = {}
        self.globals: list[tuple[dict[str, object], str, object]] = []
        self._parts: list[str | bytes] = []
        self._seen: set[int] = set()
        self._package = ""
        self._visit(function)
        self.digest = _digest(*self._parts, *sorted(self.kernels))

    def _visit(self, value: Any) -> bool:
        """Returns whether the value is a kernel or its source."""
        if isinstance(value, PreparedLaunch):
            return self._visit(value._source)
        if is_kernel(value):
            self.kernels |= digests_of(value)
            if isinstance(value, SourceKernel | Kernel):
                self._parts.append(repr(value._name))
            return True
        if isinstance(value, str) and "__global__" in value:
            self.kernels.add(_digest(value))
            return True
        if isinstance(value, os.PathLike) and Path(value).suffix in (".cu", ".cuh"):
            with suppress(OSError):
                self._parts.append(Path(value).read_bytes())
        elif isinstance(value, functools.partial):
            for part in (value.func, *value.args, *value.keywords.values()):
                self._visit_setting(part)
        elif isinstance(value, types.MethodType):
            self._visit(value.__func__)
        elif isinstance(value, types.FunctionType) and id(value) not in self._seen:
            self._seen.add(id(value))
            self._visit_function(value)
        return False

    def _visit_setting(self, value: object) -> None:
        """Visits a value that is bound to a function. A number or a string may set a kernel's size or variant."""
        if not self._visit(value) and _is_constant(value):
            self._parts.append(repr(value))

    def _visit_function(self, function: types.FunctionType) -> None:
        if inner := vars(function).get("__wrapped__"):
            self._visit(inner)
            return
        package = (function.__module__ or "__main__").partition(".")[0]
        if is_first := not self._package:
            self._package = package
        if package != self._package:
            return
        names: dict[str, None] = {}
        for code in _codes(function.__code__):
            constants = [each for each in code.co_consts if not isinstance(each, types.CodeType | frozenset)]
            self._parts += [code.co_code, repr((constants, code.co_names))]
            names |= dict.fromkeys(code.co_names)
            for constant in constants:
                self._visit(constant)
        self.names |= names
        found = {name: function.__globals__[name] for name in names if name in function.__globals__}
        spaces = [
            function.__globals__,
            *(vars(each) for each in found.values() if isinstance(each, types.ModuleType)),
        ]
        for space in spaces:
            for name in names:
                if name in space and self._visit(space[name]):
                    self.globals.append((space, name, space[name]))
                # Other globals, such as a step or a rank, would start a search in every process.
                elif name.isupper() and _is_constant(space.get(name)):
                    self._parts.append(repr((name, space[name])))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The closure's variable has no value yet.
                found[name] = value = cell.cell_contents
                self._visit_setting(value)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._visit_setting(default)
        if is_first:
            self.values = found

"""Serves the names of one C library from its tables, making each class and function on first use."""

from __future__ import annotations

import sys
from _thread import RLock

from cudakit.bindings import _codecs, _enums, _functions, _guards, _handles, _structs
from cudakit.bindings._engine import Codec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    import numpy

_SECTIONS = ("CONSTANTS", "ALIASES", "ENUMS", "HANDLES", "STRUCTS", "DTYPES", "ERRORS", "FUNCTIONS")


_imported: dict[str, Any] = {}


def _import(module: str) -> Any:
    """Imports and caches a module, because a destructor may need it after the import system has shut down."""
    if module not in _imported:
        __import__(module)
        _imported[module] = sys.modules[module]
    return _imported[module]


class Library:
    """Provides a module's attributes, through its `__getattr__` and `__dir__`.

    `fail` raises the exception for a failing status. If it is given, the library has Python-style structs,
    text and results. Otherwise each function returns its status, followed by its outputs. `too_small` is the
    status by which C asks for a larger list.

    `name` is the name of the generated tables. If those are a variant of other tables, the classes that they
    inherit come from `base`. A dotted name in the tables, such as "driver.CUstream", is looked up in
    `namespace`.
    """

    def __init__(
        self,
        namespace: dict[str, Any],
        status: str,
        fail: Callable[[int], NoReturn] | None = None,
        too_small: int | None = None,
        *,
        name: str = "",
        base: Library | None = None,
    ) -> None:
        self.module: str = namespace["__name__"]
        self.name, self.base = name or self.module.rpartition(".")[2], base
        self.status, self.fail, self.too_small = status, fail, too_small
        self.error: type[Exception] = Exception  # the base of the classes in ERRORS
        # If true, a nested struct is read as a NumPy column even in an array of only one struct.
        self.has_columns = True
        self.unfinished: dict[str, Any] = {}
        self.dtypes: dict[Any, numpy.dtype[Any]] = {}
        # Extra methods, by the name of their struct.
        self.amendments: dict[str, dict[str, object]] = base.amendments.copy() if base else {}
        self.adapters: dict[str, Callable[[Any], Any]] = {}  # each wraps the function of its name
        self.held: dict[int, list[object]] = {}  # objects that C still points into, by their handle
        self._namespace = namespace
        self._made: dict[str, Any] = {}
        self._codecs: dict[Any, Codec] = {}
        self._lock = RLock()
        namespace.update(__getattr__=self._attribute, __dir__=self._names)

    @property
    def tables(self) -> Any:
        return _import(f"cudakit.bindings._generated.{self.name}")

    def address_of(self, symbol: str) -> int:
        return int(_import("cudakit.bindings._loader").address_of(self.name, symbol))

    def new(self, name: str, /, **members: object) -> Any:
        """A struct with these members set."""
        struct = self[name]()
        for member, value in members.items():
            setattr(struct, member, value)
        return struct

    def _names(self) -> list[str]:
        homes = {name: value.__module__ for name, value in self._namespace.items() if callable(value)}
        own = [name for name, home in homes.items() if home.startswith("cudakit.")]
        listed = [name for section in _SECTIONS for name in getattr(self.tables, section)]
        return sorted({name for name in (*own, *listed) if not name.startswith("_")})

    def _lists(self, name: str) -> bool:
        return any(name in getattr(self.tables, section) for section in _SECTIONS)

    def _attribute(self, name: str) -> Any:
        if name == "__all__":
            return self._names()
        if name.startswith("__") or not self._lists(name):
            raise AttributeError(f"module {self.module!r} has no attribute {name!r}")
        self._namespace[name] = self[name]
        return self[name]

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            # Two threads that each made a class would not accept each other's instances.
            with self._lock:
                if name not in self._made:
                    self._made.setdefault(name, self._make(name))
        return self._made[name]

    def _make(self, name: str) -> Any:
        tables = self.tables
        if "." in name:
            module, _, name = name.partition(".")
            return getattr(self._namespace[module], name)
        if name in tables.CONSTANTS:
            return tables.CONSTANTS[name]
        if name in tables.ALIASES:
            return self[tables.ALIASES[name]]
        classes = tables.ENUMS, tables.HANDLES, tables.STRUCTS
        if self.base and any(name in section.inherited for section in classes):
            return self.base[name]
        if name in tables.ENUMS:
            return _enums.make_enum(self.module, name, *tables.ENUMS[name][1:])
        if name in tables.FUNCTIONS:
            function = self._make_function(name)
            return self.adapters[name](function) if name in self.adapters else function
        if name in tables.ERRORS:
            doc = f"A call failed with the status {tables.ERRORS[name]}."
            return type(name, (self.error,), {"__module__": self.module, "__doc__": doc})
        if name in tables.HANDLES:
            return _handles.make_handle(self, name)
        if name in tables.DTYPES:
            return _import("cudakit.bindings._records").dtype_of(self, tables.DTYPES[name])
        if self.fail:
            return _import("cudakit.bindings._records").make_record(self, name)
        return _structs.make_struct(self, name)

    def _make_function(self, name: str) -> Any:
        parameters = [_functions.Parameter(*row) for row in self.tables.FUNCTIONS[name][4]]
        if all(parameter.is_native for parameter in parameters):
            native = _functions.make_native(self, name, parameters, raises=self.fail is not None)
            return _guards.guarded(self, name, parameters, native)
        return _import("cudakit.bindings._stages").make_staged(self, name, parameters)

    def codec(self, described: Any) -> Codec:
        """The converter for a type in the tables."""
        if described not in self._codecs:
            with self._lock:
                self._codecs[described] = self._make_codec(described)
        return self._codecs[described]

    def _make_codec(self, described: Any) -> Codec:
        tables = self.tables
        match described:
            case ("array", item, length):
                inner = self.codec(item)
                name = f"{length} items, each {inner.name}"
                return Codec(_codecs.ARRAY, name, length * inner.size, item=inner)
            case ("pointer", item, *or_address):
                inner = self.codec(item)
                kind = _codecs.POINTER_OR_ADDRESS if self.fail or or_address else _codecs.POINTER
                return Codec(kind, f"{inner.name}, a list of them, or None", _codecs.POINTER_SIZE, item=inner)
            case (chars, length):
                return Codec(_codecs.CHARS[chars], f"at most {length} bytes", length)
        if described in tables.ENUMS:
            basic, members = tables.ENUMS[described][0], self[described]._by_value
            return _codecs.integer(_codecs.ENUM, f"a {described}", basic, is_strict=False, lookup=members)
        if "." in described or self._lists(described):
            found: Codec = (self.unfinished.get(described) or self[described])._codec
            return found
        return _codecs.basic(described, is_pythonic=self.fail is not None)

"""ObjectCode: compiled code, which loads itself when a kernel is first asked for."""

from __future__ import annotations

import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._native import cu
from .._native import driver as _driver
from .._native.errors import CUDAError
from .contents import NO_RECORD, UNKNOWN, Contents
from .entry import Entry
from .flags import OptionTypeError
from .source import decode, encode

if TYPE_CHECKING:
    from .._launch.kernel import Kernel, Library
    from .._memory.buffer import Buffer
    from .job import Job
    from .signature import Signature

Module = bytes | bytearray | memoryview | str | os.PathLike[str]
SymbolMapping = Mapping[Any, str | bytes] | None

PICKLE_VERSION = 2  # Version 1 lacks the names of parameters.
UNSUPPORTED_PTX_VERSION = 222
NOT_FOUND = 500
_FOR_LINKERS = {"ltoir": "LTO IR", "object": "a host object file", "library": "a static library"}


class NotLoadableError(CUDAError, RuntimeError):
    """The code is of a kind that only a linker takes."""


class ObjectCode:
    """Compiled code, from `Program.compile`, `Linker.link` or one of the `from_` functions.

    Those take the code as bytes, or its file as a path. `name` is for people, and `symbol_mapping`
    gives symbols other names for `get_kernel`. Object code pickles, with its kernels' signatures.
    """

    _code: bytes | str
    _code_type: str
    _name: str
    _mapping: dict[Any, Any]
    _known: Contents | None
    _kernels: dict[str, Kernel]
    _loaded: Library | None = None
    _job: Job | None = None  # How it was compiled, so that a launch can ask for a struct's layout

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(
            "ObjectCode objects cannot be instantiated directly: use Program.compile or ObjectCode.from_cubin"
        )

    @classmethod
    def _make(
        cls, code: bytes | str, code_type: str, name: str, known: Contents | None, mapping: dict[Any, Any]
    ) -> ObjectCode:
        made = cls.__new__(cls)
        made._code, made._code_type, made._name = code, code_type, name
        made._known, made._mapping, made._kernels = known, mapping, {}
        return made

    @classmethod
    def _given(cls, module: Module, code_type: str, name: str, mapping: SymbolMapping) -> ObjectCode:
        code: bytes | str
        if not isinstance(name, str | None):
            raise OptionTypeError(f"name must be a str, not {type(name).__name__}")
        if mapping and not isinstance(mapping, Mapping):
            raise OptionTypeError(f"symbol_mapping must be a dict, not {type(mapping).__name__}")
        if isinstance(module, bytes | bytearray | memoryview):
            if not (code := bytes(module)):
                raise ValueError(f"the {code_type} is empty")
        elif not isinstance(module, str | os.PathLike):
            raise TypeError(f"a {code_type} is bytes or a path, not {type(module).__name__}")
        elif "\n" in (code := os.fsdecode(module)):
            raise ValueError(f"a str names a file: to pass the {code_type} itself, encode it")
        notes = module.read_notes() if isinstance(module, Entry) else None
        known = Contents.in_notes(notes) if notes else None
        return cls._make(code, code_type, name, known, dict(mapping or {}))

    @staticmethod
    def from_cubin(module: Module, *, name: str = "", symbol_mapping: SymbolMapping = None) -> ObjectCode:
        """Wraps machine code for one architecture."""
        return ObjectCode._given(module, "cubin", name, symbol_mapping)

    @staticmethod
    def from_ptx(module: Module, *, name: str = "", symbol_mapping: SymbolMapping = None) -> ObjectCode:
        """Wraps PTX, which the driver compiles as it loads it."""
        return ObjectCode._given(module, "ptx", name, symbol_mapping)

    @staticmethod
    def from_ltoir(module: Module, *, name: str = "", symbol_mapping: SymbolMapping = None) -> ObjectCode:
        """Wraps LTO IR, for a `Linker`."""
        return ObjectCode._given(module, "ltoir", name, symbol_mapping)

    @staticmethod
    def from_fatbin(module: Module, *, name: str = "", symbol_mapping: SymbolMapping = None) -> ObjectCode:
        """Wraps a bundle of code for several architectures."""
        return ObjectCode._given(module, "fatbin", name, symbol_mapping)

    @staticmethod
    def from_object(module: Module, *, name: str = "", symbol_mapping: SymbolMapping = None) -> ObjectCode:
        """Wraps a host object file that holds device code, for a `Linker`."""
        return ObjectCode._given(module, "object", name, symbol_mapping)

    @staticmethod
    def from_library(module: Module, *, name: str = "", symbol_mapping: SymbolMapping = None) -> ObjectCode:
        """Wraps a static library that holds device code, for a `Linker`."""
        return ObjectCode._given(module, "library", name, symbol_mapping)

    @property
    def code(self) -> bytes | str:
        """The code, or the path of its file."""
        return self._code

    @property
    def code_type(self) -> str:
        """`"cubin"`, `"ptx"`, `"ltoir"`, `"fatbin"`, `"object"` or `"library"`."""
        return self._code_type

    @property
    def name(self) -> str:
        """The name that messages use for it."""
        return self._name

    @property
    def symbol_mapping(self) -> dict[Any, Any]:
        """A copy of the symbols, by name expression."""
        return dict(self._mapping)

    @property
    def handle(self) -> Any:
        """The `CUlibrary`. Reading it loads the code."""
        return self._library().handle

    def get_module(self) -> Any:
        """Returns the code's `CUmodule` in the current context, for driver calls that take no library."""
        with self._explaining_versions():
            return cu.cuLibraryGetModule(self.handle)

    def get_kernel(self, name: str | bytes) -> Kernel:
        """Returns a kernel by its name expression, its symbol, or its name in the source.

        Namespaces may be left out where one kernel has the name. An overload is `"scale(float*, int)"`.

        Raises:
            CUDAError: The code does not load, or no one kernel has this name; the message lists them.
        """
        symbol = self._mapped(name)
        if symbol in self._kernels:
            return self._kernels[symbol]
        if not self._contents().is_complete:
            try:
                return self._load_kernel(symbol)
            except CUDAError as error:
                if error.status != NOT_FOUND:
                    raise
        return self._load_kernel(self._resolve(symbol))

    def get_variable(self, name: str | bytes) -> Buffer:
        """Returns a `__device__` or `__constant__` variable's memory on the current device.

        Args:
            name: Its name with any namespaces, its name expression, or its symbol.

        Raises:
            CUDAError: The code does not load, or has no such variable.
        """
        from .mangling import variable_symbol

        library = self._library()
        try:
            with self._explaining_versions():
                return library.variable(encode(variable_symbol(self._mapped(name))))
        except CUDAError as error:
            if error.status != NOT_FOUND:
                raise
            message = f"CUDA_ERROR_NOT_FOUND: {self._title()} has no variable named {decode(name)!r}"
            raise CUDAError(message, error.status, error.call) from None

    def _mapped(self, name: str | bytes) -> str:
        if not isinstance(name, str | bytes):
            raise TypeError(f"a name is a str or bytes, not {type(name).__name__}")
        text = decode(name)
        if "\0" in text:
            raise ValueError(f"a name has no zero byte, and {name!r} has")
        symbols = self._contents().symbols
        given = self._mapping.get(text) or self._mapping.get(encode(name))
        return decode(given or symbols.get(text) or symbols.get(f"&{text}") or text)

    def _resolve(self, name: str) -> str:
        """Returns the symbol of the one kernel that has this symbol or name."""
        from .kernels import names_of, symbols_named

        symbols = self._symbols()
        matches = [name] if name in symbols else symbols_named(name, symbols)
        if len(matches) == 1:
            return matches[0]
        names = [written for written, symbol in names_of(symbols).items() if symbol in (matches or symbols)]
        listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
        if matches:
            problem = f"has several kernels named {name!r}: {listed}"
        else:
            problem = f"has no kernel named {name!r}. It has: {listed or 'no kernels'}"
            if "<" in name or not names:
                problem += ". A template is compiled only if it is in name_expressions"
        raise CUDAError(f"CUDA_ERROR_NOT_FOUND: {self._title()} {problem}", NOT_FOUND)

    def _symbols(self) -> list[str]:
        if (contents := self._contents()).is_complete:
            return list(contents.kernels)
        count = cu.cuLibraryGetKernelCount(self.handle)
        kernels = cu.cuLibraryEnumerateKernels(count, self.handle) if count else ()
        return sorted(decode(cu.cuKernelGetName(kernel)) for kernel in kernels)

    def _kernel_names(self) -> list[str]:
        """Returns the kernels' names as their author wrote them. `get_kernel` takes each."""
        from .kernels import names_of

        return list(names_of(self._symbols()))

    def _signature(self, symbol: str) -> Signature | None:
        from .kernels import signature_of

        contents = self._contents()
        return signature_of(symbol, contents.kernels.get(symbol, NO_RECORD), contents.names.get(symbol, ()))

    def _load_kernel(self, symbol: str) -> Kernel:
        if symbol not in self._kernels:
            library = self._library()
            in_ptx = self._contents().kernels.get(symbol, NO_RECORD)[1]
            with self._explaining_versions():
                kernel = library.kernel(encode(symbol), self._signature(symbol), self._job)
            kernel._parameter_count = None if in_ptx is None else len(in_ptx.split())
            self._kernels.setdefault(symbol, kernel)
        return self._kernels[symbol]

    def _contents(self) -> Contents:
        if self._known is None:
            self._known = Contents.in_ptx(self._read()) if self._code_type == "ptx" else UNKNOWN
        return self._known

    def _read(self) -> bytes:
        if isinstance(code := self._code, str):
            with open(code, "rb") as file:
                if not (code := file.read()):
                    raise ValueError(f"the {self._code_type} in {file.name} is empty")
        return code.removeprefix(BOM_UTF8) if self._code_type == "ptx" else code

    def _library(self) -> Library:
        # If several threads load at once, they all keep the first library, so they see the same variables.
        return self._loaded or vars(self).setdefault("_loaded", self._load())

    def _load(self) -> Library:
        from .._launch.kernel import Library

        if kind := _FOR_LINKERS.get(self._code_type):
            raise NotLoadableError(
                f"{self._title()} is {kind}, which does not load: make a cubin with a Linker"
            )
        with self._explaining_versions():
            return Library(self._read() if self._code_type == "ptx" else self._code)

    @contextmanager
    def _explaining_versions(self) -> Iterator[None]:
        """The driver compiles PTX lazily, so any first use of the library can find that it is too new."""
        try:
            yield
        except CUDAError as error:
            if error.status != UNSUPPORTED_PTX_VERSION or self._code_type != "ptx":
                raise
            from cudakit.pathfinder._floors import as_version, dotted

            from .kernels import ptx_origin

            supported = dotted(as_version(_driver.driver_version()))
            raise CUDAError(
                f"CUDA_ERROR_UNSUPPORTED_PTX_VERSION: {self._title()} is {ptx_origin(self._read())}, and the "
                f"driver supports CUDA {supported}. Compile to 'cubin', or update the driver.",
                error.status,
                error.call,
            ) from None

    def _title(self) -> str:
        return self._name or (self._code if isinstance(self._code, str) else f"this {self._code_type}")

    def __repr__(self) -> str:
        return f"<ObjectCode name={self._name!r} code_type='{self._code_type}'>"

    def __getstate__(self) -> tuple[object, ...]:
        known = self._known and tuple(self._known)
        return PICKLE_VERSION, self._code, self._code_type, self._name, known, self._mapping

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] not in (1, PICKLE_VERSION):
            raise ValueError(
                f"this ObjectCode was pickled in format {state[0]}, and this cudakit reads format "
                f"{PICKLE_VERSION}: update cudakit"
            )
        _, code, code_type, name, known, mapping = state
        restored = self._make(code, code_type, name, known and Contents(*known), mapping)
        vars(self).update(vars(restored))

"""One compile: what goes in, what comes out, and what a back end must offer."""

from __future__ import annotations

import functools
import importlib
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from cudakit import cpu
from cudakit.pathfinder import locate_nvidia_dynamic_lib

from . import flags
from .contents import Contents
from .kinds import CompilerBackendType
from .object_code import ObjectCode
from .options import DEFAULT_NAME, ProgramOptions, coerce, settings_for
from .source import check_length, decode, encode

if TYPE_CHECKING:
    from .._native.resource import Handle

TARGETS = {"c++": ("ptx", "cubin", "ltoir"), "ptx": ("cubin", "ptx"), "nvvm": ("ptx", "ltoir")}
_BACKENDS = {"c++": ("nvrtc", "Nvrtc"), "ptx": ("ptx", "Assembler"), "nvvm": ("nvvm", "Nvvm")}


@functools.cache
def _backend_class(module: str, name: str) -> Any:
    """Imports a back end when it is first needed, since each brings its library's bindings."""
    return getattr(importlib.import_module(f"{__package__}.backends.{module}"), name)


class Job(NamedTuple):
    """Everything that decides a compile's result, but for the compiler and the headers."""

    code: bytes
    code_type: str
    name: str
    settings: flags.Settings
    target: str = ""
    expressions: tuple[str, ...] = ()

    @property
    def may_include(self) -> bool:
        if self.code_type != "c++":
            return False
        # A backslash at the end of a line can split the word.
        is_spliced = b"\\\n" in self.code or b"\\\r" in self.code
        return b"include" in self.code or is_spliced or "pre_include" in self.settings

    def backend(self) -> Backend:
        if self.code_type == "c++" and self.target == "cubin" and cpu.is_selected():
            host: Backend = _backend_class("host", "Host")()
            return host
        return self.native_backend()

    def native_backend(self) -> NativeBackend:
        backend: NativeBackend = _backend_class(*_BACKENDS[self.code_type])()
        return backend

    def aimed_at(self, target_type: str, name_expressions: Iterable[str | bytes]) -> Job:
        """Returns this job with its target and names. Raises ValueError if it could make nothing."""
        target, settings = str(target_type), self.settings
        if target not in TARGETS[self.code_type]:
            choices = ", ".join(TARGETS[self.code_type])
            raise ValueError(
                f'Unsupported target_type="{target}" for {self.code_type}: choose from {choices}'
            )
        if target == "ltoir":
            settings = {**settings, "link_time_optimization": (True,)}
        elif "link_time_optimization" in settings and self.code_type != "ptx":
            raise ValueError(f"link_time_optimization makes no {target}: compile to 'ltoir', and link that")
        expressions = tuple(sorted({_checked_expression(name) for name in name_expressions}))
        if expressions and self.code_type != "c++":
            raise ValueError(f"name expressions are C++, and this program is {self.code_type}")
        return Job(self.code, self.code_type, self.name, settings, target, expressions)


def require_real_arch(settings: flags.Settings) -> None:
    """Raises ValueError for an architecture that has no machine code, of which a cubin would be empty."""
    (arch,) = settings["arch"]
    if arch.startswith("compute_"):
        real = arch.replace("compute_", "sm_")
        raise ValueError(f"there is no cubin for {arch}: set arch='{real}', or ask for 'ptx'")


def _checked_expression(name: object) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"a name expression is a str or bytes, not {type(name).__name__}")
    if not (text := decode(name)).strip() or "\0" in text or "\n" in text:
        raise ValueError(f"a name expression is one line of C++, not {name!r}")
    return text


def make_job(code: str | bytes | bytearray, code_type: str, options: object) -> Job:
    """Checks a program's inputs, and copies them so that later changes to them have no effect."""
    code_type = str(code_type).lower()
    if code_type not in TARGETS:
        raise RuntimeError(f"Unsupported code_type={code_type!r}: choose from {', '.join(TARGETS)}")
    given = coerce(ProgramOptions, options)
    (name,) = flags.path(DEFAULT_NAME if given.name is None else given.name)
    settings = settings_for(given)
    if code_type == "ptx" and "numba_debug" in settings:
        del settings["numba_debug"]
        warnings.warn("numba_debug is ignored for code_type='ptx', which is compiled already", stacklevel=3)
    if isinstance(code, str | bytes | bytearray):
        check_length(len(code), name)
    if isinstance(code, str):
        # The PTX that a compile returns ends in a zero byte.
        data = encode(code.removeprefix("\ufeff").rstrip("\0"))
        if b"\0" in data:
            raise ValueError(f"{name} holds zero bytes, so it is not UTF-8 text: was it saved as UTF-16?")
    elif code_type == "nvvm" and isinstance(code, bytes | bytearray):
        data = bytes(code)
    else:
        raise TypeError(f"{code_type} source must be a str, not {type(code).__name__}")
    return Job(data, code_type, name, settings)


class Include(NamedTuple):
    """A file that a compile read, and the folders that may have been searched before the include path."""

    path: str
    nearby: tuple[str, ...]


class Output(NamedTuple):
    """A compile's result."""

    code: bytes
    log: str
    contents: Contents
    includes: Iterable[Include] | None = ()  # None if they are not known
    pch_status: str | None = None

    def as_object_code(self, job: Job, names: Iterable[str | bytes]) -> ObjectCode:
        """`names` are the name expressions as they were given, which `symbol_mapping` keeps."""
        mapping = {given: encode(self.contents.symbols[decode(given)]) for given in names}
        return ObjectCode._make(self.code, job.target, job.name, self.contents, mapping)


class Identity(NamedTuple):
    """Tells compilers apart. The portable part is the same for a copy on another machine."""

    portable: str
    local: str = ""


def file_identity(path: str) -> Identity:
    status = os.stat(path)
    return Identity(f"{os.path.basename(path)} {status.st_size}", f"{path} {status.st_mtime_ns}")


@functools.cache
def library_identity(name: str) -> Identity:
    return file_identity(locate_nvidia_dynamic_lib(name).abs_path)


class Backend(ABC):
    """A compiler."""

    @abstractmethod
    def identity(self, job: Job) -> Identity:
        """Returns what changes with the compiler, without loading it if that can be done."""

    @abstractmethod
    def compile(self, job: Job, *, trace_includes: bool) -> Output:
        """Runs the compiler, or raises an error that holds its log."""

    def automatic_folders(self, job: Job) -> tuple[str, ...]:
        """Returns the folders that are searched for headers after the user's."""
        return ()


class NativeBackend(Backend):
    """A compiler whose programs have handles, which `Program.handle` hands out."""

    kind: CompilerBackendType

    @abstractmethod
    def check(self, job: Job) -> None:
        """Raises unless each of the job's options will take effect."""

    @abstractmethod
    def open(self, job: Job) -> Handle:
        """Returns a new native program that holds the source."""

    @abstractmethod
    def run(self, program: Handle, job: Job) -> object:
        """Compiles a native program, which keeps the result and the log. A failure is not raised."""

    def wrap(self, value: int) -> object:
        """Returns a handle in the form that the library's bindings use."""
        return value

"""What a back end must offer, what it returns, and how it fails."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from cudakit.pathfinder import locate_nvidia_dynamic_lib

from ..contents import Contents
from ..flags import Settings
from ..kinds import CompilerBackendType
from ..object_code import ObjectCode
from ..source import decode, encode

if TYPE_CHECKING:
    from ..._native.resource import Handle
    from ..job import Job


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
        code = ObjectCode._make(self.code, job.target, job.name, self.contents, mapping)
        code._job = job
        return code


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


def require_real_arch(settings: Settings) -> None:
    """Raises ValueError for an architecture that has no machine code, of which a cubin would be empty."""
    (arch,) = settings["arch"]
    if arch.startswith("compute_"):
        real = arch.replace("compute_", "sm_")
        raise ValueError(f"there is no cubin for {arch}: set arch='{real}', or ask for 'ptx'")


def with_log(error: Exception, title: str, log: str) -> Exception:
    """Returns the bindings' own error, whose class callers catch, with the log in its message and as its `log`."""
    vars(error)["log"] = log
    if log:
        error.args = (f"{error}\n{title}:\n{log}",)
    return error

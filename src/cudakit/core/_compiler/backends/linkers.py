"""One link, by nvJitLink or by the driver."""

from __future__ import annotations

import ctypes
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from cudakit.bindings import nvjitlink
from cudakit.bindings._loader import FunctionNotFoundError
from cudakit.pathfinder import DynamicLibNotFoundError, VersionError, _floors

from ..._native import cu
from ..._native import driver as _driver
from ..._native.errors import CUDAError
from ..._native.resource import Handle
from .. import flags
from ..kinds import CompilerBackendType
from ..source import decode_log, encode
from .interface import require_real_arch, with_log


class LinkTargetError(nvjitlink.nvJitLinkError, ValueError):
    """A link cannot make this target. Programs for the reference expect nvJitLink's own error for that."""

    @classmethod
    def saying(cls, problem: str) -> LinkTargetError:
        error = cls(nvjitlink.Result.ERROR_INVALID_INPUT)
        error.args = (problem,)
        return error


class Link(ABC):
    """A link in progress: add its inputs, and then call `finish` once."""

    kind: ClassVar[CompilerBackendType]
    column: ClassVar[str]  # In the table of options
    library: ClassVar[str]  # Pathfinder's name for it
    failure: ClassVar[type[Exception]]
    needs_of_lto: ClassVar[str]  # The end of the error message for LTO IR that it cannot link
    handle: Handle

    def __init__(self, settings: flags.Settings) -> None:
        self.settings = settings
        self._inputs: list[tuple[bytes, str, bytes]] = []

    def add(self, code: bytes, code_type: str, name: str) -> None:
        if code_type == "ltoir" and "link_time_optimization" not in self.settings:
            raise ValueError(f"{name} is LTO IR, which {self.needs_of_lto}")
        if code_type == "ptx":
            code = code.rstrip(b"\0") + b"\0"
        # nvJitLink may read an input's name until the link ends, so the name is kept alive.
        self._inputs.append((code, code_type, label := encode(name)))
        with self._calling_linker():
            self._add(code, code_type, label)

    @staticmethod
    def wrap(value: int) -> object:
        return value

    @abstractmethod
    def _add(self, code: bytes, code_type: str, name: bytes) -> None: ...

    @abstractmethod
    def finish(self, target: str) -> bytes: ...

    @abstractmethod
    def log(self, which: str) -> str:
        """Returns the "error" or the "info" log."""

    @contextmanager
    def _calling_linker(self) -> Iterator[None]:
        """Adds the log to the linker's errors."""
        try:
            yield
        except self.failure as error:
            raise with_log(error, f"{self.kind} error log", self.log("error")) from None


class _ThreadsLinks(threading.local):
    """`abandoned` has this thread's nvJitLink handles that were released on other threads."""

    def __init__(self) -> None:
        self.abandoned: list[int] = []


_this_thread = _ThreadsLinks()


def _destroy(abandoned: list[int], value: int) -> None:
    """Destroys a link, or leaves that for its own thread's next link. If there is none, the link is leaked."""
    abandoned.append(value)
    while abandoned is _this_thread.abandoned and abandoned:
        nvjitlink.destroy(abandoned.pop())


class JitLink(Link):
    """A link by nvJitLink, which corrupts its memory unless one thread creates, completes and destroys a link."""

    kind = CompilerBackendType.NVJITLINK
    column = "nvjitlink"
    library = "nvJitLink"
    failure = nvjitlink.nvJitLinkError
    needs_of_lto = "links only with link_time_optimization=True"

    def __init__(self, settings: flags.Settings) -> None:
        super().__init__(settings)
        options = flags.render(settings, self.column)
        if "ptx" not in settings and "link_time_optimization" not in settings:
            require_real_arch(settings)
        if not _floors.supports("turning off nvJitLink's own cache", nvjitlink.version()):
            options = [option for option in options if option != "-no-cache"]
        if "incremental" in settings:
            if "ptx" in settings:
                raise LinkTargetError.saying("an incremental link cannot make ptx")
            _floors.require("an incremental link", nvjitlink.version())
            # nvJitLink's cache is not safe for incremental LTO before 13.6.
            if "link_time_optimization" in settings and nvjitlink.version() < (13, 6):
                options = list(dict.fromkeys([*options, "-no-cache"]))
        self._options, self._is_complete, self._lock = options, False, threading.Lock()
        self._create()

    def _create(self) -> None:
        try:
            value = nvjitlink.create(len(self._options), self._options)
        except self.failure as error:
            raise with_log(error, "nvJitLink refused one of these options", " ".join(self._options)) from None
        self._abandoned = _this_thread.abandoned
        self.handle = Handle(value, functools.partial(_destroy, self._abandoned))

    def _add(self, code: bytes, code_type: str, name: bytes) -> None:
        input_type: int = nvjitlink.InputType[code_type.upper()]
        try:
            nvjitlink.add_data(self.handle.value, input_type, code, len(code), name)
        except self.failure as error:
            if error.status == nvjitlink.Result.ERROR_INVALID_INPUT:
                version = _floors.dotted(nvjitlink.version())
                error.add_note(
                    f"This is nvJitLink {version}, which may refuse code from a later CUDA version."
                )
            raise

    def finish(self, target: str) -> bytes:
        self._check(target)
        with self._lock, self._calling_linker():
            if not self._is_complete:
                if self._abandoned is not _this_thread.abandoned:  # Another thread made it, so start again.
                    self._create()
                    for given in self._inputs:
                        self._add(*given)
                nvjitlink.complete(self.handle.value)
                self._is_complete = True
            return self._fetch(f"get_linked_{target}")

    def _check(self, target: str) -> None:
        if target == "cubin":
            require_real_arch(self.settings)
            if "ptx" in self.settings:
                raise LinkTargetError.saying("with ptx=True a link makes no cubin: ask for 'ptx'")
        elif "link_time_optimization" not in self.settings:
            raise LinkTargetError.saying(f"only a link with link_time_optimization=True makes {target}")
        elif target == "ltoir":
            _floors.require("linking to LTO IR", nvjitlink.version())
        elif "ptx" not in self.settings:
            raise LinkTargetError.saying("only a link with ptx=True makes ptx")

    def log(self, which: str) -> str:
        return decode_log(self._fetch(f"get_{which}_log"))

    def _fetch(self, getter: str) -> bytes:
        buffer = bytearray(getattr(nvjitlink, f"{getter}_size")(self.handle.value))
        if buffer:
            getattr(nvjitlink, getter)(self.handle.value, buffer)
        return bytes(buffer)


class DriverLink(Link):
    """The driver's linker. It needs a current context, and makes only cubins."""

    kind = CompilerBackendType.DRIVER
    column = "driver"
    library = "cuda"
    failure = CUDAError
    needs_of_lto = "only nvJitLink can link, and it is not installed"
    LOG_SIZE = 1 << 20

    def __init__(self, settings: flags.Settings) -> None:
        super().__init__(settings)
        require_real_arch(settings)
        given = dict(flag.split("=") for flag in flags.render(settings, self.column))
        driver = _driver.started()
        self._logs = {which: bytearray(self.LOG_SIZE) for which in ("info", "error")}
        options: dict[str, Any] = {"TARGET": self._target(given.pop("TARGET"))}
        options |= {name: int(value) for name, value in given.items()}
        if "CACHE_MODE" in options:
            options["CACHE_MODE"] = driver.CUjit_cacheMode(options["CACHE_MODE"])
        for which, log in self._logs.items():
            options[f"{which.upper()}_LOG_BUFFER"] = log
            options[f"{which.upper()}_LOG_BUFFER_SIZE_BYTES"] = len(log)
        keys = [driver.CUjit_option[f"CU_JIT_{name}"] for name in options]
        state = _driver.call("cuLinkCreate", len(keys), keys, list(options.values()))
        # Until it is destroyed, the driver writes to the logs and to the array of values that `state` holds.
        self.handle = Handle(int(state), "cuLinkDestroy", (state, self._logs))
        self._cubin = b""

    @staticmethod
    def _target(arch: str) -> object:
        targets = _driver.started().CUjit_target.__members__
        if (name := f"CU_TARGET_COMPUTE_{arch.removeprefix('sm_').upper()}") not in targets:
            raise ValueError(f"the driver's linker knows no architecture {arch!r}")
        return targets[name]

    @staticmethod
    def wrap(value: int) -> object:
        return _driver.started().CUlinkState(value)

    def _add(self, code: bytes, code_type: str, name: bytes) -> None:
        spelled = "FATBINARY" if code_type == "fatbin" else code_type.upper()
        input_type = _driver.started().CUjitInputType[f"CU_JIT_INPUT_{spelled}"]
        cu.cuLinkAddData(self.handle.value, input_type, code, len(code), name, 0, [], [])

    def finish(self, target: str) -> bytes:
        if target != "cubin":
            raise ValueError(f"only nvJitLink can link to {target}, and it is not installed")
        if not self._cubin:
            with self._calling_linker():
                address, size = cu.cuLinkComplete(self.handle.value)
            self._cubin = ctypes.string_at(address, size)
        return self._cubin

    def log(self, which: str) -> str:
        return decode_log(self._logs[which])


@functools.cache
def chosen() -> type[Link]:
    """Returns nvJitLink's link, or the driver's where nvJitLink is absent or too old."""
    try:
        _floors.require_floor("nvJitLink", nvjitlink.version())
    except (DynamicLibNotFoundError, FunctionNotFoundError, VersionError):
        return DriverLink
    return JitLink

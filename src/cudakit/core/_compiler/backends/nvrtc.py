"""Compiles CUDA C++ with NVRTC."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cudakit.pathfinder import _floors

from ..._native.errors import NVRTCError
from ..._native.resource import Handle
from .. import flags, headers, probes
from ..contents import NO_RECORD, Contents
from ..job import Job
from ..kinds import CompilerBackendType, PCHStatusType
from ..source import decode, decode_log, encode
from .interface import Identity, Include, NativeBackend, Output, library_identity, require_real_arch

_GETTERS = {"ptx": "PTX", "cubin": "CUBIN", "ltoir": "LTOIR"}
_PCH_OPTIONS = {"pch", "create_pch", "use_pch", "pch_dir"}
_PCH_STATUSES = {
    "NVRTC_SUCCESS": PCHStatusType.CREATED,
    "NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED": PCHStatusType.NOT_ATTEMPTED,
}
# NVRTC's own headers, which it reads first and last. They are not files.
_FIRST_HEADER, _LAST_HEADER = "__nv_nvrtc_builtin_header.h", "__nv_name_map"


@functools.cache
def _bindings() -> Any:
    from cudakit.bindings import nvrtc

    _floors.require_floor("nvrtc", nvrtc.nvrtcVersion()[1:])
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _bindings().nvrtcVersion()
    return major, minor


def _call(name: str, *arguments: object) -> Any:
    status, *outputs = getattr(_bindings(), name)(*arguments)
    if status:
        raise NVRTCError(f"{int(status)}: {status.name} (in {name})", status, name)
    return outputs[0] if outputs else None


def _fetch(program: Handle, what: str) -> bytes:
    buffer = bytearray(_call(f"nvrtcGet{what}Size", program.value))
    if buffer:
        _call(f"nvrtcGet{what}", program.value, buffer)
    return bytes(buffer)


def _create(code: bytes, name: str) -> Handle:
    program = _call("nvrtcCreateProgram", code, encode(name), 0, [], [])
    return Handle(int(program), lambda _: _call("nvrtcDestroyProgram", program))


def _symbol(program: Handle, expression: str) -> str:
    return decode(_call("nvrtcGetLoweredName", program.value, encode(expression)))


@contextmanager
def _trace_file(is_wanted: bool) -> Iterator[str]:
    """Gives a path that nobody can guess, at which NVRTC may list the includes, or else ""."""
    path = ""
    if is_wanted:
        import tempfile

        # NVRTC creates the file. If it had to empty one of ours, ext4 would flush it, for 1% of a compile.
        with suppress(FileNotFoundError):
            path = os.path.join(tempfile.gettempdir(), f"cudakit-includes-{os.urandom(16).hex()}")
    try:
        yield path
    finally:
        with suppress(OSError):
            os.unlink(path)


def _read_trace(path: str, job: Job) -> set[Include] | None:
    """Reads a line for each include, indented by its depth. The flags that ask for it are undocumented."""
    try:
        with open(path, "rb") as file:
            lines = os.fsdecode(file.read()).splitlines()
    except OSError:
        return None
    if lines[:1] != [_FIRST_HEADER] or lines[-1] != _LAST_HEADER:
        return None
    includes = set()
    # At each depth, where quotes look first. Those of `pre_include` look in the working folder.
    nearby = [(os.path.dirname(job.name), *[""] * ("pre_include" in job.settings))]
    for line in lines[1:-1]:
        included = line.lstrip(" ")
        del nearby[len(line) - len(included) + 1 :]
        includes.add(Include(included, nearby[-1]))
        nearby.append((included.rpartition(os.sep)[0],))
    return includes


class Nvrtc(NativeBackend):
    kind = CompilerBackendType.NVRTC

    def check(self, job: Job) -> None:
        flags.check(job.settings, "nvrtc")
        if job.settings.get("device_code_optimize") == (False,) and "debug" not in job.settings:
            raise flags.UnsupportedOptionError(
                "NVRTC honours device_code_optimize=False only with debug=True"
            )
        if not _PCH_OPTIONS.isdisjoint(job.settings):
            _floors.require("a precompiled header", version())

    def identity(self, job: Job) -> Identity:
        return library_identity("nvrtc")

    def automatic_folders(self, job: Job) -> tuple[str, ...]:
        return headers.automatic_folders(job.settings) if job.may_include else ()

    def open(self, job: Job) -> Handle:
        return _create(job.code, job.name)

    def wrap(self, value: int) -> object:
        return _bindings().nvrtcProgram(value)

    def run(self, program: Handle, job: Job, more_flags: Sequence[str] = ()) -> Any:
        nvrtc = _bindings()
        for expression in job.expressions:
            nvrtc.nvrtcAddNameExpression(program.value, encode(expression))
        settings = dict(job.settings)
        # A hit in NVRTC's own cache runs the front end, but not the assembler, whose log would be lost.
        skips_cache = settings.pop("no_cache", ()) or "ptxas_options" in settings
        if skips_cache and _floors.supports("turning off NVRTC's own cache", version()):
            settings["no_cache"] = (True,)
        searched = (f"--include-path={folder}" for folder in self.automatic_folders(job))
        options = [encode(flag) for flag in (*flags.render(settings, "nvrtc"), *searched, *more_flags)]
        return nvrtc.nvrtcCompileProgram(program.value, len(options), options)[0]

    def compile(self, job: Job, *, trace_includes: bool) -> Output:
        if job.target == "cubin":
            require_real_arch(job.settings)
        with _trace_file(trace_includes and job.may_include) as trace:
            more_flags = ("-Xcudafe=--trace_includes", f"-Xcudafe=--error_output={trace}") if trace else ()
            program, log, probed = self._build(job, more_flags)
            includes = _read_trace(trace, job) if job.may_include else ()
        pch_status = None
        if "pch" in job.settings or "create_pch" in job.settings:
            if self._pch_status(program) == "NVRTC_ERROR_PCH_CREATE_HEAP_EXHAUSTED":
                _call("nvrtcSetPCHHeapSize", _call("nvrtcGetPCHHeapSizeRequired", program.value))
                program, log, probed = self._build(job, ())
            pch_status = _PCH_STATUSES.get(self._pch_status(program), PCHStatusType.FAILED)
        code = _fetch(program, _GETTERS[job.target])
        if len(code) <= 1:
            raise NVRTCError(f"NVRTC made no {job.target} of {job.name} with these options\n{log}", log=log)
        return Output(code, log, self._contents(program, job, probed), includes, pch_status)

    def _build(self, job: Job, more_flags: Sequence[str]) -> tuple[Handle, str, list[str]]:
        """Returns the compiled program, its log, and the names that it holds probes of."""
        probed = list(dict.fromkeys([*job.expressions, *probes.candidates(decode(job.code))]))
        while True:
            program = _create(job.code + probes.DECLARATION if probed else job.code, job.name)
            expressions = (*job.expressions, *map(probes.expression, probed))
            status = self.run(program, job._replace(expressions=expressions), more_flags)
            log = decode_log(_fetch(program, "ProgramLog"))
            if not status and not (probed and probes.NAME in log):
                return program, log, probed
            if more_flags and log.startswith("Command-line error"):  # The trace may not be writable.
                return self._build(job, ())
            if not probed:
                message = f"{int(status)}: {status.name} in {job.name}, compilation log:\n\n{log}"
                raise NVRTCError(message + headers.advice(log), status, "nvrtcCompileProgram", log)
            # Only a compile with no probes can tell whether the fault is the source's.
            blameless = [name for name in probed if probes.expression(name) not in log]
            probed = blameless if len(blameless) < len(probed) else []

    def _contents(self, program: Handle, job: Job, probed: list[str]) -> Contents:
        has_ptx = job.target != "ltoir"
        kernels = Contents.in_ptx(_fetch(program, "PTX")).kernels if has_ptx else {}
        symbols = {expression: _symbol(program, expression) for expression in job.expressions}
        for name in probed:
            symbol = symbols.get(name) or name.rpartition("::")[2]
            if symbol in kernels or not has_ptx:
                kernels[symbol] = (
                    _symbol(program, probes.expression(name)),
                    kernels.get(symbol, NO_RECORD)[1],
                )
        return Contents(kernels, has_ptx, symbols)

    def _pch_status(self, program: Handle) -> str:
        name: str = _bindings().nvrtcGetPCHCreateStatus(program.value)[0].name
        return name

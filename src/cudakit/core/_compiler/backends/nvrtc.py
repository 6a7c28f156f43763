"""Compiles CUDA C++ with NVRTC."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cudakit.pathfinder import VersionError, _floors

from ..._native import platform
from ..._native.errors import NVRTCError
from ..._native.resource import Handle
from .. import flags, headers, logs, mangling, probes
from ..contents import NO_RECORD, Contents, internal_variables_in_ptx
from ..folders import make_private
from ..job import Job
from ..kinds import CompilerBackendType, PCHStatusType
from ..source import decode, decode_log, encode, line_directive
from . import sticky_options
from .include_trace import FIRST_HEADER, read_trace, trace_file
from .interface import Identity, Include, NativeBackend, Output, library_identity, require_real_arch

if TYPE_CHECKING:
    from .precompiled import Precompiled

# The kernels to probe: the symbol by the name, or "" where a name expression gives it.
Probed = dict[str, str]
# A compiled program, its log, its probes, and the files that it read if those are known.
Traced = tuple[Handle, str, Probed, Iterable[Include] | None]

_GETTERS = {"ptx": "PTX", "cubin": "CUBIN", "ltoir": "LTOIR"}
_PCH_OPTIONS = {"pch", "create_pch", "use_pch", "pch_dir"}
_WRITING_OPTIONS = {"time", "fdevice_time_trace", "pch", "create_pch"}
_PCH_STATUSES = {
    "NVRTC_SUCCESS": PCHStatusType.CREATED,
    "NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED": PCHStatusType.NOT_ATTEMPTED,
}
_OLDEST_IN_CUDA_12 = 50
_PATH_FLAG = re.compile(
    r"(?s)(--(?:include-path|pre-include|use-bundled-headers|create-pch|use-pch|pch-dir|time|fdevice-time-trace)="
    r"|-Xcudafe=--error_output=)(.*)"
)


class OldNvrtcError(NVRTCError, VersionError):
    """NVRTC is too old for an option. The reference raises a RuntimeError, and our first release an NVRTCError."""


@functools.cache
def _bindings() -> Any:
    from cudakit.bindings import nvrtc

    _floors.require_floor("nvrtc", nvrtc.nvrtcVersion()[1:])
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _bindings().nvrtcVersion()
    return major, minor


def architectures() -> list[int]:
    """Returns the compute capabilities that NVRTC compiles for, as numbers such as 90."""
    return list(_call("nvrtcGetSupportedArchs"))


def refuses_architecture(log: str) -> bool:
    return bool(re.search(r"invalid .*value .*(--gpu-architecture|--nv_arch)", log))


def _can_precompile(job: Job) -> bool:
    return _PCH_OPTIONS.isdisjoint(job.settings) and _floors.supports("a precompiled header", version())


def _architecture_advice(job: Job, log: str) -> str:
    if not refuses_architecture(log):
        return ""
    known, wanted = architectures(), flags.capability(job.settings)
    advice = (
        f"\nNVRTC {_floors.dotted(version())} compiles for {', '.join(f'sm_{number}' for number in known)}."
    )
    if wanted > max(known):
        return f"{advice} For a newer GPU, update it, or compile to 'ptx' with arch='compute_{max(known)}'."
    if _OLDEST_IN_CUDA_12 <= wanted < min(known):
        return f"{advice} sm_{wanted} needs CUDA 12: install the extra cudakit[cu12], and set CUDAKIT_TOOLKIT=12."
    return advice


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


def _encode_flag(flag: str) -> bytes:
    with_path = None if flag.isascii() else _PATH_FLAG.fullmatch(flag)
    return encode(with_path[1]) + platform.encode_path(with_path[2]) if with_path else encode(flag)


def _create(code: bytes, job: Job) -> Handle:
    name = platform.program_name(job.name)
    if name != job.name and ("lineinfo" in job.settings or "debug" in job.settings):
        code = line_directive(1, job.name) + code
    program = _call("nvrtcCreateProgram", code, encode(name), 0, [], [])
    return Handle(int(program), lambda _: _call("nvrtcDestroyProgram", program))


def _compile(program: Handle, *options: str) -> Any:
    # With a driver, NVRTC has a cache of its own. In 13.0 it gives a cubin that was compiled with `--restrict` to a
    # compile without it. A hit there also loses the assembler's log, and does not clear the sticky options.
    if _floors.supports("turning off NVRTC's own cache", version()):
        options += ("--no-cache",)
    encoded = [_encode_flag(option) for option in options]
    # NVRTC 12.4 leaves its thread in the "C" locale, where Python would take files and pipes to be ASCII.
    locale = platform.swap_thread_locale(None)
    try:
        return _bindings().nvrtcCompileProgram(program.value, len(encoded), encoded)[0]
    finally:
        platform.swap_thread_locale(locale)


def _compile_apart(program: Handle, options: Sequence[str], sticky: frozenset[str]) -> Any:
    """Compiles so that no other compile's `restrict` reaches this one, and its own reaches no other."""
    clearing = () if "restrict" in sticky else sticky_options.CLEAR_RESTRICT
    try:
        with sticky_options.turns.take(sticky):
            status = _compile(program, *options, *clearing)
            if clearing and sticky_options.refuses_clearing(_fetch(program, "ProgramLog")):
                status = _compile(program, *options)
        return status
    finally:
        if sticky:  # Other libraries in the process do not clear them before they compile.
            with sticky_options.turns.take(frozenset()):
                empty = _create(b"", Job(b"", "c++", "empty", {}))
                _compile(empty, "--minimal", *sticky_options.CLEAR_RESTRICT, *sticky_options.CLEAR_REMARKS)


def _symbol(program: Handle, expression: str) -> str:
    return decode(_call("nvrtcGetLoweredName", program.value, encode(expression)))


class Nvrtc(NativeBackend):
    kind = CompilerBackendType.NVRTC

    def check(self, job: Job) -> None:
        flags.check(job.settings, "nvrtc")
        if not _PCH_OPTIONS.isdisjoint(job.settings):
            _floors.require("a precompiled header", version())

    def identity(self, job: Job) -> Identity:
        return library_identity("nvrtc")

    def automatic_folders(self, job: Job) -> tuple[str, ...]:
        return headers.automatic_folders(job.settings) if job.may_include else ()

    def open(self, job: Job) -> Handle:
        return _create(job.code, job)

    def wrap(self, value: int) -> object:
        return _bindings().nvrtcProgram(value)

    def run(self, program: Handle, job: Job, more_flags: Sequence[str] = ()) -> Any:
        nvrtc = _bindings()
        for expression in job.expressions:
            nvrtc.nvrtcAddNameExpression(program.value, encode(expression))
        settings = dict(job.settings)
        settings.pop("no_cache", None)  # Every compile is given that flag.
        for folder in settings.get("use_bundled_headers", ()):
            with suppress(OSError):  # NVRTC will say so.
                make_private(folder)
        if "device_as_default_execution_space" in settings:
            more_flags = (*more_flags, "--define-macro=__CUDAKIT_DEFAULT_DEVICE__")
        folder = os.path.dirname(job.name)
        if platform.program_name(folder) != folder and "no_source_include" not in settings:
            settings["include_path"] = (folder, *settings.get("include_path", ()))
        searched = (f"--include-path={folder}" for folder in self.automatic_folders(job))
        options = (*flags.render(settings, "nvrtc"), *searched, *more_flags)
        return _compile_apart(program, options, sticky_options.given_in(settings))

    def compile(self, job: Job, *, trace_includes: bool) -> Output:
        from ..syntax.names import parameter_names
        from ..syntax.outline import Outline

        if job.target == "cubin":
            require_real_arch(job.settings)
        if "use_bundled_headers" in job.settings:
            try:
                _floors.require("the option use_bundled_headers", version())
            except VersionError as error:
                raise OldNvrtcError(str(error)) from None
        outline = Outline(job.code, job.name, job.settings)
        wanted = dict.fromkeys(job.expressions, "")
        wanted |= {kernel.qualified_name: kernel.name for kernel in outline.kernels if kernel.has_c_linkage}
        if job.reuses_headers and _can_precompile(job):
            program, log, probed, includes = self._build_with_precompiled(job, wanted)
        else:
            program, log, probed, includes = self._build_traced(job, wanted, (), trace_includes)
        pch_status = None
        if "pch" in job.settings or "create_pch" in job.settings:
            if self._pch_status(program) == "NVRTC_ERROR_PCH_CREATE_HEAP_EXHAUSTED":
                _call("nvrtcSetPCHHeapSize", _call("nvrtcGetPCHHeapSizeRequired", program.value))
                program, log, probed = self._build(job, probed, ())
            pch_status = _PCH_STATUSES.get(self._pch_status(program), PCHStatusType.FAILED)
        code = _fetch(program, _GETTERS[job.target])
        if len(code) <= 1:
            raise NVRTCError(f"NVRTC made no {job.target} of {job.name} with these options\n{log}", log=log)
        contents = self._contents(program, job, probed)
        missed = probes.untyped(contents.kernels)
        self._probe_again(job, contents, {name: missed[name] for name in missed if name not in wanted})
        contents = contents._replace(names=parameter_names(outline, contents.kernels))
        return Output(code, log, contents, includes, pch_status)

    def _build_traced(self, job: Job, probed: Probed, more_flags: Sequence[str], is_wanted: bool) -> Traced:
        with trace_file(is_wanted and job.may_include) as trace:
            tracing = ("-Xcudafe=--trace_includes", f"-Xcudafe=--error_output={trace}") if trace else ()
            built = self._build(job, probed, (*tracing, *more_flags))
            is_precompiled = any(flag.startswith("--use-pch") for flag in more_flags)
            return *built, read_trace(trace, job, is_precompiled) if job.may_include else ()

    def _build_with_precompiled(self, job: Job, probed: Probed) -> Traced:
        from . import precompiled

        with precompiled.lock:
            known = precompiled.for_job(job)
            if known and known.includes is None:
                if _call("nvrtcGetPCHHeapSize") < precompiled.HEAP_BYTES:
                    _call("nvrtcSetPCHHeapSize", precompiled.HEAP_BYTES)
                return self._build_from(known, job, probed)
        return self._build_from(known, job, probed) if known else self._build_traced(job, probed, (), True)

    def _build_from(self, known: Precompiled, job: Job, probed: Probed) -> Traced:
        try:
            program, log, probed, includes = self._build_traced(job, probed, known.flags(), True)
        except NVRTCError as error:
            if not re.search(r"PCH|precompiled header|\.pch", error.log):  # The disk may be full.
                raise
            return self._build_traced(job, probed, (), True)
        return program, log, probed, None if includes is None else known.note(includes)

    def _build(self, job: Job, probed: Probed, more_flags: Sequence[str]) -> tuple[Handle, str, Probed]:
        """Returns the compiled program, its log, and the names that it holds probes of."""
        while True:
            program = _create(job.code + probes.DECLARATION if probed else job.code, job)
            expressions = (*job.expressions, *map(probes.expression, probed))
            status = self.run(program, job._replace(expressions=expressions), more_flags)
            log = decode_log(_fetch(program, "ProgramLog")).replace(platform.program_name(job.name), job.name)
            if not status and not (probed and probes.NAME in log):
                return program, log, probed
            if more_flags and log.startswith("Command-line error"):  # The trace may not be writable.
                return self._build(job, probed, ())
            if not probed:
                shown = logs.summary(log, (*self.automatic_folders(job), FIRST_HEADER))
                message = f"{int(status)}: {status.name} in {job.name}, compilation log:\n\n{shown}"
                advice = headers.advice(log) + _architecture_advice(job, log)
                raise NVRTCError(message + advice, status, "nvrtcCompileProgram", log)
            # Only a compile with no probes can tell whether the fault is the source's.
            blameless = {name: probed[name] for name in probed if probes.expression(name) not in log}
            probed = blameless if len(blameless) < len(probed) else {}

    def _probe_again(self, job: Job, contents: Contents, missed: Probed) -> None:
        """Adds the types of kernels that only the PTX has shown to exist, such as a template's explicit instances."""
        if missed:
            settings = {name: values for name, values in job.settings.items() if name not in _WRITING_OPTIONS}
            settings["arch"] = (settings["arch"][0].replace("sm_", "compute_"),)
            program, _, probed = self._build(job._replace(settings=settings), missed, ())
            for name, symbol in probed.items():
                contents.kernels[symbol] = (
                    _symbol(program, probes.expression(name)),
                    contents.kernels[symbol][1],
                )

    def _contents(self, program: Handle, job: Job, probed: Probed) -> Contents:
        has_ptx = job.target != "ltoir"
        ptx = _fetch(program, "PTX") if has_ptx else b""
        kernels = Contents.in_ptx(ptx).kernels
        symbols = {f"&{mangling.written_name(symbol)}": symbol for symbol in internal_variables_in_ptx(ptx)}
        symbols |= {expression: _symbol(program, expression) for expression in job.expressions}
        for name, known in probed.items():
            symbol = symbols.get(name, known)
            if symbol in kernels or not has_ptx:
                kernels[symbol] = (
                    _symbol(program, probes.expression(name)),
                    kernels.get(symbol, NO_RECORD)[1],
                )
        return Contents(kernels, has_ptx, symbols)

    def _pch_status(self, program: Handle) -> str:
        name: str = _bindings().nvrtcGetPCHCreateStatus(program.value)[0].name
        return name

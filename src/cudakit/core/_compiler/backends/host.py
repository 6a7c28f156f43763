"""Compiles CUDA C++ for the CPU device, with the host's C++ compiler."""

from __future__ import annotations

import os

from cudakit.cpu import _checks, _compiler

from ..._native.errors import NVRTCError
from .. import headers
from ..contents import Contents, Record
from ..flags import UnsupportedOptionError
from ..job import Job
from ..source import decode
from .interface import Backend, Identity, Include, Output, library_identity
from .nvrtc import Nvrtc

# Options that tune code for a GPU are accepted, so that one program serves both devices. These promise
# a file, which would be missed.
_NEEDS_NVRTC = ("time", "fdevice_time_trace", "create_pch")


class Host(Backend):
    def identity(self, job: Job) -> Identity:
        try:
            also = library_identity("nvrtc").portable if _checks.is_nvrtc_asked_for() else ""
            return Identity(_compiler.identity() + also)
        except _compiler.BuildError as error:
            raise NVRTCError(error.log, log=error.log) from None

    def compile(self, job: Job, *, trace_includes: bool) -> Output:
        from ..syntax.names import parameter_names
        from ..syntax.outline import Outline

        settings = job.settings
        if refused := [name for name in _NEEDS_NVRTC if name in settings]:
            raise UnsupportedOptionError(f"options not supported by the CPU device: {', '.join(refused)}")
        if _checks.is_nvrtc_asked_for():
            try:
                Nvrtc().compile(job, trace_includes=False)
            except NVRTCError as error:
                error.add_note("This would not compile for a GPU. CUDAKIT_CPU_NVRTC=0 turns the check off.")
                raise
        outline = Outline(job.code, job.name, settings)
        # The host's compiler would fold away a variable that no other file can see.
        names = [each.qualified_name for each in outline.variables]
        internal = [
            f"&{name}"
            for name, *_, is_internal in outline.variables
            if is_internal and names.count(name) == 1
        ]
        try:
            build = _compiler.build(
                decode(job.code),
                job.name,
                name_expressions=dict.fromkeys([*job.expressions, *internal]),
                macros=settings.get("define_macro", ()),
                undefined_macros=settings.get("undefine_macro", ()),
                include_paths=(*settings.get("include_path", ()), headers.OURS),
                pre_includes=settings.get("pre_include", ()),
                std=settings.get("std", ("c++17",))[0],
                debug="debug" in settings,
                warnings="disable_warnings" not in settings,
            )
        except _compiler.BuildError as error:
            message = f"{job.name} does not compile for the CPU device, compilation log:\n\n{error.log}"
            raise NVRTCError(message, log=error.log) from None
        kernels: dict[str, Record] = {symbol: (probe, None) for symbol, probe in build.kernels.items()}
        contents = Contents(kernels, True, build.symbols, parameter_names(outline, kernels))
        nearby = ("", *dict.fromkeys(map(os.path.dirname, (job.name, *build.includes))))
        return Output(build.image, build.log, contents, [Include(path, nearby) for path in build.includes])

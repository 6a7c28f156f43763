"""Compiles NVVM IR with libNVVM."""

from __future__ import annotations

from cudakit.bindings import nvvm
from cudakit.pathfinder import find_bitcode_lib

from ..._native.resource import Handle
from .. import flags
from ..contents import UNKNOWN, Contents
from ..job import Job
from ..kinds import CompilerBackendType
from ..source import decode_log
from .interface import Identity, NativeBackend, Output, file_identity, library_identity, with_log


class Nvvm(NativeBackend):
    kind = CompilerBackendType.NVVM

    def check(self, job: Job) -> None:
        flags.check(job.settings, "nvvm")

    def identity(self, job: Job) -> Identity:
        library = library_identity("nvvm")
        if "use_libdevice" not in job.settings:
            return library
        libdevice = file_identity(find_bitcode_lib("device"))
        return Identity(library.portable + libdevice.portable, library.local + libdevice.local)

    def open(self, job: Job) -> Handle:
        program = Handle(nvvm.create_program(), nvvm.destroy_program)
        for name, code in ((job.name, job.code), *job.settings.get("extra_sources", ())):
            nvvm.add_module_to_program(program.value, code, len(code), name)
        if "use_libdevice" in job.settings:
            with open(find_bitcode_lib("device"), "rb") as file:
                code = file.read()
            nvvm.lazy_add_module_to_program(program.value, code, len(code), "libdevice")
        return program

    def run(self, program: Handle, job: Job) -> Exception | None:
        options = flags.render(job.settings, "nvvm")
        try:
            # libNVVM's compile assumes that the IR is valid, so verify it first.
            nvvm.verify_program(program.value, len(options), options)
            nvvm.compile_program(program.value, len(options), options)
        except nvvm.nvvmError as error:
            return error
        return None

    def compile(self, job: Job, *, trace_includes: bool) -> Output:
        program = self.open(job)
        error = self.run(program, job)
        log = bytearray(nvvm.get_program_log_size(program.value))
        nvvm.get_program_log(program.value, log)
        if error:
            raise with_log(error, f"NVVM program log of {job.name}", decode_log(log))
        result = bytearray(nvvm.get_compiled_result_size(program.value))
        nvvm.get_compiled_result(program.value, result)
        code = bytes(result)
        return Output(code, decode_log(log), Contents.in_ptx(code) if job.target == "ptx" else UNKNOWN)

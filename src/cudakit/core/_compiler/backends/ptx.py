"""Compiles PTX, as a link of one input."""

from __future__ import annotations

from contextlib import suppress

from ..._native.resource import Handle
from .. import flags
from ..contents import Contents
from ..job import Job
from . import linkers
from .interface import Identity, NativeBackend, Output, library_identity


class Assembler(NativeBackend):
    def __init__(self) -> None:
        self._linker = linkers.chosen()
        self.kind = self._linker.kind

    def check(self, job: Job) -> None:
        flags.check(job.settings, self._linker.column)

    def identity(self, job: Job) -> Identity:
        return library_identity(self._linker.library)

    def open(self, job: Job) -> Handle:
        link = self._start(job)
        return Handle(link.handle.value, parent=link)

    def wrap(self, value: int) -> object:
        return self._linker.wrap(value)

    def run(self, program: Handle, job: Job) -> None:
        with suppress(self._linker.failure, ValueError):
            program.parent.finish(job.target)

    def compile(self, job: Job, *, trace_includes: bool) -> Output:
        if job.target != "cubin":
            raise linkers.LinkTargetError.saying(
                f'Unsupported target_type="{job.target}" for ptx: choose from cubin'
            )
        link = self._start(job)
        code = link.finish(job.target)
        # A link that succeeds leaves its warnings in the error log.
        return Output(code, link.log("error") + link.log("info"), Contents.in_ptx(job.code))

    def _start(self, job: Job) -> linkers.Link:
        link = self._linker(job.settings)
        link.add(job.code, "ptx", job.name)
        return link

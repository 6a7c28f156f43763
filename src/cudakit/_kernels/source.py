"""A module's source, and the ways to compile it that `core.Program` does not take."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from cudakit.core._compiler import flags
from cudakit.core._compiler.backends import nvrtc
from cudakit.core._compiler.backends.choice import native_backend_for
from cudakit.core._compiler.caching import lookup
from cudakit.core._compiler.job import Job, make_job
from cudakit.core._compiler.linker import Linker, device_runtime
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._compiler.source import encode
from cudakit.core._native.errors import NVRTCError

if TYPE_CHECKING:
    from cudakit._kernels.host_code import DeviceCode
    from cudakit.core._compiler.backends.interface import Output
    from cudakit.core._compiler.syntax.outline import Outline

_CHILD_LAUNCH = "device-side kernel launch"
_DEVICE_RUNTIME = re.compile(rb"__cudaCDP\d|\0cuda[A-Z]\w+\0")


class Source:
    """CUDA C++ and its options, for one architecture.

    Attributes:
        lacks_headers: Whether it has been compiled without a header that was not found.
    """

    def __init__(self, text: str, options: dict[str, Any], arch: str) -> None:
        self._job = make_job(text, "c++", {**options, "arch": arch})
        native_backend_for(self._job).check(self._job)
        self.code = self._job.code
        self._outline: Outline | None = None
        self._has_host_code = self.lacks_headers = False

    @property
    def outline(self) -> Outline:
        """What it declares."""
        from cudakit.core._compiler.syntax.outline import Outline

        if self._outline is None:
            self._outline = Outline(self._job.code, self._job.name, self._job.settings)
        return self._outline

    def compile(
        self, expressions: Sequence[str] = (), addition: str = "", *, precompile: bool = False
    ) -> ObjectCode:
        """Returns code that a device of this architecture can load.

        Args:
            expressions: Its name expressions.
            addition: C++ to put after the source.
            precompile: Whether more compiles are likely, so that slow headers are worth precompiling.
        """
        job = self._job.aimed_at("cubin", expressions)._replace(reuses_headers=precompile)
        try:
            job, output = self.build(job, addition, _compile_or_fetch, lookup.fetch)
        except NVRTCError as error:
            if not nvrtc.refuses_architecture(error.log):
                raise
            if (newest := max(nvrtc.architectures())) > flags.capability(job.settings):
                raise
            job = job._replace(target="ptx", settings={**job.settings, "arch": (f"compute_{newest}",)})
            job, output = self.build(job, addition, _compile_or_fetch, lookup.fetch)
        code = output.as_object_code(job, expressions)
        if job.settings.get("relocatable_device_code") == (True,) and _DEVICE_RUNTIME.search(output.code):
            runtime = device_runtime()
            with Linker(code, runtime, options={"arch": job.settings["arch"][0], "name": job.name}) as linker:
                return output._replace(code=linker.link("cubin")._read()).as_object_code(job, expressions)
        return code

    def job(self, target: str, expressions: Sequence[str]) -> Job:
        return self._job.aimed_at(target, expressions)

    def build(
        self,
        job: Job,
        addition: str,
        run: Callable[[Job], Output],
        fetch: Callable[[Job], Output | None] = lambda _: None,
    ) -> tuple[Job, Output]:
        """Compiles the source as it is, and if that fails, without its host code. Returns the job that succeeded."""
        ending = encode(f'\n\n#line 1 "the instance of the template"\n{addition}') if addition else b""
        whole = job._replace(code=job.code + ending)
        if not self._has_host_code and (output := fetch(whole)):
            return whole, output
        from cudakit._kernels.host_code import device_code

        has_default_device = "device_as_default_execution_space" in job.settings
        part = device_code(
            self.outline, " ".join([*job.expressions, addition]), has_default_device=has_default_device
        )
        stripped = job._replace(code=part.text + ending)
        # If the cache has the stripped source, then the whole one has failed before, and need not be tried.
        output = fetch(stripped) if part.text else None
        if not (output or (self._has_host_code and part.text)):
            try:
                return _with_child_launches(whole, run)
            except NVRTCError as error:
                if not (part.text and self.outline.kernels) or nvrtc.refuses_architecture(error.log):
                    raise
        if not output:
            for header in self.outline.source.files[1:]:  # It would go into the text, and end it.
                if b"\0" in header.text:
                    raise ValueError(
                        f"{header.path} holds zero bytes, so it is not UTF-8 text: was it saved as UTF-16?"
                    )
            try:
                stripped, output = _with_child_launches(stripped, run)
            except NVRTCError as error:
                error.log = _quoting_the_file(error.log, job)
                error.args = (_quoting_the_file(error.args[0], job) + _what_was_left_out(part, error.log),)
                raise
        self._has_host_code, self.lacks_headers = True, bool(part.missing_headers)
        if missed := [name for name, matters in part.missing_headers.items() if matters]:
            message = f"{job.name} was compiled without {', '.join(missed)}, which is not beside it or in include_path"
            warnings.warn(message, stacklevel=2)
        return stripped, output


def _compile_or_fetch(job: Job) -> Output:
    return lookup.compile_or_fetch(job, None)


def _with_child_launches(job: Job, run: Callable[[Job], Output]) -> tuple[Job, Output]:
    try:
        return job, run(job)
    except NVRTCError as error:
        if _CHILD_LAUNCH not in error.log or "relocatable_device_code" in job.settings:
            raise
    job = job._replace(settings={**job.settings, "relocatable_device_code": (True,)})
    return job, run(job)


def _quoting_the_file(log: str, job: Job) -> str:
    """Corrects the lines that a log quotes. The CPU device takes them from the text with the headers put into it."""
    lines = ["", *job.code.decode(errors="replace").split("\n")]
    quote = rf"(?m)^({re.escape(job.name)}:(\d+): (?:error|warning): .*\n)  .*"
    return re.sub(quote, lambda found: f"{found[1]}  {''.join(lines[int(found[2]) :][:1]).strip()}", log)


def _what_was_left_out(part: DeviceCode, log: str) -> str:
    named = set(re.findall(r"""["'](\w+)["']""", log)) & part.host_functions
    notes = [f"{name} is a host function. If kernels call it, mark it __device__." for name in sorted(named)]
    if part.missing_headers:
        notes.append(
            f"These headers are not in include_path, and were left out: {', '.join(part.missing_headers)}"
        )
    return "".join(f"\n{note}" for note in notes)

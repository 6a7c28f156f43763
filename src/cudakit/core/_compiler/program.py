"""Program: source code on its way to object code.

Importing this module is part of importing core, so the machinery is imported on first use.
"""

from __future__ import annotations

from .._native.resource import Handle, Resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from _typeshed import SupportsWrite

    from .caching.stores import ProgramCacheResource
    from .job import Job
    from .kinds import CompilerBackendType, PCHStatusType
    from .object_code import ObjectCode
    from .options import ProgramOptions


class Program(Resource):
    """Source code and its options. With `arch` set, compiling needs no GPU and no driver.

    Args:
        code: The source. NVVM IR may also be bitcode, as bytes.
        code_type: `"c++"`, `"ptx"` or `"nvvm"`.
        options: A `ProgramOptions`, or a dict of its fields.

    Raises:
        RuntimeError: The code type is another.
        TypeError: The code or an option has the wrong type.
        CUDAError: An option does not apply to this type of code.
    """

    # Each compile has a native program of its own, so a handle does not identify a Program.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        code: str | bytes | bytearray,
        code_type: str,
        options: ProgramOptions | dict[str, Any] | None = None,
    ) -> None:
        import cudakit.core._compiler.backends.choice as choice
        import cudakit.core._compiler.job as jobs

        self._job = jobs.make_job(code, code_type, options)
        self._compiler = choice.native_backend_for(self._job)
        self._compiler.check(self._job)
        self._pch_status: str | None = None
        self._unreplayed: Job | None = None
        self._adopt(Handle(0))

    def compile(
        self,
        target_type: str,
        name_expressions: str | bytes | Iterable[str | bytes] = (),
        logs: SupportsWrite[str] | None = None,
        *,
        cache: ProgramCacheResource | None = None,
    ) -> ObjectCode:
        """Returns the object code, from the default disk cache if nothing that decides it has changed.

        Args:
            target_type: `"cubin"`, `"ptx"` or `"ltoir"`. PTX gives only a cubin, and NVVM IR no cubin.
            name_expressions: C++ names to instantiate and to put in `symbol_mapping`, such as
                `"scan<float>"` or `"&table"`.
            logs: Its `write` method gets the compiler's warnings and remarks, if there are any.
            cache: A cache to use in place of the default one. A hit in it writes no log.

        Raises:
            NVRTCError: The C++ does not compile. Its message and its `log` say why.
            ValueError: The options cannot make this target, or `cache` cannot honour them.
        """
        import cudakit.core._compiler.caching.lookup as lookup  # Faster than `from`, for cache hits

        native = self._use()
        names = (name_expressions,) if isinstance(name_expressions, str | bytes) else tuple(name_expressions)
        job = self._job.aimed_at(target_type, names)
        self._pch_status = None
        self._unreplayed = job
        try:
            output = lookup.compile_or_fetch(job, cache)
        finally:
            if native.value:
                self._replay(native)
        self._pch_status = output.pch_status
        if logs is not None and output.log:
            logs.write(output.log)
        return output.as_object_code(job, names)

    def _replay(self, native: Handle) -> None:
        job, self._unreplayed = self._unreplayed, None
        if job:
            self._compiler.run(native, job)

    @property
    def handle(self) -> Any:
        """The back end's program, in the state that the latest compile would leave it; null once closed.

        It is made on first use, which runs that compile again.
        """
        if self.is_closed:
            return self._compiler.wrap(0)
        if not self._value:
            self._adopt(self._compiler.open(self._job))
        native = self._use()
        self._replay(native)
        return self._compiler.wrap(native.value)

    @property
    def backend(self) -> CompilerBackendType:
        """The library that compiles this type of code."""
        return self._compiler.kind

    @property
    def pch_status(self) -> PCHStatusType | None:
        """Whether the latest compile wrote a precompiled header, or None if it was not asked to."""
        from .kinds import PCHStatusType

        return None if self._pch_status is None else PCHStatusType(self._pch_status)

    def __repr__(self) -> str:
        return f"<Program backend='{self.backend}'>"

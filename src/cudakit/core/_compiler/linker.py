"""Linker: joins object code into one piece."""

from __future__ import annotations

from typing import Any

from cudakit.pathfinder import StaticLibNotFoundError, find_static_lib

from .._native.options import as_options
from .._native.resource import Handle, Resource
from . import flags
from .backends import linkers
from .contents import Contents
from .kinds import CompilerBackendType
from .object_code import ObjectCode
from .options import LinkerOptions, settings_for


def device_runtime() -> ObjectCode:
    """Returns the library that a kernel must be linked with if it launches other kernels."""
    try:
        return ObjectCode.from_library(find_static_lib("cudadevrt"))
    except StaticLibNotFoundError as error:
        raise StaticLibNotFoundError(
            f"A kernel that launches other kernels needs CUDA's device runtime, but {error}\n"
            "NVIDIA's wheels have it from CUDA 12.9. If yours are older, upgrade all of them together, "
            "or set CUDA_PATH to a toolkit of their version."
        ) from None


class Linker(Resource):
    """Links relocatable code or LTO IR. On nvJitLink, with `arch` set, it needs no GPU and no driver.

    The result keeps its inputs' name expressions and kernel signatures.

    Raises:
        ValueError: There is no input, or an option or input does not suit the back end.
        OSError: An input's file cannot be read.
    """

    def __init__(
        self, *object_codes: ObjectCode, options: LinkerOptions | dict[str, Any] | None = None
    ) -> None:
        if not object_codes:
            raise ValueError("At least one ObjectCode object must be provided")
        for given in object_codes:
            if not isinstance(given, ObjectCode):
                raise TypeError(f"a Linker's inputs are ObjectCode, not {type(given).__name__}")
        options = as_options(LinkerOptions, options)
        (name,) = flags.values_of("name", flags.path, "" if options.name is None else options.name)
        settings = settings_for(options)
        link = linkers.chosen()(settings)
        for position, given in enumerate(object_codes, 1):
            unnamed = given.code if isinstance(given.code, str) else f"input {position}"
            link.add(given._read(), given.code_type, given.name or unnamed)
        self._name = name
        self._input_types = {given.code_type for given in object_codes}
        self._mapping = {name: symbol for given in object_codes for name, symbol in given._mapping.items()}
        self._contents = Contents.linked(
            (given._contents() for given in object_codes), is_pruned="kernels_used" in settings
        )
        self._wrap = link.wrap
        self._logs = {"error": "", "info": ""}
        self._adopt(Handle(link.handle.value, parent=link))

    @classmethod
    def which_backend(cls) -> CompilerBackendType:
        """Returns what a new Linker uses: nvJitLink, or the driver where that is absent or too old."""
        return linkers.chosen().kind

    def link(self, target_type: str) -> ObjectCode:
        """Returns the linked `"cubin"` or, with link-time optimisation, `"ltoir"`, or with `ptx=True` too, `"ptx"`.

        Raises:
            ValueError: The options or the inputs cannot make this target.
            nvJitLinkError: The link failed; its message and its `log` say why. The driver's linker
                raises CUDAError.
        """
        link = self._use().parent
        target = str(target_type)
        if target not in ("cubin", "ptx", "ltoir"):
            raise ValueError(f"Unsupported target type: {target}. Choose from cubin, ptx, ltoir")
        if target == "ltoir" and self._input_types & {"ptx", "cubin"}:
            raise ValueError("PTX and cubins hold no LTO IR, so a link to 'ltoir' would lose them")
        try:
            code = link.finish(target)
        finally:
            self._logs = {which: link.log(which) for which in self._logs}
        return ObjectCode._make(code, target, self._name, self._contents, self._mapping)

    def get_error_log(self) -> str:
        """Returns the linker's errors and warnings. After `close`, they are those of the last link."""
        return self._log("error")

    def get_info_log(self) -> str:
        """Returns the linker's remarks, such as those that `verbose` and `time` ask for."""
        return self._log("info")

    def _log(self, which: str) -> str:
        return self._logs[which] if self.is_closed else str(self._use().parent.log(which))

    @property
    def handle(self) -> Any:
        """nvJitLink's handle, or the driver's `CUlinkState`; null once closed."""
        return self._wrap(0 if self.is_closed else self._use().parent.handle.value)

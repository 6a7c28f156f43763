"""The modules that clients import from NVIDIA's packages, but that are private there or have been removed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from cudakit.bindings import _enums, _loader
from cudakit.core._context.devices import ComputeCapability
from cudakit.core._native.driver import OUT_OF_MEMORY, error_for
from cudakit.core._native.errors import CUDAError, CUDAOutOfMemoryError, NVRTCError


class NotSupportedError(RuntimeError):
    """Exists only for clients to catch. cudakit raises DynamicLibNotFoundError for a missing library."""


def handle_return(result: tuple[Any, ...], handle: object = None) -> Any:
    """Checks the tuple that a driver, runtime or nvrtc function returned, and returns its outputs.

    The result is None if there are no outputs, the output itself if there is one, and otherwise a tuple.

    A failing status raises CUDAError or NVRTCError, with the log if `handle` is the NVRTC program.
    """
    status, *outputs = result
    if status:
        raise _error_for(status, handle)
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None


def _error_for(status: Any, program: Any) -> Exception:
    from cudakit.bindings import driver, nvrtc, runtime

    if isinstance(status, driver.CUresult):
        return error_for(status, "the driver")
    if isinstance(status, runtime.cudaError_t):
        meaning = runtime.cudaGetErrorString(status)[1].decode(errors="replace")
        kind = CUDAOutOfMemoryError if status == OUT_OF_MEMORY else CUDAError
        return kind(f"{status.name}: {meaning}", status)
    if isinstance(status, nvrtc.nvrtcResult):
        text = bytearray()
        if program is not None and (size := nvrtc.nvrtcGetProgramLogSize(program)[1]):
            nvrtc.nvrtcGetProgramLog(program, text := bytearray(size))
        log = text.rstrip(b"\0").decode(errors="replace")
        return NVRTCError(f"{status.name}\n{log}".rstrip(), status, log=log)
    return RuntimeError(f"{status!r} is not a status of the driver, the runtime or NVRTC")


def _inspect_function_pointer(library: str, name: str) -> int:
    """The address of a C function, named with two leading underscores, or 0 if the library lacks it."""
    return _loader.address_or_null(library, name.removeprefix("__"))


def _forward(*homes: str) -> Callable[[str], object]:
    """A module's `__getattr__` that looks in other modules."""

    def find(name: str) -> object:
        for home in map(import_module, homes):
            if hasattr(home, name):
                return getattr(home, name)
        raise AttributeError(f"module {homes[0]!r} has no attribute {name!r}")

    return find


_MODULES: dict[str, dict[str, object]] = {
    # In this older package, the graph classes were at the top level.
    "cuda.core.experimental": {"__getattr__": _forward("cuda.core", "cuda.core.graph")},
    "cuda.core._memoryview": {"__getattr__": _forward("cuda.core.utils")},
    "cuda.core._module": {"__getattr__": _forward("cuda.core")},
    "cuda.core._utils": {},
    "cuda.core._utils.cuda_utils": {
        "CUDAError": CUDAError,
        "NVRTCError": NVRTCError,
        "ComputeCapability": ComputeCapability,
        "handle_return": handle_return,
        "__getattr__": _forward("cuda.bindings"),  # driver, runtime and nvrtc
    },
    "cuda.bindings._internal": {},
    "cuda.bindings._internal._fast_enum": {"FastEnum": _enums.Enum, "FastEnumMetaclass": type(_enums.Enum)},
    "cuda.bindings._internal.utils": {
        "FunctionNotFoundError": _loader.FunctionNotFoundError,
        "NotSupportedError": NotSupportedError,
    },
    **{
        f"cuda.bindings._internal.{library}": {
            "_inspect_function_pointer": partial(_inspect_function_pointer, library)
        }
        for library in ("nvjitlink", "nvvm")
    },
}


@cache
def module_named(name: str) -> ModuleType | None:
    if name not in _MODULES:
        return None
    module = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(_MODULES[name])
    return module

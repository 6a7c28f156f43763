"""Keeps the module paths that released pickles name, for the modules that have since moved."""

import sys
from types import ModuleType

# Each released module under `cudakit.core`, and where under `cudakit` its classes and functions are now.
_HOMES = {
    "_device.context": "core._context.context",
    "_device.event": "core._stream.event",
    "_device.event_sharing": "core._stream.event_sharing",
    "_device.green": "core._context.green",
    "_device.host_functions": "core._stream.host_functions",
    "_device.options": "core._stream.options",
    "_device.properties": "core._context.properties",
    "_device.protocol": "core._stream.protocol",
    "_device.resources": "core._context.device_resources",
    "_device.stream": "core._stream.stream",
    "_errors": "core._native.errors",
    "_launch.source_kernel": "_kernels.source_kernel",
    "_memory.array": "core._arrays.array",
    "_memory.attributes": "core._memory.usage",
    "_memory.copying": "core._arrays.copying",
    "_memory.layout": "core._arrays.layout",
    "_memory.legacy_pinned": "core._memory.synchronous",
    "_memory.view": "core._arrays.view",
}


class _Moved(ModuleType):
    """Imports the new module when pickle asks for one of its names."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # Tools that search `sys.modules` must not cause an import.
            raise AttributeError(name)
        home = _HOMES[self.__name__.removeprefix("cudakit.core.")]
        return getattr(__import__(f"cudakit.{home}", fromlist=[name]), name)


def keep_released_paths() -> None:
    for path in _HOMES:
        sys.modules[f"cudakit.core.{path}"] = _Moved(f"cudakit.core.{path}")

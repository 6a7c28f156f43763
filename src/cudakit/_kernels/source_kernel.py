"""`cudakit.kernel`: from source text to a launch, with no set-up."""

from __future__ import annotations

import os
from typing import Any

from cudakit._kernels.prepared import Subscriptable
from cudakit._kernels.source import Source
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._compiler.options import ProgramOptions
from cudakit.core._compiler.source import read_source
from cudakit.core._device.device import Device
from cudakit.core._launch.kernel import Kernel

_PICKLE_VERSION = 1


class SourceKernel(Subscriptable):
    """A kernel that compiles itself, once for each architecture, when first launched. See `cudakit.kernel`."""

    def __init__(self, source: str, name: str | None, options: dict[str, Any]) -> None:
        # A wrong option is refused where it was written. With no `arch`, that would ask the driver for one.
        trial: dict[str, Any] = options | {"arch": options.get("arch") or "sm_90"}
        ProgramOptions(**trial)
        self._source, self._name, self._options = source, name, options
        self._compiled: dict[str, tuple[ObjectCode, Kernel]] = {}

    @property
    def kernel(self) -> Kernel:
        """The core Kernel, for the current device."""
        return self._kernel_for(Device().device_id)

    @property
    def object_code(self) -> ObjectCode:
        """The compiled code, for the current device."""
        return self._compile(Device())[0]

    def _kernel_for(self, device: int) -> Kernel:
        return self._compile(Device(device))[1]

    def _compile(self, device: Device) -> tuple[ObjectCode, Kernel]:
        arch = self._options.get("arch") or f"sm_{device.arch}"
        if arch not in self._compiled:
            templates = [self._name] if self._name and "<" in self._name else []
            code = Source(self._source, self._options, arch).compile(templates)
            self._compiled.setdefault(arch, (code, code.get_kernel(self._name or _only_kernel(code))))
        return self._compiled[arch]

    def __call__(self, *arguments: object) -> None:
        raise TypeError("give the launch's shape first: kernel[grid, block](...)")

    def __repr__(self) -> str:
        return f"<cudakit.kernel {self._name or self._options.get('name', 'from source')}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (_PICKLE_VERSION, self._source, self._name, self._options)


def _unpickle(version: int, *state: Any) -> SourceKernel:
    if version != _PICKLE_VERSION:
        raise ValueError(f"this kernel was pickled in format {version}, which is newer than this cudakit")
    return SourceKernel(*state)


def _only_kernel(code: ObjectCode) -> str:
    names = code._kernel_names()
    if not names:
        raise ValueError('the source has no __global__ function. For a template, give name="scale<float>".')
    if len(names) > 1:
        raise ValueError(f"the source has {len(names)} kernels: choose one of {names} with name=")
    return names[0]


def kernel(source: str | os.PathLike[str], name: str | None = None, **options: Any) -> SourceKernel:
    """Makes a kernel that is launched as `k[grid, block](*args)`.

    The other forms are `k[grid, block, stream, shmem_size]` and `k[launch_config, stream]`. Each is a prepared
    launch, which can be kept and called again. It runs on the stream given, else in this thread's `Stream.capture`
    block, else on the current stream of its first array's library, else on the default stream; and on that stream's
    device. The current context stays as it was.

    Args:
        source: CUDA C++ as a str, or its file as a Path.
        name: Which kernel, if the source has several, or which instance of a template: "scale<float>".
        **options: Fields of `ProgramOptions`.

    Raises:
        NVRTCError: At the first launch, if the source does not compile.
    """
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a str, not {type(name).__name__}. Options are given by keyword.")
    if isinstance(source, os.PathLike):
        return SourceKernel(read_source(source), name, {"name": os.path.abspath(source), **options})
    if not isinstance(source, str):
        raise TypeError(f"source must be a str or a Path, not {type(source).__name__}")
    if "\n" not in source and source.endswith((".cu", ".cuh")):
        raise ValueError(f"a str is source code. To name a file, pass pathlib.Path({source!r}).")
    return SourceKernel(source, name, options)

"""Which back end compiles a job."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from cudakit import cpu

from ..job import Job
from .interface import Backend, NativeBackend

_NATIVE = {"c++": ("nvrtc", "Nvrtc"), "ptx": ("ptx", "Assembler"), "nvvm": ("nvvm", "Nvvm")}


@functools.cache
def _backend_class(module: str, name: str) -> Any:
    """Imports a back end when it is first needed, since each brings its library's bindings."""
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)


def backend_for(job: Job) -> Backend:
    """Returns the compiler that makes code for the selected device."""
    if job.code_type == "c++" and job.target == "cubin" and cpu.is_selected():
        host: Backend = _backend_class("host", "Host")()
        return host
    return native_backend_for(job)


def native_backend_for(job: Job) -> NativeBackend:
    """Returns NVIDIA's compiler for the job's language."""
    backend: NativeBackend = _backend_class(*_NATIVE[job.code_type])()
    return backend

"""The CUDA runtime, as CUDA 12.9 declares it. Types that have not changed since are those of bindings.runtime."""

from cudakit.bindings import _library
from cudakit.bindings import runtime as _current
from cudakit.bindings._cuda12 import driver  # noqa: F401 (the tables name its types)
from cudakit.bindings.runtime import (  # noqa: F401
    cudaBindingsRuntimeGlobal,
    getLocalRuntimeVersion,
    make_cudaExtent,
    make_cudaPitchedPtr,
    make_cudaPos,
    sizeof,
)

_runtime = _library.Library(globals(), "cudaError_t", name="runtime12", base=_current._runtime)
_runtime.amendments["cudaKernelNodeParamsV2"] = _runtime.amendments["cudaKernelNodeParams"]

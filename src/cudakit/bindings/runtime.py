"""The CUDA runtime. Each function returns (status, *outputs), with None for the outputs of a failed call.

Streams, events and graphs are interchangeable with the driver's.
"""

from __future__ import annotations

from cudakit.bindings import _library, driver
from cudakit.bindings._structs import sizeof as sizeof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudakit.bindings._generated.runtime_api import *  # noqa: F403
    from cudakit.bindings._generated.runtime_api import cudaError_t, cudaExtent, cudaPitchedPtr, cudaPos

_runtime = _library.Library(globals(), "cudaError_t")


class cudaBindingsRuntimeGlobal:
    """An empty class, which exists only because NVIDIA's bindings export it."""


def make_cudaExtent(w: int, h: int, d: int) -> cudaExtent:
    """The extent of this width, height and depth. The width is in bytes, or for an array in elements."""
    extent: cudaExtent = _runtime.new("cudaExtent", width=w, height=h, depth=d)
    return extent


def make_cudaPos(x: int, y: int, z: int) -> cudaPos:
    """The position with these coordinates."""
    position: cudaPos = _runtime.new("cudaPos", x=x, y=y, z=z)
    return position


def make_cudaPitchedPtr(d: Any, p: int, xsz: int, ysz: int) -> cudaPitchedPtr:
    """Describes memory at `d`, an address or a buffer: rows `p` bytes apart, `xsz` wide and `ysz` high."""
    pointer: cudaPitchedPtr = _runtime.new("cudaPitchedPtr", ptr=d, pitch=p, xsize=xsz, ysize=ysz)
    return pointer


def getLocalRuntimeVersion() -> tuple[cudaError_t, int]:
    """Returns (status, the version of the installed runtime), such as 13000 for CUDA 13.0.

    Unlike the other functions, it works on the CPU device.
    """
    import ctypes

    from cudakit.pathfinder import load_nvidia_dynamic_lib

    found, version = load_nvidia_dynamic_lib("cudart"), ctypes.c_int()
    library = ctypes.CDLL(found.abs_path, handle=found._handle_uint)
    status = library.cudaRuntimeGetVersion(ctypes.byref(version))
    return _runtime["cudaError_t"](status), version.value


def _start_at_one(self: Any, _ptr: int = 0) -> None:
    if not _ptr:
        self.x = self.y = self.z = 1


def _start_with_one_thread(self: Any, _ptr: int = 0) -> None:
    if not _ptr:
        self.gridDim = self.blockDim = _runtime["dim3"]()


def _adapt_to_cuda_12(function: Any) -> Any:
    from cudakit.bindings._runtime_adapters import adapted

    namespace = {"__name__": __name__, "driver": driver}
    return adapted(
        _runtime, _library.Library(namespace, "cudaError_t", name="runtime12", base=_runtime), function
    )


_runtime.adapters = dict.fromkeys(
    ("cudaChooseDevice", "cudaGetDeviceProperties", "cudaMemcpyBatchAsync", "cudaMemcpy3DBatchAsync"),
    _adapt_to_cuda_12,
)
_runtime.amendments["dim3"] = {"__init__": _start_at_one}
_runtime.amendments["cudaKernelNodeParams"] = {"__init__": _start_with_one_thread}

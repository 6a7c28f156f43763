"""NVRTC, which compiles CUDA C++ at run time. Each function returns (status, *outputs)."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine, _library
from cudakit.bindings._structs import sizeof as sizeof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudakit.bindings._generated.nvrtc_api import *  # noqa: F403
    from cudakit.bindings._generated.nvrtc_api import nvrtcResult

_nvrtc = _library.Library(globals(), "nvrtcResult")


def nvrtcGetSupportedArchs() -> tuple[nvrtcResult, list[int]]:
    """Returns (status, the architectures that this NVRTC compiles for), such as 90 for sm_90."""
    codec = _nvrtc.codec("i32")
    count = _nvrtc["nvrtcGetNumSupportedArchs"]()[1]
    array = _engine.block(count * codec.size)
    return _nvrtc["_nvrtcGetSupportedArchs"](array)[0], _codecs.unpack(codec, array, count)

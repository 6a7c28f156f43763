"""The CUDA driver. Each function returns (status, *outputs), with None for the outputs of a failed call."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine, _library
from cudakit.bindings._structs import sizeof as sizeof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, SupportsInt

    from cudakit.bindings._generated.driver_api import *  # noqa: F403
    from cudakit.bindings._generated.driver_api import CUlinkState, CUresult

_driver = _library.Library(globals(), "CUresult")


class cudaBindingsDriverGlobal:
    """An empty class, which exists only because NVIDIA's bindings export it."""


# The driver reads and writes a link's options until the link is destroyed.
_link_options: dict[int, object] = {}


def cuLinkCreate(
    numOptions: int, options: Sequence[int] | None, optionValues: Sequence[Any] | None
) -> tuple[CUresult, CUlinkState]:
    """Starts a link, and keeps its options alive until cuLinkDestroy. Returns (status, stateOut)."""
    lists = [[] if items is None else list(items) for items in (options, optionValues)]
    keys, values = (
        _codecs.pack(_driver.codec(("pointer", item)), [items])._pointee(0)
        for item, items in zip(("i32", "address"), lists, strict=True)
    )
    if _codecs.convert(_driver.codec("u32"), numOptions) > (length := min(map(len, lists))):
        raise _engine.LengthError(f"cuLinkCreate() has {length} options, but the count is {numOptions}")
    status, state = _driver["_cuLinkCreate"](numOptions, keys, values)
    if not status:
        _link_options[int(state)] = keys, values
    return status, state


def cuLinkDestroy(state: SupportsInt | None) -> tuple[CUresult]:
    """Destroys a link. Returns (status,)."""
    # Remove the entry before the call. Afterwards, another thread may get a new link at the same address.
    _kept = _link_options.pop(int(_driver["CUlinkState"](state)), None)
    result: tuple[CUresult] = _driver["_cuLinkDestroy"](state)
    return result


def _coredump_codec(attrib: int) -> _engine.Codec:
    name = _driver["CUcoredumpSettings"](_codecs.convert(_driver.codec("u32"), attrib)).name
    is_path = name.endswith(("FILE", "PIPE"))
    return _driver.codec(("bytes", 1024) if is_path else "u32" if name.endswith("FLAGS") else "bool")


def _get_coredump_attribute(function: str, attrib: int) -> tuple[CUresult, Any]:
    codec = _coredump_codec(attrib)
    value = _engine.block(codec.size)
    status, _ = _driver[function](attrib, value, codec.size)
    return status, None if status else codec.load(value)


def _set_coredump_attribute(function: str, attrib: int, value: bool | int | bytes) -> tuple[CUresult]:
    codec = _coredump_codec(attrib)
    size = len(value) if isinstance(value, bytes) else codec.size
    return (_driver[function](attrib, _codecs.pack(codec, [value]), size)[0],)


def cuCoredumpGetAttribute(attrib: int) -> tuple[CUresult, Any]:
    """Returns (status, a core dump setting of the current context): a bool, flags, or a path as bytes."""
    return _get_coredump_attribute("_cuCoredumpGetAttribute", attrib)


def cuCoredumpGetAttributeGlobal(attrib: int) -> tuple[CUresult, Any]:
    """Returns (status, a core dump setting of the process): a bool, flags, or a path as bytes."""
    return _get_coredump_attribute("_cuCoredumpGetAttributeGlobal", attrib)


def cuCoredumpSetAttribute(attrib: int, value: bool | int | bytes) -> tuple[CUresult]:
    """Changes a core dump setting of the current context. Returns (status,)."""
    return _set_coredump_attribute("_cuCoredumpSetAttribute", attrib, value)


def cuCoredumpSetAttributeGlobal(attrib: int, value: bool | int | bytes) -> tuple[CUresult]:
    """Changes a core dump setting of the process. Returns (status,)."""
    return _set_coredump_attribute("_cuCoredumpSetAttributeGlobal", attrib, value)


def _set_dsts_srcs(self: Any, dsts: Sequence[SupportsInt], srcs: Sequence[SupportsInt]) -> None:
    """Sets both lists of addresses, and their count. Raises ValueError if their lengths differ."""
    if len(dsts) != len(srcs):
        raise ValueError(f"there are {len(dsts)} destinations, but {len(srcs)} sources")
    self.dsts, self.srcs, self.count = dsts, srcs, len(dsts)


_driver.amendments["CUDA_MEMCPY_BATCH_NODE_PARAMS"] = {"set_dsts_srcs": _set_dsts_srcs}

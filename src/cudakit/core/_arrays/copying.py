"""Copies that involve an array or a host buffer, that have options, or that come in a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cudakit.bindings.driver import CUmemcpyAttributes, CUmemcpyFlags, CUmemcpySrcAccessOrder
from cudakit.pathfinder._floors import require, supports

from .._context.current import within
from .._memory.kinds import MemcpyOverlapMode, MemcpySrcAccessOrder
from .._memory.locations import Host, location_of
from .._native import cu
from .._native.driver import LEGACY_STREAM, driver_version
from .._native.errors import ArgumentTypeError
from .._native.options import as_member
from .._native.resource import Handle
from .._stream.open_captures import is_stream_capturing
from .._stream.queueing import queue_call
from .._stream.stream import stream_handle
from .description import Description
from .reader import describe

if TYPE_CHECKING:
    from .._device.device import Device
    from .._stream.protocol import IsStreamType

_ROLES = ("dst", "src")


@dataclass(frozen=True)
class CopyOptions:
    """Hints for a copy. A driver before CUDA 13.0 ignores them, and refuses "during_api_call".

    Attributes:
        src_access_order: When the source may be read: in "stream" order, "during_api_call", or at "any" time.
        src_location_hint: Where a managed or pageable source probably is.
        dst_location_hint: Where a managed or pageable destination probably is.
        overlap_mode: "default" or "prefer_overlap_with_compute".
    """

    src_access_order: MemcpySrcAccessOrder | str = MemcpySrcAccessOrder.STREAM
    src_location_hint: Device | Host | None = None
    dst_location_hint: Device | Host | None = None
    overlap_mode: MemcpyOverlapMode | str = MemcpyOverlapMode.DEFAULT

    def __post_init__(self) -> None:
        for name, kind in (("src_access_order", MemcpySrcAccessOrder), ("overlap_mode", MemcpyOverlapMode)):
            object.__setattr__(self, name, as_member(kind, getattr(self, name), name))


def copy_batch(
    stream: IsStreamType,
    srcs: Sequence[object],
    dsts: Sequence[object],
    *,
    options: CopyOptions | Sequence[CopyOptions] | None = None,
) -> None:
    """Copies each source to its destination, in the order of `stream` but in any order among themselves.

    Each is what `Buffer.copy_from` takes. `options` are for all of the copies, or one for each.

    Raises:
        ValueError: Counts or sizes differ. Nothing was copied.
        TypeError: The stream is the legacy default stream, or is capturing a graph.
    """
    if not all(isinstance(each, Sequence) and not isinstance(each, str) for each in (srcs, dsts)):
        raise TypeError("srcs and dsts must be sequences. For one copy, use Buffer.copy_to().")
    each = (
        options
        if isinstance(options, Sequence)
        else [CopyOptions() if options is None else options] * len(srcs)
    )
    if not len(srcs) == len(dsts) == len(each):
        raise ValueError(
            f"the batch has {len(srcs)} sources, {len(dsts)} destinations and {len(each)} options"
        )
    if not srcs:
        raise ValueError("the batch has no buffers")
    on = stream_handle(stream)
    _copy([_pair(to, origin, on) for to, origin in zip(dsts, srcs, strict=True)], on, each)


def copy_one(destination: object, source: object, stream: Handle, options: CopyOptions | None) -> None:
    _copy([_pair(destination, source, stream)], stream, None if options is None else [options])


def _copy(
    pairs: list[tuple[Description, Description]], stream: Handle, options: Sequence[CopyOptions] | None
) -> None:
    with within(stream.context):
        hints = None if options is None else _hints(options, stream)
    rows = [(to.address, origin.address, to.nbytes) for to, origin in pairs]
    wanted = [number for number, (_, _, size) in enumerate(rows) if size]  # The driver refuses an empty copy.

    def copy() -> None:
        if hints and (count := len(wanted)):
            dsts, srcs, sizes = zip(*(rows[number] for number in wanted), strict=True)
            each = [hints[number] for number in wanted]
            cu.cuMemcpyBatchAsync(dsts, srcs, sizes, count, each, list(range(count)), count, stream.value)
        else:
            for number in wanted:
                cu.cuMemcpyAsync(*rows[number], stream.value)

    # A captured node knows its two ends as "dst" and "src". No batch is captured.
    sides = {
        f"{role}{n or ''}": side
        for n, pair in enumerate(pairs)
        for role, side in zip(_ROLES, pair, strict=True)
    }
    queue_call(stream, copy, sides)


def _hints(options: Sequence[CopyOptions], stream: Handle) -> list[CUmemcpyAttributes] | None:
    """The driver's form of the options, or None if it is too old to take any."""
    hints = list(map(_attributes, options))
    if stream.value <= LEGACY_STREAM or is_stream_capturing(stream.value):
        raise TypeError(
            "batches and copy options need a stream that is not the legacy default one, nor capturing"
        )
    if any(each.src_access_order == "during_api_call" for each in options):
        require("a copy that reads its source during the call", driver_version())
    return hints if supports("a batch as one call", driver_version()) else None


def _attributes(options: CopyOptions) -> CUmemcpyAttributes:
    if not isinstance(options, CopyOptions):
        raise TypeError(f"options must be CopyOptions, not {type(options).__name__}")
    attributes, order = CUmemcpyAttributes(), options.src_access_order.upper()
    attributes.srcAccessOrder = CUmemcpySrcAccessOrder[f"CU_MEMCPY_SRC_ACCESS_ORDER_{order}"]
    attributes.flags = CUmemcpyFlags[f"CU_MEMCPY_FLAG_{options.overlap_mode.upper()}"]
    if options.src_location_hint is not None:
        attributes.srcLocHint = location_of(options.src_location_hint)
    if options.dst_location_hint is not None:
        attributes.dstLocHint = location_of(options.dst_location_hint)
    return attributes


def _pair(destination: object, source: object, stream: Handle) -> tuple[Description, Description]:
    to, origin = region_of(destination, "destination", stream), region_of(source, "source", stream)
    size, room = origin.nbytes, to.nbytes
    if size != room:
        raise ArgumentTypeError(f"the source has {size} bytes and the destination {room}")
    if to.is_readonly:
        raise ArgumentTypeError(f"the destination ({type(destination).__name__}) is read-only")
    return to, origin


def region_of(side: object, role: str, stream: Handle | None) -> Description:
    """One end of a copy on `stream`, or with None of a graph's node."""
    description = describe(side, stream)
    if description is None:
        raise TypeError(f"the {role} must be a Buffer, an array or a host buffer, not {type(side).__name__}")
    if not description.is_contiguous:
        raise ValueError(f"the {role} is not C-contiguous: use numpy.ascontiguousarray() or .contiguous()")
    return description

"""Puts the addresses of a list of arrays on the device, for a parameter such as `float**`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._context.current import context_on, within
from .._memory.allocator import allocator_of
from .._native import cu
from .._native.driver import relaxed
from .._native.resource import Handle
from .._stream.creation import create_stream
from .._stream.stream import stream_of

if TYPE_CHECKING:
    from .._memory.buffer import Buffer
    from .._stream.stream import Stream


def upload(addresses: bytes, stream: int, context: Handle | None) -> Buffer:
    """Returns a table that is filled in the order of `stream`, or at once for a graph, whose stream is -1."""
    context = context or context_on(-1)
    with within(context):
        if stream > 0 and not cu.cuStreamIsCapturing(stream):
            return _filled(addresses, stream_of(Handle(stream, context=context)), context.device)
        aside = relaxed(create_stream, context, None)
        table = relaxed(_filled, addresses, aside, context.device)
        relaxed(cu.cuStreamSynchronize, aside.handle)
        return table


def _filled(addresses: bytes, stream: Stream, device: int) -> Buffer:
    table: Buffer = allocator_of(device).allocate(len(addresses), stream)
    # The driver has read pageable memory by the time that it returns.
    cu.cuMemcpyHtoDAsync(table.handle, addresses, len(addresses), stream.handle)
    return table

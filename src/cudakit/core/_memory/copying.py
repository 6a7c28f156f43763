"""Copies between a Buffer and an array or host buffer."""

from __future__ import annotations

from .._device.current import context_for_stream, context_on
from .._device.ordering import hold_until_done, wait_for_producer
from .._driver import call
from .._native.resource import Handle
from . import dtypes
from .buffer import Buffer
from .description import HOST, Description, describe


def copy_with_array(destination: object, source: object, stream: Handle) -> None:
    to, origin = region_of(destination, "destination"), region_of(source, "source")
    size, room = origin.size * origin.itemsize, to.size * to.itemsize
    if size != room:
        raise ValueError(f"the source has {size} bytes and the destination {room}")
    if to.is_readonly:
        raise ValueError(f"the destination, a {type(destination).__name__}, is read-only")
    context = context_for_stream(stream)
    for side in (to, origin):
        if side.stream:
            wait_for_producer(stream.value, context, side.stream, context_on(side.device))
    call("cuMemcpyAsync", to.address, origin.address, size, stream.value)
    arrays = [side.owner for side in (to, origin) if not isinstance(side.owner, Handle)]
    hold_until_done(stream.value, context, arrays)


def region_of(side: object, role: str) -> Description:
    if isinstance(side, Buffer):
        memory = side._use()
        return Description(memory.value, (side.size,), None, dtypes.KEYS["int8"], 1, HOST, False, 0, memory)
    description = describe(side)
    if description is None:
        raise TypeError(f"the {role} must be a Buffer, an array or a host buffer, not {type(side).__name__}")
    if not description.is_contiguous:
        raise ValueError(f"the {role} is not C-contiguous: use numpy.ascontiguousarray() or .contiguous()")
    return description

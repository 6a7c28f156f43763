"""Creates streams, and wraps those of other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._context.current import within
from .._native import cu
from .._native.arguments import as_integer, wrong_type
from .._native.errors import ArgumentRangeError
from .._native.options import as_options
from .._native.resource import Handle
from .options import StreamOptions
from .stream import Stream, before_destroying, stream_handle, stream_of

if TYPE_CHECKING:
    from .protocol import IsStreamType


def create_stream(context: Handle, options: object) -> Stream:
    chosen = as_options(StreamOptions, options)
    priority = checked_priority(chosen.priority, context)
    if not (chosen.nonblocking is None or hasattr(chosen.nonblocking, "__float__")):
        raise wrong_type("nonblocking", "a bool", chosen.nonblocking)
    with within(context):
        stream = cu.cuStreamCreateWithPriority(int(bool(chosen.nonblocking)), priority)
        return stream_of(Handle(stream, _destroy, context=context), bool(chosen.nonblocking))


def _destroy(stream: int) -> None:
    for forget in before_destroying:
        forget(stream)
    cu.cuStreamDestroy(stream)


def wrap_stream(stream: IsStreamType, options: object) -> Stream:
    if options is not None:
        raise ValueError("give either a stream to wrap or options for a new one, not both")
    if isinstance(stream, StreamOptions | dict):
        raise TypeError("the first argument is a stream to wrap: pass options as options=")
    return stream_of(stream_handle(stream))


def checked_priority(priority: int | None, context: Handle | None) -> int:
    """The priority of a stream or a launch. The driver would silently clamp one that is out of range."""
    if priority is None:
        return 0
    lowest, highest = 0, -(2**31)  # Only a context can tell the highest.
    if context is not None:
        with within(context):
            lowest, highest = cu.cuCtxGetStreamPriorityRange()
    if not highest <= (number := as_integer(priority, "priority")) <= lowest:
        raise ArgumentRangeError(f"priority={priority} is out of range [{highest}, {lowest}]")
    return number

"""`await stream` and `await event`: the driver wakes the event loop, so nothing polls and no thread waits."""

from __future__ import annotations

import asyncio
import os

from .._context.current import context_for_stream, within
from .._native import cu
from .._native.resource import Handle
from .callbacks import SIGNAL_AND_CLOSE
from .event import Event
from .open_captures import is_stream_capturing
from .stream import Stream


async def finish_stream(stream: Stream) -> None:
    handle = stream._use()
    if is_stream_capturing(handle.value):
        raise RuntimeError("a stream that is capturing a graph cannot be awaited")
    with within(context_for_stream(handle)):
        end = stream.record()
    await _reached(end, handle)


async def finish_event(event: Event) -> None:
    if event.is_done:
        return event.sync()
    # A callback can be put only on a stream, and on a new one it holds up nothing else.
    with event.context.create_stream() as side:
        side.wait(event)
        await _reached(side.record(), side._use())


async def _reached(end: Event, stream: Handle) -> None:
    """Sleeps until `stream` has finished its work, which `end` marks. Raises CUDAError if a kernel has failed."""
    loop, is_signalled = asyncio.get_running_loop(), asyncio.Event()
    ours = os.eventfd(0)
    try:
        # The callback has a descriptor of its own, because this task may be cancelled before it runs.
        theirs = os.dup(ours)
        try:
            # Unlike a host function, this kind of callback also runs after a kernel's fault.
            cu.cuStreamAddCallback(stream.value, SIGNAL_AND_CLOSE, theirs, 0)
        except Exception:
            os.close(theirs)
            raise
        loop.add_reader(ours, is_signalled.set)
        await is_signalled.wait()
    finally:
        loop.remove_reader(ours)
        os.close(ours)
    end.sync()

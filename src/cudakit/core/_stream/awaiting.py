"""`await stream` and `await event`. One thread watches all awaited events, and wakes the loop of each that happens.

A stream callback would need a stream for each awaited event, and would hold up that stream's later work.
"""

from __future__ import annotations

import asyncio
import threading
import time
from contextlib import suppress

from .._context.current import context_for_stream, within
from .._native.resource import Handle
from .event import Event
from .marks import count_finished
from .open_captures import is_stream_capturing
from .stream import Stream

# In seconds. Between these, the watcher sleeps for a sixteenth of the time since the last wait began.
_SHORTEST_SLEEP, _LONGEST_SLEEP = 50e-6, 2e-3

_news = threading.Condition()
_awaited: dict[asyncio.Future[None], Handle] = {}
_last_news = 0.0
_is_watching = False


async def finish_stream(stream: Stream) -> None:
    handle = stream._use()
    with within(context_for_stream(handle)):
        if is_stream_capturing(handle.value):
            raise RuntimeError("a stream that is capturing a graph cannot be awaited")
    await finish_event(stream.record())


async def finish_event(event: Event) -> None:
    event = event._share()  # It may be closed meanwhile.
    while not event.is_done:
        await _watched(event._use())
    event.sync()


async def _watched(event: Handle) -> None:
    global _is_watching, _last_news
    happened = asyncio.get_running_loop().create_future()
    try:
        with _news:
            _awaited[happened], _last_news = event, time.monotonic()
            if not _is_watching:
                threading.Thread(target=_watch, name="cudakit await", daemon=True).start()
                _is_watching = True
            _news.notify()
        await happened
    finally:
        _awaited.pop(happened, None)


def _watch() -> None:
    global _is_watching
    while True:
        _wake_finished(_awaited.copy())
        with _news:
            if not _awaited:
                _is_watching = False
                return
            _news.wait(min(max((time.monotonic() - _last_news) / 16, _SHORTEST_SLEEP), _LONGEST_SLEEP))


def _wake_finished(awaited: dict[asyncio.Future[None], Handle]) -> None:
    counts = count_finished([[event] for event in awaited.values()])
    for future, is_done in zip(awaited, counts, strict=True):
        if is_done and _awaited.pop(future, None) is not None:
            with suppress(RuntimeError):  # The loop has been closed.
                future.get_loop().call_soon_threadsafe(_wake, future)


def _wake(future: asyncio.Future[None]) -> None:
    if not future.cancelled():
        future.set_result(None)

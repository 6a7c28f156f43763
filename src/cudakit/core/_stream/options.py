"""The options of streams and events, and the driver's flags for them."""

from __future__ import annotations

from dataclasses import dataclass

from cudakit.bindings import driver

from .._native.errors import ArgumentTypeError
from .._native.options import as_options


@dataclass
class StreamOptions:
    """How to create a stream.

    Attributes:
        nonblocking: Whether the stream is free of implicit synchronization with the legacy default stream.
        priority: A lower number runs first. The default is the lowest priority, 0.
    """

    nonblocking: bool = True
    priority: int | None = None


@dataclass
class EventOptions:
    """How to create an event.

    Attributes:
        timing_enabled: Whether it records a timestamp, so that events can be subtracted.
        blocking_sync: Whether `Event.sync` sleeps instead of spinning.
        ipc_enabled: Whether other processes can use it. Such an event has no timing.
    """

    timing_enabled: bool | None = False
    blocking_sync: bool | None = False
    ipc_enabled: bool | None = False


def event_flags(options: object) -> int:
    chosen, flag = as_options(EventOptions, options), driver.CUevent_flags
    if chosen.ipc_enabled and chosen.timing_enabled:
        raise ArgumentTypeError("an event cannot have both ipc_enabled and timing_enabled")
    return (
        (0 if chosen.timing_enabled else int(flag.CU_EVENT_DISABLE_TIMING))
        | (int(flag.CU_EVENT_BLOCKING_SYNC) if chosen.blocking_sync else 0)
        | (int(flag.CU_EVENT_INTERPROCESS) if chosen.ipc_enabled else 0)
    )

"""Keeps NVRTC's sticky options from reaching compiles that did not ask for them.

NVRTC, from 12.4 to 13.5 at least, stores `--restrict` and `--optimization-info` in global variables of its
optimizer, and never clears them. They then apply to every compile that is running or that runs later in the
process, whichever library starts it. For `--restrict`, that gives wrong results where arguments overlap.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..._native.platform import after_fork_in_child
from ..flags import Settings

NAMES = ("restrict", "optimization_info")
# These undocumented flags set the variables back. They change neither the code nor the time to compile.
CLEAR_RESTRICT = ("-Xnvvm=-Xopt", "-Xnvvm=-nvptx-kernel-params-restrict=0")
CLEAR_REMARKS = ("-Xnvvm=-Xopt", "-Xnvvm=-pass-remarks=^$")


def given_in(settings: Settings) -> frozenset[str]:
    return frozenset(settings.keys() & NAMES)


def refuses_clearing(log: bytes) -> bool:
    """Whether a log says that this NVRTC does not know the flags above, as a future one may not."""
    return bool(re.search(rb"(?m)^(nvrtc|libnvvm|opt) ?:.*-(Xnvvm|Xopt|nvptx-kernel-params-restrict)", log))


class _Turns:
    """Lets compiles run at the same time only if they have the same sticky options."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._queue = threading.Lock()  # A waiting compile holds it, so that later ones cannot overtake it.
        self._changed = threading.Condition()
        self._running: dict[object, frozenset[str]] = {}

    @contextmanager
    def take(self, options: frozenset[str]) -> Iterator[None]:
        ticket = object()
        try:
            with self._queue, self._changed:
                self._changed.wait_for(lambda: all(other == options for other in self._running.values()))
                self._running[ticket] = options
            yield
        finally:
            with self._changed:
                self._running.pop(ticket, None)
                self._changed.notify_all()


turns = _Turns()
after_fork_in_child(turns.reset)

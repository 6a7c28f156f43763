"""Undoes what NVIDIA's compilers do to the process's locale.

With a driver installed, NVRTC 12.4 leaves the locale as "C". Python then takes files and pipes to be ASCII.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Keeper:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._saved = "C"

    @contextmanager
    def keeping(self) -> Iterator[None]:
        import locale

        with self._lock:
            if not self._running:  # Otherwise another thread's compile may have changed it already.
                self._saved = locale.setlocale(locale.LC_ALL)
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                if locale.setlocale(locale.LC_ALL) == "C" != self._saved:
                    locale.setlocale(locale.LC_ALL, self._saved)


_keeper = _Keeper()
keeping_locale = _keeper.keeping
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keeper.reset)

"""The progress bar of a long search."""

from __future__ import annotations

import sys
import threading
from typing import Self

_DELAY = 2  # seconds


class ProgressBar:
    """Appears on a terminal once the work has taken two seconds, and leaves nothing behind."""

    def __init__(self, title: str) -> None:
        self._title, self._state = title, ("starting", 0, 1)
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr and sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join()

    def update(self, stage: str, done: int, total: int) -> None:
        self._state = stage, done, total

    def _show(self) -> None:
        if self._is_over.wait(_DELAY):
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        with Progress(
            *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
        ) as bar:
            task = bar.add_task("")
            while not self._is_over.is_set():
                stage, done, total = self._state
                bar.update(
                    task,
                    description=f"Tuning {self._title}: {stage}",
                    completed=done,
                    total=total,
                    refresh=True,
                )
                self._is_over.wait(0.1)

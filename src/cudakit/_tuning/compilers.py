"""Compiles what the candidates need, side by side. NVRTC's front end has one lock, so that takes processes.

The tuner cannot know what a function will compile without calling it. Skipping its launches would hand garbage to the
code after them, so the call is instead stopped at the first compile, and made again once that is done.
"""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from cudakit.core._compiler.backends import nvrtc
from cudakit.core._compiler.backends.choice import backend_for
from cudakit.core._compiler.backends.interface import Output
from cudakit.core._compiler.caching import lookup
from cudakit.core._compiler.job import Job
from cudakit.core._native.errors import NVRTCError
from cudakit.core._native.platform import WITHOUT_CTRL_C, usable_cores

# None leaves the job to be compiled where it is needed.
Outcome = Output | NVRTCError | None

_MOST_PROCESSES = 16


class Postponed(BaseException):
    """Stops a call that needs this job's result. It passes through `except Exception`."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _compiler_of(job: Job) -> object:
    backend = backend_for(job)
    return backend.identity(job), backend.automatic_folders(job)


def _compile(job: Job) -> Outcome:
    try:
        return lookup.compile_or_fetch(job, None)._replace(includes=None)
    except NVRTCError as error:
        return error
    except Exception:
        return None


class Compilers:
    """Compiles on this thread, and in other processes once they have started, so it never waits for their start."""

    def __init__(self) -> None:
        self._outcomes: dict[str, Outcome] = {}
        self._pending: set[str] = set()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[tuple[Job, Outcome]] = queue.SimpleQueue()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._feeders: list[threading.Thread] = []
        self._is_closed = False

    def has_failed(self, job: Job) -> bool:
        return isinstance(self._outcomes.get(repr(job)), NVRTCError)

    @contextmanager
    def standing_in(self, may_postpone: Callable[[], bool]) -> Iterator[None]:
        """In this block, a compile that is not done yet raises Postponed if it may."""

        def answer(job: Job) -> Output | None:
            if isinstance(outcome := self._outcomes.get(repr(job)), NVRTCError):
                raise pickle.loads(pickle.dumps(outcome))  # It is a copy, because handlers add notes to it.
            if outcome or not may_postpone() or (outcome := lookup.fetch(job)):
                return outcome
            self._submit(job)  # The processes can start while the other candidates are being tried.
            raise Postponed(job)

        token = lookup.stand_in.set(answer)
        try:
            yield
        finally:
            lookup.stand_in.reset(token)

    def _submit(self, job: Job) -> None:
        if repr(job) not in self._pending:
            self._pending.add(repr(job))
            self._jobs.put(job)
        if len(self._feeders) < min(len(self._pending), usable_cores(), _MOST_PROCESSES) - 1:
            self._feeders.append(threading.Thread(target=self._feed, args=(job,), daemon=True))
            self._feeders[-1].start()

    def compile(self, jobs: Iterable[Job], report: Callable[[int, int], None]) -> None:
        """Finishes these jobs and the postponed ones. `report` gets how many are done, and how many there are."""
        for job in jobs:
            self._submit(job)
        total, token = len(self._pending), lookup.stand_in.set(None)
        try:
            for count in range(total):
                report(count, total)
                with suppress(queue.Empty):
                    if self._done.empty() and (own := self._jobs.get_nowait()):
                        self._done.put((own, _compile(own)))
                job, outcome = self._done.get()
                self._outcomes[repr(job)] = outcome
                self._pending.remove(repr(job))
        finally:
            lookup.stand_in.reset(token)

    def _feed(self, sample: Job) -> None:
        job = None
        with (
            suppress(OSError, EOFError, ValueError, pickle.UnpicklingError),
            subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as it; it.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                **WITHOUT_CTRL_C,  # Ctrl-C is for this process to handle.
            ) as process,
        ):
            self._processes.append(process)

            def ask(job: Job) -> object:
                assert process.stdin and process.stdout
                # Each would write its own precompiled header, to use it once or twice.
                pickle.dump(job._replace(reuses_headers=False), process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)

            # This process may have loaded another NVRTC than a new one finds.
            if not self._is_closed and ask(sample) == _compiler_of(sample):
                while job := self._jobs.get():
                    outcome = ask(job)
                    assert isinstance(outcome, Outcome)
                    self._done.put((job, outcome))
        if job:
            self._done.put((job, None))

    def close(self) -> None:
        self._is_closed = True
        for process in self._processes:
            process.kill()
        for _ in self._feeders:
            self._jobs.put(None)


def serve() -> None:
    """Answers the first job with this process's compiler, once that is loaded, and each later one with its outcome."""
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        job = pickle.load(sys.stdin.buffer)
        if isinstance(backend_for(job), nvrtc.Nvrtc):
            nvrtc.version()
        reply = _compiler_of(job)
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = _compile(pickle.load(sys.stdin.buffer))

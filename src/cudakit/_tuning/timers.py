"""Times single runs of a function: by the GPU's clock where that can be done, and otherwise by the host's."""

from __future__ import annotations

import ctypes
import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from cudakit import cpu
from cudakit._kernels.placement import current_streams
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._context.current import context_on, within
from cudakit.core._context.devices import properties_of
from cudakit.core._launch.watching import Launch
from cudakit.core._memory.allocator import allocator_of
from cudakit.core._memory.synchronous import LegacyPinnedMemoryResource
from cudakit.core._native import cu
from cudakit.core._native.driver import reasons_for_plain_launches, started
from cudakit.core._native.resource import Handle
from cudakit.core._stream.event import borrow_event
from cudakit.core._stream.open_captures import is_stream_capturing
from cudakit.core._stream.stream import default_stream, tied_to
from cudakit.core._stream.waiting import sync_context

# These are PTX, so that timing another library needs no compiler. `hold` ends when the host writes its ticket, or after
# some nanoseconds. `sweep` reads: a write would leave dirty lines, which the timed work would pay to write back.
_KERNELS = b"""
.version 7.0
.target sm_52
.address_size 64
.visible .entry hold(.param .u64 gate, .param .u64 ticket, .param .u64 patience) {
    .reg .u64 address, wanted, seen, end, now;
    .reg .pred waits;
    ld.param.u64 address, [gate];
    ld.param.u64 wanted, [ticket];
    ld.param.u64 end, [patience];
    mov.u64 now, %globaltimer;
    add.u64 end, end, now;
AGAIN:
    ld.volatile.global.u64 seen, [address];
    mov.u64 now, %globaltimer;
    setp.lt.u64 waits, seen, wanted;
    setp.lt.and.u64 waits, now, end, waits;
    @waits bra AGAIN;
    ret;
}
.visible .entry sweep(.param .u64 memory) {
    .reg .u64 address;
    .reg .u32 block, thread, a, b, c, d;
    ld.param.u64 address, [memory];
    mov.u32 block, %ctaid.x;
    mov.u32 thread, %tid.x;
    mad.lo.u32 thread, block, 256, thread;
    mad.wide.u32 address, thread, 16, address;
    ld.volatile.global.v4.u32 {a, b, c, d}, [address];
    ret;
}
.visible .entry nothing() { ret; }
"""
_SWEEP_BLOCK = 256
_SWEEP_BLOCK_BYTES = 16 * _SWEEP_BLOCK
_SLACK = 0.005  # The seconds by which the host may be delayed while it queues a run.
_IDLE_WAIT = 2e-4  # Waiting for a context that has no work takes fewer seconds than this.
_MOST_MISSES, _MOST_MISSES_AT_FIRST = 4, 3
_SHORTEST = 1e-7

_overheads: dict[tuple[int, bool], float] = {}


class Streams(dict[tuple[int, int], tuple[int, Handle]]):
    """The streams of some launches, with their contexts. They are told apart by ID, since handles are reused."""

    def note(self, launch: Launch) -> None:
        self.add(launch.stream, launch.context)

    def add(self, stream: int, context: Handle) -> None:
        with within(context):
            if not is_stream_capturing(stream):
                self.setdefault((context.value, cu.cuStreamGetId(stream)), (stream, context))


class Subject:
    """A function to time, and what two runs of it have shown.

    Args:
        function: It takes no arguments.
        runs: The streams that each run launched on.
        seconds: How long the host took for the second.
        result: What that returned.
        context: Where it runs, if it made no launch that we saw.

    Attributes:
        caveat: Why its times include the host's, or "".
    """

    def __init__(
        self,
        function: Callable[[], object],
        runs: tuple[Streams, Streams],
        seconds: float,
        result: object,
        context: Handle | None = None,
    ) -> None:
        contexts = {each.value: each for _, each in runs[1].values()}
        self.contexts = list(contexts.values()) or [context or context_on(-1)]
        self.streams = [stream for stream, _ in runs[1].values()] or current_streams(self.contexts[0].device)[
            :1
        ]
        self.function, self.patience = function, 2 * seconds + _SLACK
        self.samples: list[float] = []
        self.caveat = ""
        if cpu.is_selected():
            self.caveat = "this is the CPU device"
        elif _jax_arrays_in(result):
            self.caveat = "JAX has its own stream"
        elif len(contexts) > 1:
            self.caveat = "it uses several contexts"
        elif runs[0].keys() != runs[1].keys():
            self.caveat = "its streams change"

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def wait(self) -> None:
        for context in self.contexts:
            sync_context(context)


def _jax_arrays_in(result: object) -> list[Any]:
    jax = sys.modules.get("jax")
    return [each for each in jax.tree.leaves(result) if isinstance(each, jax.Array)] if jax else []


def wait_for_jax(result: object) -> None:
    """JAX queues its work later and on another thread, so waiting for the device is not enough."""
    for array in _jax_arrays_in(result):
        array.block_until_ready()


class Timer:
    """Takes samples. If `cold`, each starts with nothing of the function's in the L2 cache."""

    def __init__(self, cold: bool) -> None:
        self._cold = cold
        self._clocks: dict[int, _GpuClock] = {}

    def sample(self, subject: Subject, prepare: Callable[[], object] = lambda: None) -> None:
        """Adds one time to the subject's. `prepare` is called before each run, and must have finished on return."""
        context = subject.contexts[0]
        if not (cpu.is_selected() or context.value in self._clocks):
            self._clocks[context.value] = _GpuClock(context, self._cold)
        clock = self._clocks.get(context.value)
        if clock and not subject.caveat:
            for _ in range(_MOST_MISSES if subject.samples else _MOST_MISSES_AT_FIRST):
                prepare()
                seconds, problem = clock.time(subject.function, subject.streams, subject.patience)
                if not problem:
                    return subject.samples.append(max(seconds - clock.overhead, _SHORTEST))
            subject.caveat, subject.samples = problem, []
        prepare()
        if clock:
            clock.empty_cache(current_streams(context.device)[-1])
        subject.wait()
        start = time.perf_counter()
        wait_for_jax(subject.function())
        subject.wait()
        subject.samples.append(time.perf_counter() - start)


@functools.cache
def _code() -> ObjectCode:
    return ObjectCode.from_ptx(_KERNELS, name="cudakit's timer")


def _launch(name: str, stream: int, *values: int, grid: int = 1, block: int = 1) -> None:
    """Goes straight to the driver, so that no watcher and no choice of a launch's route sees it."""
    parameters = (values, (ctypes.c_uint64,) * len(values)) if values else 0
    cu.cuLaunchKernel(
        _code().get_kernel(name)._handle.value, grid, 1, 1, block, 1, 1, 0, stream, parameters, 0
    )


class _GpuClock:
    """Holds a stream while the host queues work between two events, so that the GPU never waits for the host.

    Attributes:
        overhead: The seconds that are taken off each time: the events' own, and half of a kernel's start.
    """

    def __init__(self, context: Handle, cold: bool) -> None:
        self._context = context
        size = 2 * properties_of(context.device).l2_cache_size if cold else 0
        with within(context):
            self._start, self._end, self._join = (
                Handle(cu.cuEventCreate(0), "cuEventDestroy", context=context) for _ in range(3)
            )
            self._page = LegacyPinnedMemoryResource().allocate(8)
            # It is not an Array, because importing NumPy takes longer than all the rest of a process's first timing.
            home = tied_to(default_stream()._use(), context)
            self._filler = allocator_of(context.device).allocate(size, home)
            self._filler.fill(0, stream=home)
            # Loading a kernel can wait for the device, which must not be held then.
            _launch("nothing", stream := current_streams(context.device)[-1])
        self._gate = ctypes.c_uint64.from_address(self._page.handle)
        self._gate.value = 0
        sync_context(context)
        if (key := (context.device, cold)) not in _overheads:
            one, five = (self._time_of_nothing(count, stream) for count in (1, 5))
            # An empty kernel adds 1.8 µs to a stream of an H100. A profiler counts all that as the kernel's, and the
            # kernel's own clock none of it. Counting half is within a microsecond of both.
            _overheads[key] = max(one - (five - one) / 8, 0) if one and five else 0
        self.overhead = _overheads[key]

    def _time_of_nothing(self, count: int, stream: int) -> float:
        def launch() -> None:
            with within(self._context):
                for _ in range(count):
                    _launch("nothing", stream)

        runs = [self.time(launch, [stream], _SLACK) for _ in range(11)]
        return statistics.median([seconds for seconds, problem in runs if not problem] or [0])

    def empty_cache(self, stream: int) -> None:
        if blocks := self._filler.size // _SWEEP_BLOCK_BYTES:
            with within(self._context):
                _launch("sweep", stream, self._filler.handle, grid=blocks, block=_SWEEP_BLOCK)

    def time(self, function: Callable[[], object], streams: list[int], patience: float) -> tuple[float, str]:
        """Returns the seconds between the events, and why those are not the function's time, or "" if they are."""
        main, *others = streams
        ticket, reason = self._gate.value + 1, f"timer {id(self)}"
        self.empty_cache(main)
        try:
            # A kept graph starts a little differently, and the events' overhead was measured with plain launches.
            reasons_for_plain_launches.add(reason)
            with within(self._context):
                _launch("hold", main, self._page.handle, ticket, int(patience * 1e9))
                cu.cuEventRecord(self._start.value, main)
                for other in others:
                    cu.cuStreamWaitEvent(other, self._start.value, 0)
            function()
            with within(self._context):
                for other in others:
                    cu.cuEventRecord(self._join.value, other)
                    cu.cuStreamWaitEvent(main, self._join.value, 0)
                cu.cuEventRecord(self._end.value, main)
            is_held = bool(started().cuEventQuery(self._start.value)[0])
        finally:
            self._gate.value = ticket
            reasons_for_plain_launches.discard(reason)
        borrow_event(self._end.value, self._context).sync()  # Unlike the context's wait, Ctrl-C can end it.
        end = time.perf_counter()
        sync_context(self._context)
        has_other_work = time.perf_counter() - end > _IDLE_WAIT
        seconds = cu.cuEventElapsedTime(self._start.value, self._end.value) / 1000
        if not is_held:  # The blocking kernel timed out before the function returned.
            return seconds, "it waits for the GPU"
        return seconds, "it has work on another stream, which stream= can name" if has_other_work else ""

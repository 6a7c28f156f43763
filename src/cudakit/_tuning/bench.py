"""`cudakit.bench`: how long the GPU takes for the work that a function queues."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING

from cudakit import cpu
from cudakit._kernels.placement import is_capture_open
from cudakit._tuning import units
from cudakit._tuning.timers import Streams, Subject, Timer, wait_for_jax
from cudakit.core._context.current import context_for_stream, context_on
from cudakit.core._context.devices import device_at, properties_of
from cudakit.core._launch.watching import watching
from cudakit.core._stream.stream import stream_handle

if TYPE_CHECKING:
    from cudakit.core._stream.protocol import IsStreamType

_WARM_UP = 0.01  # seconds
_BUDGET = 0.1
_FEWEST_RUNS = 3
_ENOUGH_RUNS = 25
_QUIET = 0.001  # The median's relative error
_THROTTLING = {
    "sw_power_cap": "power",
    "hw_power_brake_slowdown": "power",
    "sw_thermal_slowdown": "heat",
    "hw_thermal_slowdown": "heat",
    "hw_slowdown": "a hardware slowdown",
}


@dataclass(frozen=True, repr=False)
class Timing:
    """What `cudakit.bench` measured. It prints as one line.

    Attributes:
        samples: The seconds that each run took.
        bytes: What one run reads and writes, as given.
        flops: Its floating-point operations, as given.
        throttled_by: What held the GPU's clocks down at the end, such as "power" or "heat".
    """

    samples: tuple[float, ...]
    bytes: float | None = None
    flops: float | None = None
    throttled_by: tuple[str, ...] = ()
    _peak_bandwidth: float = field(default=0, compare=False)
    _caveat: str = ""

    @property
    def median(self) -> float:
        """In seconds."""
        return statistics.median(self.samples)

    @property
    def minimum(self) -> float:
        """In seconds."""
        return min(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range, in seconds."""
        return _spread(self.samples)

    @property
    def is_host_time(self) -> bool:
        """Whether the host's clock was used, so that the times include the Python code's. The line says why."""
        return bool(self._caveat)

    def __repr__(self) -> str:
        median, minimum, spread = map(units.duration, (self.median, self.minimum, self.spread))
        parts = [f"{median} (minimum {minimum}, spread {spread}, {len(self.samples)} runs)"]
        if self.bytes is not None:
            speed, peak = self.bytes / self.median, self._peak_bandwidth
            parts.append(units.rate(speed, "B") + (f" ({speed / peak:.0%} of peak)" if peak else ""))
        if self.flops is not None:
            parts.append(units.rate(self.flops / self.median, "FLOP"))
        if self.throttled_by:
            parts.append(f"throttled by {' and '.join(self.throttled_by)}")
        if self._caveat:
            parts.append(f"timed on the host because {self._caveat}")
        return ", ".join(parts)


def _spread(samples: Sequence[float]) -> float:
    low, _, high = statistics.quantiles(samples, n=4, method="inclusive")
    return max(high - low, 0)


def bench(
    function: Callable[[], object],
    *,
    cold: bool = True,
    bytes: float | None = None,
    flops: float | None = None,
    stream: IsStreamType | None = None,
) -> Timing:
    """Times the GPU work that `function()` queues, without the host's time. It calls the function many times.

    The work may be any library's. The host's clock is used, and the result says so, if the function waits for the
    GPU, returns a JAX array or leaves work on a stream that is not timed, and on the CPU device.

    Args:
        function: It takes no arguments: `lambda: kernel[grid, block](x)`.
        cold: Whether to empty the L2 cache before each run.
        bytes: What one run reads and writes, to show the bandwidth.
        flops: Its floating-point operations, to show their rate.
        stream: Where its work goes. By default, the streams of its cudakit launches, or if it makes none, the
            current stream of torch or CuPy, or else the default stream.

    Raises:
        RuntimeError: A graph is being captured.
    """
    if not callable(function):
        raise TypeError(f"bench takes a function to call, not {type(function).__name__}: bench(lambda: ...)")
    for name, amount in (("bytes", bytes), ("flops", flops)):
        if not (amount is None or isinstance(amount, Real)):
            raise TypeError(f"{name} must be a number, not {type(amount).__name__}")
        if amount is not None and not 0 <= amount < math.inf:
            raise ValueError(f"{name} must be finite and not negative, and it is {amount}")
    subject, timer = _subject_of(function, stream), Timer(cold)
    timer.sample(subject)
    start = time.perf_counter()
    while time.perf_counter() - start + subject.samples[0] < _WARM_UP:
        timer.sample(subject)
    del subject.samples[:-1]
    while len(samples := subject.samples) < _FEWEST_RUNS or not (
        time.perf_counter() - start > _BUDGET or _is_quiet(samples)
    ):
        timer.sample(subject)
    if cpu.is_selected():
        return Timing(tuple(samples), bytes, flops, _caveat=subject.caveat)
    facts = properties_of(device := subject.contexts[0].device)
    peak = 2 * facts.memory_clock_rate * 1000 * facts.global_memory_bus_width / 8
    return Timing(tuple(samples), bytes, flops, _throttling(device), peak, subject.caveat)


def _subject_of(function: Callable[[], object], stream: IsStreamType | None) -> Subject:
    """Calls a function once, so that it can compile and tune, and then twice more to see what it usually does."""
    given = None if stream is None else stream_handle(stream)
    context = context_on(-1) if given is None else context_for_stream(given)
    if is_capture_open(context):
        raise RuntimeError("bench cannot time work while a graph is being captured. Time the graph's launch.")
    wait_for_jax(function())
    runs = Streams(), Streams()
    for streams in runs:
        if given is not None:
            streams.add(given.value, context)
        with watching(streams.note):
            start = time.perf_counter()
            result = function()
            seconds = time.perf_counter() - start
        wait_for_jax(result)
    subject = Subject(function, runs, seconds, result)
    subject.wait()
    return subject


def _is_quiet(samples: list[float]) -> bool:
    count = len(samples)
    return not count % _ENOUGH_RUNS and _spread(samples) / math.sqrt(count) < _QUIET * statistics.median(
        samples
    )


def _throttling(device: int) -> tuple[str, ...]:
    from cudakit.core.system import NvmlError
    from cudakit.pathfinder import DynamicLibNotFoundError

    try:
        reasons = device_at(device).to_system_device().current_clock_event_reasons
    except (DynamicLibNotFoundError, NvmlError):  # Some containers have no NVML.
        return ()
    return tuple(dict.fromkeys(word for reason, word in _THROTTLING.items() if reason in reasons))

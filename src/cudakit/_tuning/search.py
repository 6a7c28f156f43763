"""One search: compiles the candidates, checks each against the baseline, and times those that are right."""

from __future__ import annotations

import functools
import math
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy
from numpy.typing import NDArray

from cudakit._tuning import code, keys
from cudakit._tuning.backup import Backup, Region, regions_in
from cudakit._tuning.comparison import Tolerance, Values, are_identical, difference
from cudakit._tuning.compilers import Compilers, Postponed
from cudakit._tuning.leftovers import Leftovers, is_filler
from cudakit._tuning.progress import ProgressBar
from cudakit._tuning.results import Results, Row, spelled
from cudakit._tuning.timers import Streams, Subject, Timer
from cudakit.core._compiler.job import Job
from cudakit.core._launch.watching import Launch, watching
from cudakit.core._native.driver import KERNEL_FAULTS
from cudakit.core._native.errors import BoundsError, CUDAError, NVRTCError
from cudakit.core._native.resource import Handle

# For each round of timing: how many times slower than the fastest a candidate may be to enter it, how many runs the
# candidate gets, and the seconds that those may take.
_ROUNDS = ((math.inf, 2, 0.02), (3, 3, 0.02), (1.25, 10, 0.03), (1.06, 25, 0.05), (1.03, 25, 0.05))
_MOST_POSTPONEMENTS = 16

# What the caller can see after a run. An array that it had before is known by its region, and a result by its label.
Outputs = dict[Region | str, Values]


@dataclass(eq=False)
class _Candidate:
    """One combination of choices.

    Attributes:
        launches: How many its latest run has made.
        stops: For each time that a compile has stopped it, the launches that it had made, and the compile's job.
    """

    choices: dict[str, Any]
    reason: str | None = None
    error: Exception | None = None
    subject: Subject | None = None
    streams: Streams = field(default_factory=Streams)
    launches: int = 0
    stops: list[tuple[int, Job]] = field(default_factory=list)


class Search:
    """Finds the fastest right candidate. It leaves the arrays as they were, however it ends.

    Args:
        title: The function's name.
        call: Runs the function with some choices.
        regions: The arrays to restore, beside those that launches turn out to write.
        tolerance: For comparing outputs.
        context: Where the function is expected to run.

    Attributes:
        kernels: The digests of all that was launched.
        warnings: For the caller to issue.
    """

    def __init__(
        self,
        title: str,
        call: Callable[..., object],
        regions: list[Region],
        tolerance: Tolerance,
        context: Handle,
    ) -> None:
        self._title, self._call, self._regions, self._tolerance = title, call, regions, tolerance
        self._context, self._backup, self._bar = context, Backup(context), ProgressBar(title)
        self._compilers, self._leftovers = Compilers(), Leftovers()
        self._baseline: _Candidate | None = None
        self._expected: Outputs = {}
        self._disguised: list[Region] = []  # Their elements are changed before each run that is checked.
        self._unsteady: set[Region | str] = set()
        # For each result, the elements that the baseline leaves unwritten
        self._unset: dict[str, NDArray[numpy.bool_]] = {}
        self.kernels: set[str] = set()
        self.warnings: list[str] = []

    def run(self, combinations: Sequence[dict[str, Any]]) -> Results:
        candidates = [_Candidate(choices) for choices in combinations]
        with watching(None), self._bar, self._backup.trial():
            for region in self._regions:
                self._backup.add(region)
            with closing(self._compilers):
                self._check_all(candidates)
            self._expected.clear()
            self._leftovers.overwrite()
            self._time_all(candidates)
        rows = Results(
            Row(each.choices, None, each.reason, 0)
            if each.reason or not each.subject
            else Row(each.choices, each.subject.median, None, len(each.subject.samples))
            for each in candidates
        )
        if all(row.reason for row in rows):
            first = next(each.error for each in candidates if each.error)
            if len({row.reason for row in rows}) == 1:  # It is not the choices' fault.
                first.add_note(f"Every candidate of {self._title} failed in this way.")
                raise first
            raise RuntimeError(f"no candidate of {self._title} ran:\n{rows}") from first
        return rows

    @contextmanager
    def _attempt(self, candidate: _Candidate) -> Iterator[None]:
        """A trial, in which an error drops the candidate and a fault ends the search."""
        try:
            with self._backup.trial():
                try:
                    yield
                except Postponed as stop:
                    candidate.stops.append((candidate.launches, stop.job))
                except Exception as error:
                    if _is_fault(error):
                        raise
                    self._backup.wait()  # Another library reports a fault as an error of its own.
                    candidate.reason, candidate.error = _reason(error), error
                    traceback.clear_frames(error.__traceback__)  # They hold its temporary arrays.
        except CUDAError as error:
            error.args = (f"{self._title} with {spelled(candidate.choices)}: {error}", *error.args[1:])
            raise

    def _run(self, candidate: _Candidate) -> object:
        def watch(launch: Launch) -> None:
            self._backup.guard(launch)
            self.kernels.update(code.digests_of(launch))
            candidate.streams.note(launch)
            candidate.launches += 1

        candidate.streams, candidate.launches = Streams(), 0
        with watching(watch):
            return self._call(**candidate.choices)

    def _check_all(self, candidates: list[_Candidate]) -> None:
        waiting = candidates
        while waiting:
            again: list[_Candidate] = []
            jobs = []
            for count, each in enumerate(waiting):
                self._bar.update(
                    "checking", len(candidates) - len(waiting) + count - len(again), len(candidates)
                )
                stops, may_be_baseline = len(each.stops), not again
                with self._compilers.standing_in(functools.partial(self._is_worth_postponing, each)):
                    if self._baseline:
                        self._check(each)
                    elif may_be_baseline:
                        self._make_baseline(each)
                    else:  # An earlier candidate waits to be the baseline. This run only finds what to compile.
                        with self._attempt(each):
                            self._run(each)
                    has_passed = self._baseline and not each.reason and len(each.stops) == stops
                    if self._leftovers.overwrite() and has_passed:
                        self._check(each)
                        self._leftovers.overwrite()
                jobs += [job for _, job in each.stops[stops:]]
                if len(each.stops) > stops or not (each.reason or self._baseline):
                    again.append(each)
            self._compilers.compile(jobs, functools.partial(self._bar.update, "compiling"))
            waiting = again

    def _is_worth_postponing(self, candidate: _Candidate) -> bool:
        """False if its last compile did not help, as when a module is recompiled for each new instance."""
        if not candidate.stops:
            return True
        launches, job = candidate.stops[-1]
        has_advanced = candidate.launches > launches or self._compilers.has_failed(job)
        return has_advanced and len(candidate.stops) < _MOST_POSTPONEMENTS

    def _make_baseline(self, candidate: _Candidate) -> None:
        backup, given = self._backup, list(self._backup.regions)
        lasting: list[Region] = []
        with self._attempt(candidate):
            first, unchanged = self._outputs_of(candidate)
            # An output may hold the answer already, from an earlier call. A candidate that skipped some would pass.
            disguised = [
                each for each in unchanged if each in given and (each.is_output or each.is_only_output)
            ]
            if unchanged and len(unchanged) == sum(isinstance(name, Region) for name in first):
                disguised = disguised or [each for each in unchanged if each in given] or given
            if disguised:
                self._disguised = disguised
                backup.restore()
                first, _ = self._outputs_of(candidate)
            # All that it wrote is still allocated. So what it writes again is a lasting array, and not a temporary.
            held = list(backup.regions)
            backup.restore()
            backup.touched.clear()
            returned = self._run_to_check(candidate)
            lasting = [region for region in held if region not in given and region in backup.touched]
            self._expected = {
                name: values
                for name, values in first.items()
                if isinstance(name, str) or name in given + lasting
            }
            self._compare_with_itself(candidate, returned)
            self._baseline = candidate
        if self._baseline:
            backup.regions += lasting

    def _compare_with_itself(self, baseline: _Candidate, returned: Outputs) -> None:
        for name, values in returned.items():
            if isinstance(name, str) and (is_unset := is_filler(values.elements)).any():
                if name not in self._unset:
                    self.warnings.append(
                        f"{self._title} with {spelled(baseline.choices)} leaves {is_unset.sum():,} of the "
                        f"{is_unset.size:,} elements of {name} unwritten, so the candidates are not compared on "
                        "those. If they are needed, that candidate is wrong: list one that you trust first."
                    )
                self._unset[name] = is_unset
        for name, problem in list(self._differences(baseline, returned)):
            self._unsteady.add(name)
            self.warnings.append(
                f"{self._title} gives different results from run to run with {spelled(baseline.choices)}, so the "
                f"candidates are not compared on this: {problem}. If that is rounding, raise rtol or atol. "
                "Otherwise that candidate may have a race, or leave some of its output unwritten."
            )

    def _run_to_check(self, candidate: _Candidate) -> Outputs:
        """Runs it to its end, and returns the values of its result."""
        for number, region in enumerate(self._disguised):
            region.disguise(1 / (2 + number))
        self._backup.wait()
        count = len(self._backup.regions)
        result = self._run(candidate)
        self._backup.wait()
        for region in self._backup.regions[count:]:
            self._leftovers.note(region)
        return self._returned(result)

    def _outputs_of(self, candidate: _Candidate) -> tuple[Outputs, list[Region]]:
        """Runs it. Returns all that it may have written, and the regions among those that are as they were."""
        outputs, unchanged = self._run_to_check(candidate), []
        for region in self._backup.regions:
            is_changed = not are_identical(now := region.read(), region.read(saved=True))
            region.is_written |= is_changed
            if region.is_written and not region.is_ignored:
                outputs[region] = now
                unchanged += [region] * (not is_changed)
        return outputs, unchanged

    def _check(self, candidate: _Candidate) -> None:
        assert self._baseline
        with self._attempt(candidate):
            returned = self._run_to_check(candidate)
            if candidate is self._baseline:
                return self._compare_with_itself(candidate, returned)
            for _, problem in self._differences(candidate, returned):
                candidate.reason = problem
                self.warnings.append(
                    f"{self._title} with {spelled(candidate.choices)} is dropped, because its output differs from that "
                    f"with {spelled(self._baseline.choices)}: {problem}"
                )
                break

    def _returned(self, result: object) -> Outputs:
        found: Outputs = {}
        for label, part in keys.leaves(result, "the result"):
            if isinstance(part, int | numpy.integer | numpy.bool_) and abs(int(part)) < 2**63:
                found[label] = Values(numpy.array([part], "int64"), "int64", is_number=True)
            elif isinstance(part, float | complex | numpy.inexact):
                # It has the tolerance of float32, since it may have been summed in single precision.
                found[label] = Values(numpy.array([part]), "float32")
            for region in regions_in(part, label, only_writable=False):
                self._leftovers.note(region)
                if not any(each.is_ignored and each.covers(region) for each in self._regions):
                    found[label] = region.read()
        return found

    def _differences(self, candidate: _Candidate, returned: Outputs) -> Iterator[tuple[Region | str, str]]:
        expected = self._expected
        for region in self._regions:
            if region in self._backup.touched and not (region in expected or region.is_ignored):
                expected[region] = region.read(saved=True)  # The baseline left it alone.
        for name, values in expected.items():
            if name not in self._unsteady:
                found = returned.get(name) if isinstance(name, str) else name.read()
                if found and isinstance(name, str):
                    if (
                        self._baseline
                        and _is_a_choice(found, candidate)
                        and _is_a_choice(values, self._baseline)
                    ):
                        continue
                    if name in self._unset and found.elements.shape == values.elements.shape:
                        elements = numpy.where(self._unset[name], values.elements, found.elements)
                        found = found._replace(elements=elements)
                if problem := difference(found, values, self._tolerance) if found else "is missing":
                    yield name, f"{name if isinstance(name, str) else name.label} {problem}"

    def _time_all(self, candidates: list[_Candidate]) -> None:
        """Each round goes through all that are left, so that a drift of the clocks favours none."""
        timer = Timer(cold=True)
        for number, (factor, runs, budget) in enumerate(_ROUNDS):
            left = [each for each in candidates if not each.reason]
            if number:
                subjects = {each: each.subject for each in left if each.subject}
                # A disturbance only adds time, so a candidate is judged by its best run.
                most = factor * min((each.median for each in subjects.values()), default=0)
                left = [each for each, subject in subjects.items() if min(subject.samples) <= most]
                if number > 1 and len(left) == 1:
                    return
            for count, each in enumerate(left):
                self._bar.update("timing", count, len(left))
                with self._compilers.standing_in(lambda: False), self._attempt(each):
                    self._time(each, timer, runs, budget)

    def _time(self, candidate: _Candidate, timer: Timer, runs: int, budget: float) -> None:
        # This run saves what only this candidate writes. Watching the timed ones would make them wait.
        earlier, start = candidate.streams, time.perf_counter()
        result = self._run(candidate)
        seconds, call = time.perf_counter() - start, functools.partial(self._call, **candidate.choices)
        if not candidate.subject:
            candidate.subject = Subject(call, (earlier, candidate.streams), seconds, result, self._context)
        del result
        start = time.perf_counter()
        for _ in range(runs):
            timer.sample(candidate.subject, functools.partial(self._backup.restore, only_written=True))
            if time.perf_counter() - start > budget:
                break


def _is_a_choice(values: Values, candidate: _Candidate) -> bool:
    """Whether a result is an integer among the candidate's choices, which a function may well return."""
    numbers = [each for _, each in keys.leaves(candidate.choices) if isinstance(each, int | numpy.integer)]
    return values.is_number and values.elements.item() in numbers


def _is_fault(error: Exception) -> bool:
    if isinstance(error, NVRTCError):
        return False
    return isinstance(error, BoundsError) or (isinstance(error, CUDAError) and error.status in KERNEL_FAULTS)


def _reason(error: Exception) -> str:
    if isinstance(error, NVRTCError) and (
        found := re.search(r"shared data \((\w+) bytes, (\w+) max", error.log)
    ):
        used, most = (int(number, 0) for number in found.groups())
        return f"does not compile: {used:,} bytes of static shared memory are more than {most:,}"
    if isinstance(error, NVRTCError) and (found := re.search(r"\berror\b\s*: *(.*)", error.log)):
        return f"does not compile: {found[1]}"
    line = str(error).strip().partition("\n")[0]
    return line if isinstance(error, CUDAError) else f"{type(error).__name__}: {line}".removesuffix(": ")

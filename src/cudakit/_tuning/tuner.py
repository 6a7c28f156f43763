"""Decides a tuned function's choices for a call: from memory, from the store, or by a search."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import ModuleType
from typing import Any, NamedTuple

from cudakit._kernels.placement import is_capture_open
from cudakit._tuning import code, keys, store
from cudakit._tuning.backup import Backup, Region, regions_in
from cudakit._tuning.comparison import Tolerance
from cudakit._tuning.results import Results, Row, spelled
from cudakit._tuning.search import Search
from cudakit.core._compiler.caching import lookup
from cudakit.core._context.current import context_on, within
from cudakit.core._context.devices import name_of, ordinal_of
from cudakit.core._launch.watching import Launch, watching
from cudakit.core._stream.open_captures import is_stream_capturing
from cudakit.core._stream.stream import stream_handle

# These variables change the kernels' code, and so their times.
_CHECKING = ("CUDAKIT_CHECK", "CUDAKIT_LINEINFO")
_CALLER = 4  # The stack level of the code that called the tuned function, from `first_call`'s callees


class Decision(NamedTuple):
    """`choices` are to be passed to the function. `best` also has those that the caller gave."""

    choices: dict[str, Any]
    best: dict[str, Any]
    results: Results


class _Edited(BaseException):
    """Stops a call before it launches a kernel that the stored search did not see."""


class Tuner:
    """The state of one tuned function.

    Attributes:
        face: The function that users call, which gets `best` and `results`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        choices: dict[str, list[Any]],
        key: Any,
        tolerance: Tolerance,
        ignored: Sequence[object],
    ) -> None:
        self.function, self.title, self.signature = (
            function,
            code.name_of(function),
            keys.Signature(function, (*choices,), key),
        )
        self._choices, self._tolerance, self._ignored = choices, tolerance, ignored
        self._lock = threading.RLock()
        self._decisions: dict[store.Key, Decision] = {}
        self._warned: set[store.Key] = set()
        self.face: Any = None
        self.watch: Callable[[code.Reach], None] = lambda _: None

    @functools.cached_property
    def _reach(self) -> code.Reach:
        """It is read at the first call, since the kernels may be defined after the function."""
        self.watch(reach := code.Reach(self.function))
        return reach

    def forget(self) -> None:
        vars(self).pop("_reach", None)

    def show(self, decision: Decision) -> None:
        self.face.best, self.face.results = dict(decision.best), decision.results

    def _key(self, arguments: str, device: int) -> store.Key:
        options = [
            self._reach.digest,
            keys.words_for(self._choices, True, keys.leaf_words),
            tuple(self._tolerance),
            keys.words_for(self._ignored, False, keys.leaf_words),
            [os.environ.get(name, "") for name in _CHECKING],
        ]
        return store.Key(
            self.title, name_of(device), arguments, hashlib.sha256(ascii(options).encode()).hexdigest()
        )

    def _combinations(self, given: Sequence[str]) -> list[dict[str, Any]]:
        free = {name: values for name, values in self._choices.items() if name not in given}
        return [dict(zip(free, values, strict=True)) for values in itertools.product(*free.values())]

    def _stored(self, key: store.Key, count: int) -> store.Record | None:
        record = store.load(key) if lookup.is_enabled() else None
        return record if record and len(record.rows) == count else None

    def choices_without_a_search(
        self, arguments: str, device: int, given: Sequence[str], where: str
    ) -> dict[str, Any]:
        """Returns the known choices for a call that is being captured or traced, or else the first, with a warning."""
        key, combinations = self._key(arguments, device), self._combinations(given)
        if decision := self._decisions.get(key):
            self.show(decision)
            return decision.choices
        if record := self._stored(key, len(combinations)):
            _repeat_warnings(record, _CALLER + 1)
            self.show(decision := _decision(record, combinations, {}))
            return decision.choices
        if combinations[0] and key not in self._warned:
            warnings.warn(
                f"{self.title} cannot be tuned {where}, so it uses its first choices: {spelled(combinations[0])}. "
                f"To tune it, call it once beforehand with such arguments: {arguments}",
                RuntimeWarning,
                stacklevel=_CALLER,
            )
            self._warned.add(key)
        return combinations[0]

    def first_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Decision | None, Any]:
        """Makes a call whose key the dispatcher does not know. Returns the decision, if it lasts, and the result."""
        bound = self.signature.bind(args, kwargs)
        given = {name: bound[name] for name in self._choices if name in bound}
        call = functools.partial(self.function, *args, **kwargs)
        if len(given) == len(self._choices):
            self.show(whole := Decision({}, given, Results([Row(given, None, None, 0)])))
            return whole, call()
        values = [part for _, part in keys.leaves(bound)]
        devices = (keys.device_of(part) for part in values if keys.is_array(part))
        device = ordinal_of(next((each for each in devices if each is not None), None))
        arguments = self.signature.describe(args, kwargs, keys.leaf_words)
        if where := _what_forbids_a_search(values, device):
            return None, call(**self.choices_without_a_search(arguments, device, [*given], where))
        key, combinations = self._key(arguments, device), self._combinations([*given])
        with self._lock:
            if not (decision := self._decisions.get(key)) and (
                record := self._stored(key, len(combinations))
            ):
                decision = _decision(record, combinations, given)
                if self._reach.kernels.issuperset(record.kernels):
                    _repeat_warnings(record)
                else:
                    try:
                        with self._unless_edited(record, bound, device):
                            result = call(**decision.choices)
                    except _Edited:
                        decision = None
                    else:
                        _repeat_warnings(record)
                        self.show(self._decisions.setdefault(key, decision))
                        return decision, result
            if not decision:
                decision = _decision(
                    self._search(key, call, combinations, bound, device), combinations, given
                )
            self._decisions[key] = decision
        self.show(decision)
        return decision, call(**decision.choices)

    @contextmanager
    def _unless_edited(self, record: store.Record, bound: dict[str, Any], device: int) -> Iterator[None]:
        """Watches for kernels that only a call reveals. At a new one, it undoes the call and raises _Edited."""

        def check(launch: Launch) -> None:
            if not code.digests_of(launch).issubset(record.kernels):
                raise _Edited
            backup.guard(launch)

        backup = Backup(context_on(device))
        for region in self._regions(bound):
            backup.add(region)
        try:
            with watching(check):
                yield
        except _Edited:
            backup.restore()
            raise

    def _regions(self, bound: dict[str, Any]) -> list[Region]:
        """Returns the arrays that the function is given, and those that it names as variables or attributes."""
        known = self._reach.values | bound
        named = {name: value for name, value in self._reach.values.items() if keys.is_array(value)}
        for name, owner in known.items():
            named |= {f"{name}.{each}": array for each, array in _arrays_of(owner, self._reach.names)}
        ignored: list[Region] = []
        for each in self._ignored:
            if isinstance(each, str) and not (self.signature.takes(each) or each in known or each in named):
                raise TypeError(f"{self.title} has no parameter or variable named {each!r} to ignore")
            ignored += regions_in((named | known).get(each) if isinstance(each, str) else each, "")
        regions = [region for name, value in bound.items() for region in regions_in(value, name)]
        for name, value in named.items():
            with suppress(BufferError, RuntimeError, TypeError):  # It may be closed, or never be used.
                regions += regions_in(value, name)
        regions += [scratch for scratch in ignored if not any(each.covers(scratch) for each in regions)]
        for region in regions:
            region.is_ignored = any(scratch.covers(region) for scratch in ignored)
        return regions

    def _search(
        self,
        key: store.Key,
        call: Callable[..., object],
        combinations: list[dict[str, Any]],
        bound: dict[str, Any],
        device: int,
    ) -> store.Record:
        search = Search(self.title, call, self._regions(bound), self._tolerance, context_on(device))
        with _without_autograd(bound):
            results = search.run(combinations)
        rows = [(spelled(row.choices), row.time, row.reason, row.runs) for row in results]
        for message in search.warnings:
            warnings.warn(message, RuntimeWarning, stacklevel=_CALLER)
        record = store.Record(key, sorted(search.kernels), rows, tuple(search.warnings))
        if lookup.is_enabled():
            store.save(record)
        return record


def _repeat_warnings(record: store.Record, stacklevel: int = _CALLER) -> None:
    """Each of them may mean that the baseline, and so the stored choice, is wrong."""
    for message in record.warnings:
        warnings.warn(f"A stored search found that {message}", RuntimeWarning, stacklevel=stacklevel)


def _decision(record: store.Record, combinations: list[dict[str, Any]], given: dict[str, Any]) -> Decision:
    rows = (Row(given | choices, *row[1:]) for choices, row in zip(combinations, record.rows, strict=True))
    return Decision(combinations[record.best], given | combinations[record.best], Results(rows))


def _arrays_of(owner: object, names: Container[str]) -> Iterator[tuple[str, object]]:
    """Yields an object's arrays that have one of these names, and all the buffers of a torch module."""
    attributes = {} if isinstance(owner, type | ModuleType) else getattr(owner, "__dict__", {})
    if (torch := sys.modules.get("torch")) and isinstance(owner, torch.nn.Module):
        yield from owner.named_buffers()
        attributes = {**attributes, **dict(owner.named_parameters(recurse=False))}
    if not keys.is_array(owner):
        yield from (
            (name, each) for name, each in attributes.items() if name in names and keys.is_array(each)
        )


def _without_autograd(bound: dict[str, Any]) -> AbstractContextManager[object]:
    """Restoring a tensor's bytes would not take a trial's operations out of its history."""
    has_history = any(getattr(part, "grad_fn", None) for _, part in keys.leaves(bound) if keys.is_array(part))
    return sys.modules["torch"].no_grad() if has_history else nullcontext()


def _what_forbids_a_search(values: list[Any], device: int) -> str:
    if (torch := sys.modules.get("torch")) and (
        torch.jit.is_tracing()
        or torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or any(type(value).__name__ in ("FakeTensor", "FunctionalTensor") for value in values)
    ):
        return "while torch is tracing"
    if (jax := sys.modules.get("jax")) and any(isinstance(value, jax.core.Tracer) for value in values):
        return "while JAX is tracing"
    context = context_on(device)
    streams = [stream_handle(value) for value in values if hasattr(type(value), "__cuda_stream__")]
    with within(context):
        is_capturing = is_capture_open(context) or any(is_stream_capturing(each.value) for each in streams)
    return "while a graph is being captured" if is_capturing else ""

"""`cudakit.tune`: a function whose keyword arguments are chosen by timing."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Set
from itertools import count, islice
from numbers import Real
from typing import Any, Protocol, TypeVar, cast

from cudakit._kernels.dynamo import is_dynamo_tracing
from cudakit._tuning import keys
from cudakit._tuning.comparison import Tolerance
from cudakit._tuning.dispatch import Dispatcher
from cudakit._tuning.results import Results
from cudakit._tuning.tuner import Tuner

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)

MOST_CANDIDATES = 10_000

# The tuners by number. Code that Dynamo traces can pass only constants to the code that runs in its compiler.
tuners: weakref.WeakValueDictionary[str, Tuner] = weakref.WeakValueDictionary()
_numbers = count()


class Tuned(Protocol[Result_co]):
    """A function that `cudakit.tune` has decorated. Both attributes are None until its first call."""

    best: dict[str, Any]
    results: Results

    def __call__(self, *args: Any, **kwargs: Any) -> Result_co: ...


def tune(
    *,
    key: str | Iterable[str] | Callable[..., object] = (),
    rtol: float | None = None,
    atol: float | None = None,
    ignore: object = (),
    **choices: Iterable[Any],
) -> Callable[[Callable[..., Result]], Tuned[Result]]:
    """A decorator that tries each combination of some keyword arguments, and from then on passes the fastest.

    It searches at the first call for a key, and stores the results for later processes. The key is the device's name,
    the code, the arrays' dtypes, stride order and sizes (rounded up to powers of two), and the arguments that are not
    numbers. The call has the effect of one run: arrays are restored between trials. The first combination that runs
    is the baseline, and one whose output differs from it is dropped with a RuntimeWarning.

    For the last key used, `function.best` is a dict of the choices, and `function.results` has a row for each
    candidate. A choice that the caller gives is not tuned.

    Args:
        key: Parameters whose exact values or shapes are added to the key. Or a function of the call's arguments,
            whose result takes their place in it.
        rtol: The relative difference that an element may have. The default suits its dtype.
        atol: The absolute difference that it may have beside that. The default is `rtol` times a typical element.
        ignore: Scratch arrays, or the names of the parameters or variables that hold them. They are not compared.
        **choices: The values to try for each parameter.

    Raises:
        RuntimeError: At a call, if no candidate runs. If all fail in the same way, their own error is raised.
        CUDAError: At a call, if a candidate faults. The message names it.
    """
    listed = {name: _values(name, values) for name, values in choices.items()}
    if not listed:
        raise TypeError("give tune the values to try: @cudakit.tune(block=[128, 256])")
    if math.prod(map(len, listed.values())) > MOST_CANDIDATES:
        raise ValueError(f"the choices make more than {MOST_CANDIDATES:,} combinations")
    for name, value in (("rtol", rtol), ("atol", atol)):
        if not (value is None or isinstance(value, Real)):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}")
        if value is not None and not value >= 0:
            raise ValueError(f"{name} must be at least 0, and it is {value}")
    key = key if callable(key) else (key,) if isinstance(key, str) else tuple(key or ())
    ignored = [
        part
        for _, part in keys.leaves(sorted(ignore) if isinstance(ignore, Set) else ignore)
        if part is not None
    ]
    if wrong := [each for each in ignored if not (isinstance(each, str) or keys.is_array(each))]:
        raise TypeError(f"ignore takes names and arrays, not {type(wrong[0]).__name__}")
    return lambda function: _face_of(Tuner(function, listed, key, Tolerance(rtol, atol), ignored))


def _values(name: str, values: object) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(
            f"the choices for {name} must be a list, not {type(values).__name__}: {name}=[{values!r:.50}]"
        )
    listed = list(islice(values, MOST_CANDIDATES + 1))
    if not listed:
        raise ValueError(f"there are no choices for {name}")
    # The stored results name a candidate by its place, and a set's order changes between processes.
    return (
        sorted(listed, key=lambda value: (len(repr(value)), repr(value)))
        if isinstance(values, Set)
        else listed
    )


def _face_of(tuner: Tuner) -> Tuned[Any]:
    """Returns what users call. A plain function binds as a method, pickles by name, and can be traced by Dynamo."""
    dispatcher, function, signature, number = (
        Dispatcher(tuner),
        tuner.function,
        tuner.signature,
        str(next(_numbers)),
    )
    call = dispatcher.call

    def tuned(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_tracing():
            from cudakit._tuning.tracing import choices_for

            return function(*args, **kwargs, **choices_for(number, signature, args, kwargs))
        return call(args, kwargs)

    # Dynamo limits how often each code object is recompiled, so each tuned function gets its own.
    tuned.__code__ = tuned.__code__.replace(co_name=tuner.title)
    functools.update_wrapper(tuned, function)
    vars(tuned).update(best=None, results=None)
    tuners[number], tuner.face = tuner, tuned
    tuner.watch = lambda reach: setattr(dispatcher, "watched", reach.globals)
    return cast(Tuned[Any], tuned)

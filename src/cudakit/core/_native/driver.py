"""Starts the driver, calls it, and turns each failing status into an exception."""

from __future__ import annotations

from functools import cache

from .errors import CUDAError, CUDAOutOfMemoryError
from .platform import IS_WINDOWS, after_fork_in_child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn, ParamSpec, TypeVar

    Given = ParamSpec("Given")
    Result = TypeVar("Result")

INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NOT_INITIALIZED = 3
DEINITIALIZED = 4
NO_DEVICE = 100
INVALID_CONTEXT = 201
CONTEXT_IS_DESTROYED = 709
NOT_PERMITTED = 800
NOT_SUPPORTED = 801
ILLEGAL_IN_CAPTURE = 900
CAPTURE_INVALIDATED = 901
CAPTURE_UNJOINED = 904
CAPTURE_IMPLICIT = 906
CAPTURED_EVENT = 907
INVALID_RESOURCE_CONFIGURATION = 915

# The handles of the two default streams, and the ordinal of memory that is on no one device, as in driver_api.pxd.
LEGACY_STREAM, PER_THREAD_STREAM, HOST = 1, 2, -1

# After one of these, a GPU's context fails every call until the process ends.
KERNEL_FAULTS = frozenset({214, 700, 702, 710, 714, 715, 716, 717, 718, 719})

_RELAXED = 2  # CUstreamCaptureMode
_NO_GPU = f"To run kernels with no GPU, set CUDAKIT_DEVICE=cpu{' under WSL' * IS_WINDOWS}."
_FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA was initialised. "
    "Start it with the 'spawn' method: multiprocessing.get_context('spawn')."
)
_ADVICE = {
    NOT_INITIALIZED: _FORKED,
    NO_DEVICE: _NO_GPU,
    INVALID_CONTEXT: "If this thread has no current context, call Device.set_current() or use `with device:`.",
    ILLEGAL_IN_CAPTURE: "{} is not allowed while a graph is being captured: call it before or after the capture.",
    CAPTURE_INVALIDATED: "An earlier call failed or was illegal in this capture. End the capture and start again.",
    CAPTURE_UNJOINED: "Before a capture ends, join each builder from split(), and each stream that waited on it.",
    CAPTURE_IMPLICIT: "{} cannot use the legacy default stream while a blocking stream is capturing a graph.",
    CAPTURED_EVENT: "{} cannot use an event that was last recorded in a graph capture, where nothing runs.",
}
# The public name behind each driver call that a capture forbids, for the messages above.
_CALLERS = {
    "cuCtxSynchronize": "Device.sync() or Array.to_numpy()",
    "cuEventElapsedTime": "Subtracting events",
    "cuEventQuery": "Event.is_done",
    "cuEventSynchronize": "Event.sync()",
    "cuGraphLaunch": "Graph.launch()",
    "cuGraphUpload": "Graph.upload()",
    "cuStreamGetFlags": "Stream.is_nonblocking of another library's stream",
    "cuStreamSynchronize": "Stream.sync()",
}

# The launcher's record of the last few kernels, newest first. A run of one kernel counts once.
latest_kernels: list[str | None] = [None] * 4

# Features in use that would behave differently under a kept graph. While there is one, all launches are plain.
reasons_for_plain_launches: set[str] = set()

_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True
    _function.cache_clear()


@cache
def _start() -> Any:
    from cudakit.bindings import driver
    from cudakit.pathfinder import DynamicLibNotFoundError
    from cudakit.pathfinder._floors import require_floor

    try:
        (status,) = driver.cuInit(0)
    except DynamicLibNotFoundError as error:
        raise DynamicLibNotFoundError(f"No NVIDIA driver was found. {_NO_GPU}") from error
    if status:
        raise error_for(status, "cuInit")
    require_floor("driver", driver.cuDriverGetVersion()[1])
    after_fork_in_child(_note_fork)
    return driver


def started() -> Any:
    """The driver's bindings, initialised. A forked child is refused, because calls can crash there."""
    if _is_forked:
        raise CUDAError(_FORKED, NOT_INITIALIZED)
    return _start()


def call(name: str, *arguments: object) -> Any:
    """Calls a driver function by name. Where the name is fixed, `cu.NAME(...)` is the same call with types."""
    results = _function(name)(*arguments)
    if results[0]:
        raise error_for(results[0], name)
    return results[1] if len(results) == 2 else results[1:] or None


@cache
def _function(name: str) -> Any:
    return getattr(started(), name)


def relaxed(function: Callable[Given, Result], *arguments: Given.args, **keywords: Given.kwargs) -> Result:
    """Calls a driver function that would otherwise invalidate any stream capture that is open in the process."""
    previous = call("cuThreadExchangeStreamCaptureMode", _RELAXED)
    try:
        return function(*arguments, **keywords)
    finally:
        started().cuThreadExchangeStreamCaptureMode(previous)


@cache
def driver_version() -> int:
    """The CUDA version that the driver supports, such as 12040."""
    version: int = call("cuDriverGetVersion")
    return version


def note_code(code: bytes) -> None:
    """Takes note of source or PTX that could tell how its kernels are launched."""
    if b"gridid" in code:
        reasons_for_plain_launches.add("each launch of one graph has the same %gridid")


def address_of(name: str) -> int:
    """Where compiled code finds a function of the initialised driver."""
    from cudakit.bindings import _loader

    started()
    return _loader.address_of("driver", name)


def error_for(status: int, name: str) -> CUDAError:
    """The exception for the status that the driver function `name` has just returned on this thread."""
    from cudakit.bindings import driver

    code: Any = int(status)
    meaning = driver.cuGetErrorString(code)[1] or b"unknown status"
    label = driver.cuGetErrorName(code)[1] or b"CUDA error %d" % code
    message = f"{label.decode()}: {meaning.decode(errors='replace')} (in {name})"
    if code in _ADVICE:
        message += f". {_ADVICE[code].format(_CALLERS.get(name, name))}"
    elif code in KERNEL_FAULTS:
        message += _after_a_fault()
    return (CUDAOutOfMemoryError if code == OUT_OF_MEMORY else CUDAError)(message, code, name)


def _after_a_fault() -> str:
    from cudakit._environment import envvar_bool
    from cudakit.cpu import is_selected

    lines = [
        "",
        "A kernel has failed. On a GPU the context is now lost, and CUDA works again only in a new process.",
    ]
    if kernels := dict.fromkeys(filter(None, latest_kernels)):
        lines.append(f"The kernels launched last, newest first: {'; '.join(kernels)}")
    if not is_selected():
        lines.append(
            "To find the line and the thread, run the program with `cudakit check`, or on the CPU device with "
            "CUDAKIT_DEVICE=cpu CUDAKIT_CHECK=1."
        )
    elif not envvar_bool("CUDAKIT_CHECK"):
        lines.append("To find the line and the thread, run the program with CUDAKIT_CHECK=1.")
    return "\n".join(lines)


def raise_for(status: int, name: str) -> NoReturn:
    """Raises for a call from compiled code, which also gives a status for a function that it cannot find."""
    address_of(name)
    raise error_for(status, name)

"""Lets tests make a call to the CPU device's driver fail, and count the handles that are live."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
from collections.abc import Iterator

from cudakit.cpu import driver_path

OUT_OF_MEMORY = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    library = ctypes.CDLL(driver_path())
    library.cudakitLiveHandles.restype = library.cudakitFailedCall.restype = ctypes.c_char_p
    return library


def live_handles() -> collections.Counter[str]:
    """Counts what has been made and not yet released, by kind: "stream", "pool memory" and so on.

    Primary contexts, default streams and default pools are the driver's own, and do not count. A
    "user object" counts until the last launch that holds it has ended.
    """
    return collections.Counter(_driver().cudakitLiveHandles().decode().splitlines())


@dataclasses.dataclass
class Fault:
    """After the block, `call` names the function that failed. It is None if too few calls were made."""

    call: str | None = None


@contextlib.contextmanager
def failing_call(nth: int, status: int = OUT_OF_MEMORY) -> Iterator[Fault]:
    """Makes the nth driver call of this thread in the block return a status, counting from 1.

    The call has no effect, unless it releases something or ends a capture. A caller cannot retry such a call,
    so it takes effect and then fails.
    """
    fault = Fault()
    _driver().cudakitFailCall(nth, int(status))
    try:
        yield fault
    finally:
        name = _driver().cudakitFailedCall()
        _driver().cudakitFailCall(0, 0)
        fault.call = name and name.decode()

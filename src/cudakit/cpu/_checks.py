"""Which checks the environment asks for, and the warnings that checked kernels have given."""

from __future__ import annotations

import ctypes
import enum
import os
from collections.abc import Iterator

from cudakit._environment import envvar_bool

RUNTIME = os.path.join(os.path.dirname(__file__), "libcudakit_runtime.so")


class Checks(enum.IntFlag):
    """The bits are those of `Check` in cudakit/runtime.h."""

    BOUNDS = enum.auto()
    ALIGNMENT = enum.auto()
    BARRIERS = enum.auto()
    SHARED_RACES = enum.auto()
    GLOBAL_RACES = enum.auto()
    UNINITIALIZED = enum.auto()
    ASYNC_COPIES = enum.auto()
    VOLATILE_WARPS = enum.auto()


_BY_NAME = {name.lower().replace("_", "-"): check for name, check in Checks.__members__.items()}


def is_nvrtc_asked_for() -> bool:
    """Whether each program must also compile for a GPU."""
    return envvar_bool("CUDAKIT_CPU_NVRTC")


def selected() -> Checks:
    """Reads `CUDAKIT_CHECK` and `CUDAKIT_CHECK_SKIP`. Raises ValueError for an unknown check."""
    if not envvar_bool("CUDAKIT_CHECK"):
        return Checks(0)
    checks = ~Checks(0)
    for name in os.environ.get("CUDAKIT_CHECK_SKIP", "").replace(",", " ").split():
        if (check := _BY_NAME.get(name.lower().replace("_", "-"))) is None:
            raise ValueError(f"CUDAKIT_CHECK_SKIP names {name!r}, but the checks are {', '.join(_BY_NAME)}")
        checks &= ~check
    return checks


def take_warnings() -> Iterator[str]:
    """Yields what kernels have warned of since the last call."""
    take = ctypes.CDLL(RUNTIME).cudakit_take_warning
    take.restype = ctypes.c_char_p
    return map(os.fsdecode, iter(take, None))

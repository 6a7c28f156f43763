"""Starts NVML, calls it, and translates between its numbers and our enums."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any, TypeVar

from cudakit.bindings import nvml
from cudakit.pathfinder import DynamicLibNotFoundError

from .._native.options import as_member

Member = TypeVar("Member", bound=Enum)

# NVML has an enum and a member of each name in `typing`, give or take a prefix, except for these.
_NVML_NAMES = {
    "AddressingMode": "DeviceAddressingModeType",
    "ClockType.MEMORY": "MEM",
    "FanControlPolicy.TEMPERATURE_CONTROLLED": "TEMPERATURE_CONTINUOUS_SW",
}


@cache
def _start(pid: int) -> None:
    """Runs once in each process, since a forked child must start NVML again."""
    try:
        nvml.init_v2()
    except DynamicLibNotFoundError as error:
        error.add_note("core.system reports on NVIDIA's GPUs, and knows nothing of the CPU device.")
        raise


def call(function: str, *arguments: object) -> Any:
    _start(os.getpid())
    try:
        return getattr(nvml, function)(*arguments)
    except nvml.NvmlError as error:
        error.add_note(f"in nvml.{function}")
        raise


class Part:
    """A device, or a part of one. NVML knows it by a handle and perhaps a number, which start each call."""

    def __init__(self, *subject: int) -> None:
        self._subject = subject

    def _call(self, action: str, *arguments: object) -> Any:
        return call(f"device_{action}", *self._subject, *arguments)

    def _get(self, what: str, *arguments: object) -> Any:
        return self._call(f"get_{what}", *arguments)


def reading(what: str, doc: str, convert: Callable[[Any], object] | None = None, *arguments: int) -> Any:
    """A property of a Part that asks `nvml.device_get_{what}` each time."""

    def read(part: Part) -> object:
        value = part._get(what, *arguments)
        return value if convert is None else convert(value)

    return property(read, doc=doc)


@cache
def _codes(kind: type[Member]) -> dict[Member, int]:
    theirs = getattr(nvml, _NVML_NAMES.get(kind.__name__, kind.__name__)).__members__
    codes = {}
    for member in kind:
        name = _NVML_NAMES.get(f"{kind.__name__}.{member.name}", member.name)
        found = name if name in theirs else next(each for each in theirs if each.endswith(f"_{name}"))
        codes[member] = int(theirs[found])
    return codes


def code_of(kind: type[Member], given: object, name: str) -> int:
    """NVML's number for the argument `name`, which is a member or its value."""
    return _codes(kind)[as_member(kind, given, name)]


def mask_of(kind: type[Member], given: object, name: str) -> int:
    """NVML's bits for one member, or for a list of them."""
    return sum(
        {code_of(kind, each, name) for each in (given if isinstance(given, list | tuple | set) else [given])}
    )


def member_of(kind: type[Member], code: int) -> Member | None:
    """None stands for NVML's "none", and for what a newer NVML has added."""
    return next((member for member, known in _codes(kind).items() if known == code), None)


def members_of(kind: type[Member], mask: int) -> list[Member]:
    return [member for member, bit in _codes(kind).items() if bit & mask]

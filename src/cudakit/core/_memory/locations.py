"""The places where memory can be: a Device, or the Host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, MutableSet
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

from cudakit.bindings import driver
from cudakit.bindings.driver import CUmemAccessDesc, CUmemLocation

from .._context.devices import device_at, is_device, ordinal_of, properties_of
from .._native.arguments import wrong_type

if TYPE_CHECKING:
    from .._device.device import Device


NOWHERE, DEVICE, HOST, HOST_NUMA, HOST_NUMA_CURRENT = (
    int(driver.CUmemLocationType[f"CU_MEM_LOCATION_TYPE_{name}"])
    for name in ("INVALID", "DEVICE", "HOST", "HOST_NUMA", "HOST_NUMA_CURRENT")
)
NO_ACCESS, READ, READ_WRITE = (
    int(driver.CUmemAccess_flags[f"CU_MEM_ACCESS_FLAGS_PROT_{name}"])
    for name in ("NONE", "READ", "READWRITE")
)
PINNED, MANAGED = (
    int(driver.CUmemAllocationType[f"CU_MEM_ALLOCATION_TYPE_{name}"]) for name in ("PINNED", "MANAGED")
)
_HANDLE_NAMES = {
    None: "NONE",
    "posix_fd": "POSIX_FILE_DESCRIPTOR",
    "win32_kmt": "WIN32_KMT",
    "fabric": "FABRIC",
}
HANDLE_TYPES = {
    kind: int(driver.CUmemAllocationHandleType[f"CU_MEM_HANDLE_TYPE_{name}"])
    for kind, name in _HANDLE_NAMES.items()
}

Place = TypeVar("Place")
_hosts: dict[tuple[int | None, bool], Host] = {}


class Host:
    """The CPU as a place for managed memory: any NUMA node, node `numa_id`, or the calling thread's node.

    There is one object for each of these.
    """

    _key: tuple[int | None, bool]

    def __new__(cls, numa_id: int | None = None, *, is_numa_current: bool = False) -> Host:
        if numa_id is not None and (type(numa_id) is not int or numa_id < 0):
            raise ValueError(f"numa_id must be a non-negative int, got {numa_id!r}")
        if numa_id is not None and is_numa_current:
            raise ValueError("give either numa_id or is_numa_current, not both")
        host = super().__new__(cls)
        host._key = numa_id, bool(is_numa_current)
        return _hosts.setdefault(host._key, host)

    @classmethod
    def numa_current(cls) -> Host:
        """The NUMA node of whichever thread uses it."""
        return cls(is_numa_current=True)

    @property
    def numa_id(self) -> int | None:
        """The NUMA node that it names, or None."""
        return self._key[0]

    @property
    def is_numa_current(self) -> bool:
        """Whether it means the calling thread's NUMA node."""
        return self._key[1]

    def __reduce__(self) -> tuple[object, ...]:
        return (Host.numa_current, ()) if self.is_numa_current else (Host, (self.numa_id,))

    def __repr__(self) -> str:
        if self.is_numa_current:
            return "Host.numa_current()"
        return "Host()" if self.numa_id is None else f"Host(numa_id={self.numa_id})"


def location(kind: int, number: int = 0) -> CUmemLocation:
    made = CUmemLocation()
    made.type, made.id = kind, number
    return made


def location_of(place: object) -> CUmemLocation:
    """The driver's name for a Device or Host."""
    if is_device(place):
        return location(DEVICE, place.device_id)
    if not isinstance(place, Host):
        raise wrong_type("a location", "a Device or a Host", place)
    if place.numa_id is not None:
        return location(HOST_NUMA, place.numa_id)
    return location(HOST_NUMA_CURRENT if place.is_numa_current else HOST)


def access(place: Device | Host, flags: int) -> CUmemAccessDesc:
    made = CUmemAccessDesc()
    made.location, made.flags = location_of(place), flags
    return made


def nearest_numa_node() -> int:
    """The node next to the current device. Without NUMA the driver reports -1, and expects 0."""
    return max(properties_of(ordinal_of()).host_numa_id, 0)


class Grantees(MutableSet[Place]):
    """The places that have access to some memory. It holds nothing: each use asks or tells the driver."""

    def __init__(self, read: Callable[[], list[Place]], write: Callable[[Any, bool], None]) -> None:
        self._read, self._write = read, write

    @classmethod
    def _from_iterable(cls, places: Iterable[Any]) -> set[Any]:
        return set(places)

    def __contains__(self, place: object) -> bool:
        return any(place is each or (is_device(each) and place == int(each)) for each in self)

    def __iter__(self) -> Iterator[Place]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def add(self, value: Place | int) -> None:
        """Gives a place access."""
        self._write(value, True)

    def discard(self, value: Place | int) -> None:
        """Takes a place's access away, if it has any."""
        if value in self:
            self._write(value, False)

    def update(self, *others: Iterable[Place | int]) -> None:
        """Gives access to each place in each of `others`."""
        for place in _places(*others):
            self.add(place)

    def difference_update(self, *others: Iterable[Place | int]) -> None:
        """Takes access away from each place in each of `others`."""
        for place in _places(*others):
            self.discard(place)

    def intersection_update(self, *others: Iterable[Place | int]) -> None:
        """Takes access away from the places that any of `others` lacks."""
        self._replace(set(self).intersection(*map(_places, others)))

    def symmetric_difference_update(self, other: Iterable[Place | int]) -> None:
        """Gives access to the places in `other` that have none, and takes it from the rest of them."""
        self._replace(set(self) ^ _places(other))

    def _replace(self, places: Iterable[Place | int]) -> None:
        wanted = _places(places)
        self.update(wanted)
        self.difference_update(set(self) - wanted)

    def __repr__(self) -> str:
        return repr(set(self))


def _places(*groups: Iterable[object]) -> set[Any]:
    if text := next((group for group in groups if isinstance(group, str | bytes)), None):
        raise wrong_type("the places", "a collection", text)
    return {device_at(place) if isinstance(place, Real) else place for group in groups for place in group}  # type: ignore[arg-type]

"""The memory resources that are driver pools: device, pinned and managed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from cudakit.pathfinder._floors import require, supports

from .._context.devices import device_at, device_count, ordinal_of
from .._native import cu
from .._native.arguments import LARGEST_INT, LARGEST_SIZE, in_range
from .._native.driver import driver_version, relaxed
from .._native.options import as_member, as_options
from . import locations
from .kinds import ManagedMemoryLocationType
from .locations import MANAGED, PINNED, Grantees, Host, access, location, location_of
from .managed import ManagedBuffer
from .pool_resource import PoolResource, ShareablePool

if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._device.device import Device
    from .._stream.protocol import IsStreamType
    from .sharing import IPCAllocationHandle


@dataclass
class DeviceMemoryResourceOptions:
    """How to create a device's pool.

    Attributes:
        ipc_enabled: Whether other processes can map the pool and its buffers.
        max_size: The most bytes that it may hold, or 0 for the system's limit.
    """

    ipc_enabled: bool = False
    max_size: int = 0


@dataclass
class PinnedMemoryResourceOptions:
    """How to create a pool of pinned host memory.

    Attributes:
        ipc_enabled: Whether other processes can map the pool and its buffers.
        max_size: The most bytes that it may hold, or 0 for the system's limit.
        numa_id: Its NUMA node. By default any, or with `ipc_enabled` the one next to the current device.
    """

    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None


@dataclass
class ManagedMemoryResourceOptions:
    """How to create a pool of managed memory.

    Attributes:
        preferred_location: A device's ordinal, or -1 for the host; for the type "host_numa", a NUMA node, by
            default the one next to the current device.
        preferred_location_type: "device", "host" or "host_numa".
    """

    preferred_location: int | None = None
    preferred_location_type: ManagedMemoryLocationType | str | None = None


class DeviceMemoryResource(ShareablePool):
    """Allocates a device's memory: from its current pool, or, given `options`, from a new pool."""

    def __init__(
        self, device_id: Device | int, options: DeviceMemoryResourceOptions | dict[str, Any] | None = None
    ) -> None:
        self._device_id = ordinal_of(device_id)
        if options is None:
            self._borrow(relaxed(cu.cuDeviceGetMemPool, self._device_id))
            # At the driver's default of 0, each sync would hand all free memory back to the system.
            if not self.attributes.release_threshold:
                self.attributes.release_threshold = LARGEST_SIZE
        else:
            chosen = as_options(DeviceMemoryResourceOptions, options)
            self._create(
                location(locations.DEVICE, self._device_id), PINNED, chosen.ipc_enabled, chosen.max_size
            )

    @classmethod
    def from_allocation_handle(cls, device_id: Device | int, alloc_handle: int | IPCAllocationHandle) -> Self:
        """Maps another process's pool on a device. The caller still owns `alloc_handle`."""
        return cls._map(ordinal_of(device_id), alloc_handle)

    @property
    def peer_accessible_by(self) -> Grantees[Device]:
        """The other devices whose kernels can use its buffers: a live set, which takes Devices or ordinals."""
        self._use()
        return Grantees(self._peers, self._set_peer)

    @peer_accessible_by.setter
    def peer_accessible_by(self, devices: Iterable[Device | int]) -> None:
        self.peer_accessible_by._replace(devices)

    def _peers(self) -> list[Device]:
        pool = self._use()
        others = (device_at(each) for each in range(device_count()) if each != self._device_id)
        return [each for each in others if relaxed(cu.cuMemPoolGetAccess, pool.value, location_of(each))]

    def _set_peer(self, device: Device | int, has_access: bool) -> None:
        pool, peer = self._use(), device_at(device)
        if peer.device_id == self._device_id:
            return
        if not peer.can_access_peer(self._device_id):
            raise ValueError(f"device {peer.device_id} has no path to the memory of device {self._device_id}")
        flags = locations.READ_WRITE if has_access else locations.NO_ACCESS
        relaxed(cu.cuMemPoolSetAccess, pool.value, [access(peer, flags)], 1)


class PinnedMemoryResource(ShareablePool):
    """Allocates pinned host memory: from the process's pool, or, given `options`, from a new pool.

    The device that is current now can use its buffers. Free memory goes back to the system at each sync, unless
    `attributes.release_threshold` is raised.
    """

    _is_on_host = True
    _numa_id = -1

    def __init__(self, options: PinnedMemoryResourceOptions | dict[str, Any] | None = None) -> None:
        chosen = as_options(PinnedMemoryResourceOptions, options)
        if chosen.numa_id is not None:
            self._numa_id = in_range(chosen.numa_id, "numa_id", 0, LARGEST_INT)
        elif chosen.ipc_enabled or not supports("a pinned pool on no particular NUMA node", driver_version()):
            self._numa_id = locations.nearest_numa_node()
        where = location_of(Host(None if self._numa_id < 0 else self._numa_id))
        if options is None and self._numa_id < 0:
            self._borrow(relaxed(cu.cuMemGetMemPool, where, PINNED))
        else:
            self._create(where, PINNED, chosen.ipc_enabled, chosen.max_size)
        self._admit_current_device()

    @classmethod
    def from_allocation_handle(cls, alloc_handle: int | IPCAllocationHandle) -> Self:
        """Maps another process's pool. The caller still owns `alloc_handle`."""
        mapped = cls._map(-1, alloc_handle)
        mapped._admit_current_device()
        return mapped

    def _admit_current_device(self) -> None:
        relaxed(cu.cuMemPoolSetAccess, self._value, [access(device_at(), locations.READ_WRITE)], 1)

    @property
    def numa_id(self) -> int:
        """The NUMA node that it was made on, or -1 if the system or another process chose."""
        return self._numa_id


class ManagedMemoryResource(PoolResource):
    """Allocates memory that the driver moves on demand: from the process's pool, or, given `options`, a new one.

    It needs a driver for CUDA 13.0.
    """

    _is_on_host = True

    def __init__(self, options: ManagedMemoryResourceOptions | dict[str, Any] | None = None) -> None:
        require("a managed memory pool", driver_version())
        self._preference = _preference(as_options(ManagedMemoryResourceOptions, options))
        kind, number = self._preference or ("nowhere", None)
        where = location(getattr(locations, kind.upper()), number or 0)
        if kind == "device":
            self._device_id = ordinal_of(number)
        if options is None:
            self._borrow(relaxed(cu.cuMemGetMemPool, where, MANAGED))
        else:
            self._create(where, MANAGED)

    def allocate(self, size: int, *, stream: IsStreamType) -> ManagedBuffer:
        """Allocates `size` bytes, in the order of `stream`."""
        buffer = super().allocate(size, stream=stream)
        return ManagedBuffer._of(buffer._use(), buffer.size, self)

    @property
    def preferred_location(self) -> tuple[ManagedMemoryLocationType, int | None] | None:
        """The kind of place that it prefers, with the device's ordinal or the NUMA node; or None."""
        return self._preference

    @property
    def is_managed(self) -> bool:
        """True."""
        return True


def _preference(options: ManagedMemoryResourceOptions) -> tuple[ManagedMemoryLocationType, int | None] | None:
    given, number = options.preferred_location_type, options.preferred_location
    if given is None:
        if number is None:
            return None
        given, number = ("host", None) if number == -1 else ("device", number)
    kind = as_member(ManagedMemoryLocationType, given, "preferred_location_type")
    if kind == "host":
        if number is not None:
            raise ValueError("preferred_location must be None for the type 'host'")
        return kind, None
    if kind == "host_numa" and number is None:
        return kind, locations.nearest_numa_node()
    return kind, in_range(number, f"preferred_location, for the type '{kind}',", 0, LARGEST_INT)

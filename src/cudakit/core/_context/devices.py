"""The facts of a device, by its ordinal. The layers below `Device` know devices only in this way."""

from __future__ import annotations

from collections import namedtuple
from functools import cache

from .._native import cu
from .._native.arguments import as_integer
from .._native.errors import ArgumentRangeError
from .current import current_on, is_active, primary_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple, TypeGuard

    from .._device.device import Device
    from .._native.resource import Handle
    from .properties import DeviceProperties

    class ComputeCapability(NamedTuple):
        """The version of a GPU's architecture."""

        major: int
        minor: int

else:  # Importing `typing` would take as long as importing all of core.
    ComputeCapability = namedtuple("ComputeCapability", ["major", "minor"])


class HasOrdinal:
    """The base of `Device`, by which the layers below it recognise one."""

    __slots__ = ()
    _id: int


def is_device(thing: object) -> TypeGuard[Device]:
    return isinstance(thing, HasOrdinal)


def device_at(device: Device | int | None = None) -> Device:
    """The `Device` object, for a method or property that must return one."""
    from .._device.device import Device

    return Device(device)


@cache
def device_count() -> int:
    count: int = cu.cuDeviceGetCount()
    return count


def ordinal_of(device: Device | int | None = None) -> int:
    """Reads a `device` argument. None is the current device, or the first. ValueError if there is no such device."""
    if isinstance(device, HasOrdinal):
        return device._id
    if device is None:
        context = current_on(-1)
        return 0 if context is None else context.device
    if not 0 <= (ordinal := as_integer(device, "a device")) < device_count():
        raise ArgumentRangeError(f"device_id must be within [0, {device_count()}), got {ordinal}")
    return ordinal


def existing_context() -> Handle | None:
    """The current context, or else any primary one that has been started. It makes none."""
    started = (primary_context(device) for device in range(device_count()) if is_active(device))
    return current_on(-1) or next(started, None)


@cache
def properties_of(device: int) -> DeviceProperties:
    from .properties import DeviceProperties

    return DeviceProperties._of(device)


def capability_of(device: int) -> ComputeCapability:
    properties = properties_of(device)
    return ComputeCapability(properties.compute_capability_major, properties.compute_capability_minor)


def arch_of(device: int) -> str:
    """The compute capability as the compiler writes it, such as "90"."""
    return "{}{}".format(*capability_of(device))


def name_of(device: int) -> str:
    return _text(cu.cuDeviceGetName(256, device))


def pci_bus_id_of(device: int) -> str:
    return _text(cu.cuDeviceGetPCIBusId(32, device))


def uuid_of(device: int) -> str:
    from uuid import UUID

    return str(UUID(bytes=bytes(cu.cuDeviceGetUuid(device).bytes)))


def can_access(device: int, peer: int) -> bool:
    """Whether the kernels of `device` can be given access to the memory of `peer`."""
    return device == peer or bool(cu.cuDeviceCanAccessPeer(device, peer))


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode()

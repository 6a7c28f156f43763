"""The memory resources that are driver pools."""

from __future__ import annotations

from .._device.device import Device
from .._driver import call
from .._native.resource import Handle
from .memory_resource import MemoryResource
from .pool import Pool


class DeviceMemoryResource(Pool, MemoryResource):
    """Allocates from a device's current memory pool."""

    def __init__(self, device_id: Device | int) -> None:
        self._device_id = Device(device_id).device_id
        pool = Handle(call("cuDeviceGetMemPool", self._device_id))
        pool.device = self._device_id
        self._adopt(pool)

    def close(self) -> None:
        """Does nothing: the pool is the device's."""

    @property
    def device_id(self) -> int:
        """The ordinal of the device that has the memory."""
        return self._device_id

    @property
    def is_device_accessible(self) -> bool:
        """True."""
        return True

    @property
    def is_host_accessible(self) -> bool:
        """False."""
        return False

"""Waiting for things to happen to one GPU, or for GPUs to come and go."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from cudakit.bindings import nvml

from .._native.resource import Handle, Resource
from ._nvml import call, mask_of, member_of
from .typing import EventType, SystemEventType

if TYPE_CHECKING:
    from ._device import Device


class EventData:
    """Something that happened to a GPU."""

    def __init__(self, struct: Any, device: Device) -> None:
        self._struct, self._device = struct, device

    @property
    def device(self) -> Device:
        """The GPU."""
        return self._device

    @property
    def event_type(self) -> EventType:
        """What happened."""
        return member_of(EventType, self._struct.event_type) or EventType.NONE

    @property
    def event_data(self) -> int:
        """The number of an Xid error. ValueError for any other event."""
        return self._of_xid("event_data")

    @property
    def gpu_instance_id(self) -> int:
        """The MIG GPU instance of an Xid error. ValueError for any other event."""
        return self._of_xid("gpu_instance_id")

    @property
    def compute_instance_id(self) -> int:
        """The MIG compute instance of an Xid error. ValueError for any other event."""
        return self._of_xid("compute_instance_id")

    def _of_xid(self, member: str) -> int:
        if self.event_type != EventType.XID_CRITICAL_ERROR:
            raise ValueError(f"only an Xid error has {member}, and this event is {self.event_type}")
        return int(getattr(self._struct, member))


class DeviceEvents(Resource):
    """The events of one GPU since `Device.register_events`."""

    def __init__(self, device: Device, events: object) -> None:
        mask = mask_of(EventType, events, "events")
        handle = Handle(call("event_set_create"), nvml.event_set_free)
        device._call("register_events", mask, handle.value)
        self._adopt(handle)
        self._device = device

    def wait(self, timeout_ms: int = 0) -> EventData:
        """The next event. Raises `system.TimeoutError` if none comes within `timeout_ms`."""
        events = self._use()
        return EventData(call("event_set_wait_v2", events.value, timeout_ms), self._device)


class SystemEvent(NamedTuple):
    """A GPU left or joined the driver. `gpu_id` is its PCI domain, bus and device, in 16, 8 and 8 bits."""

    event_type: SystemEventType | None
    gpu_id: int

    @property
    def device(self) -> Device:
        """The GPU. NotFoundError if it has left."""
        from ._device import Device

        domain, bus, number = self.gpu_id >> 16, self.gpu_id >> 8 & 0xFF, self.gpu_id & 0xFF
        return Device(pci_bus_id=f"{domain:08X}:{bus:02X}:{number:02X}.0")


class RegisteredSystemEvents(Resource):
    """The events of the machine since `register_events`."""

    def __init__(self, events: object) -> None:
        mask = mask_of(SystemEventType, events, "events")
        handle = Handle(call("system_event_set_create"), nvml.system_event_set_free)
        call("system_register_events", mask, handle.value)
        self._adopt(handle)

    def wait(self, timeout_ms: int = 0, buffer_size: int = 1) -> tuple[SystemEvent, ...]:
        """Up to `buffer_size` next events. Raises `system.TimeoutError` if none comes within `timeout_ms`."""
        events = self._use()
        received = call("system_event_set_wait", events.value, timeout_ms, buffer_size)
        return tuple(
            SystemEvent(member_of(SystemEventType, each.event_type), each.gpu_id) for each in received
        )


def register_events(events: SystemEventType | str | list[SystemEventType | str]) -> RegisteredSystemEvents:
    """Starts to note when GPUs leave or join the driver. Linux only.

    Raises:
        UnknownError: This process has registered before, which some drivers allow only once.
    """
    return RegisteredSystemEvents(events)

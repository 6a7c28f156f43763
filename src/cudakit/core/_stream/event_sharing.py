"""Names an event to other processes."""

from __future__ import annotations

from dataclasses import dataclass

from cudakit.bindings.driver import CUipcEventHandle

from .._context.current import context_on, within
from .._native import cu
from .._native.errors import UsageError
from .._native.resource import Handle


@dataclass(frozen=True)
class IPCEventDescriptor:
    """Names an event to other processes. It pickles, and does not keep the event alive."""

    _name: bytes = b""
    _flags: int = 0

    def __post_init__(self) -> None:
        if not self._name:
            raise UsageError("Get an IPCEventDescriptor from Event.ipc_descriptor.")


def export_event(event: Handle, flags: int) -> IPCEventDescriptor:
    if isinstance(event.parent, IPCEventDescriptor):  # Only the process that made an event can export it.
        return event.parent
    with within(event.context):
        return IPCEventDescriptor(bytes(cu.cuIpcGetEventHandle(event.value)), flags)


def import_event(descriptor: object) -> Handle:
    if not isinstance(descriptor, IPCEventDescriptor):
        raise TypeError(f"expected an event's ipc_descriptor, not {type(descriptor).__name__}")
    name = CUipcEventHandle()
    name.reserved = descriptor._name
    with within(context := context_on(-1)):
        return Handle(cu.cuIpcOpenEventHandle(name), "cuEventDestroy", descriptor, context)

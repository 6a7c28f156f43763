"""NVML, which monitors and manages GPUs. Call init_v2() first. A failing call raises a kind of NvmlError."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine, _errors, _library, _numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from cudakit.bindings._generated import nvml_api as _api
    from cudakit.bindings._generated.nvml_api import *  # noqa: F403

_TOO_SMALL = 7


class NvmlError(_errors.StatusError):
    """A call of NVML failed. `status` is a value of Return, and each has a subclass: NotSupportedError."""

    _statuses = "Return"

    def _explain(self) -> str:
        try:
            return str(_nvml["error_string"](self.status))
        except RuntimeError:  # unpickled on a machine with no NVML
            return super()._explain()


_nvml = _library.Library(globals(), "i32", NvmlError._raise, _TOO_SMALL)
_nvml.error, NvmlError._library = NvmlError, _nvml


def check_status(status: int) -> int:
    """Returns 0 for a success, and raises the error of any other status."""
    return NvmlError._raise(status) if status else 0


def check_status_size(status: int) -> int:
    """Like check_status, but a buffer that was too small is no error."""
    return 0 if status == _TOO_SMALL else check_status(status)


def _field_values(values: Any) -> Any:
    array = values
    if not isinstance(values, _nvml["FieldValue"]):
        wanted = list(values)
        array = _nvml["FieldValue"](len(wanted))
        for field, entry in zip(array, wanted, strict=True):
            if isinstance(entry, _engine.Struct):
                raise _engine.NumberError(f"expected a field's id or (id, scope), not {type(entry).__name__}")
            field.field_id, field.scope_id = entry if isinstance(entry, tuple | list) else (entry, 0)
    return array


def device_get_field_values(
    device: int, values: _api.FieldValue | Sequence[int | tuple[int, int]]
) -> _api.FieldValue:
    """Reads fields, given as ids, (id, scope) pairs or a FieldValue. Each has its status in `nvml_return`."""
    array: _api.FieldValue = _field_values(values)
    for field in array:
        field.nvml_return = _nvml["Return"].ERROR_UNKNOWN
    if len(array):
        _nvml["_device_get_field_values"](device, len(array), array)
    return array


def device_clear_field_values(device: int, values: _api.FieldValue | Sequence[int | tuple[int, int]]) -> None:
    """Resets fields, given as in device_get_field_values."""
    if len(array := _field_values(values)):
        _nvml["_device_clear_field_values"](device, len(array), array)


def device_get_handle_by_uuidv(type: int, uuid: bytes) -> int:
    """The device with a UUID: text for UUIDType.ASCII, or 16 bytes for UUIDType.BINARY."""
    request = _nvml.new("UUID_v1", type=type)
    if type == _nvml["UUIDType"].BINARY:
        request.value.bytes = uuid
    else:
        request.value.str = uuid
    return int(_nvml["_device_get_handle_by_uuidv"](request))


def device_get_supported_performance_states(device: int) -> list[int]:
    """The values of Pstates that the device has."""
    states, codec = _nvml["Pstates"], _nvml.codec("i32")
    count = len(states) - 1
    array = _codecs.pack(codec, [states.PSTATE_UNKNOWN] * count)
    _nvml["_device_get_supported_performance_states"](device, array, count * codec.size)
    found = (state for state in _codecs.unpack(codec, array, count) if state != states.PSTATE_UNKNOWN)
    return _numbers.Numbers(found, "u32")


def device_read_prm_counters_v1(device: int, counters: _api.PRMCounter_v1) -> _api.PRMCounter_v1:
    """Fills in the values of the counters, and returns them."""
    _nvml["_device_read_prm_counters_v1"](device, _nvml.new("PRMCounterList_v1", counters=counters))
    return counters


def device_read_write_prm_v1(device: int, in_data: bytes) -> tuple[int, bytes]:
    """Reads or writes a port register, encoded as TLV. Returns (the operation's status, the reply)."""
    request = _nvml.new("PRMTLV_v1", in_data=in_data, data_size=len(in_data))
    _nvml["_device_read_write_prm_v1"](device, request)
    return request.status, request.out_data[: request.data_size].tobytes()


def event_set_get_context_data_v1(set: int, index: int) -> bytes:
    """The payload of one context record of the event that the set last returned."""
    size = _nvml["event_set_get_context_info_v1"](set, index).data_size
    payload = _engine.block(size)
    request = _nvml.new("EventSetGetContextData_v1", index=index, data_=payload, data_size=size)
    _nvml["_event_set_get_context_data_v1"](set, request)
    return bytes(payload)[: request.data_size]


def system_event_set_wait(event_set: int, timeout_ms: int, buffer_size: int) -> _api.SystemEventData_v1:
    """Waits for system events, and returns at most `buffer_size` of them. Raises TimeoutError."""
    events = _nvml["SystemEventData_v1"](buffer_size)
    request = _nvml.new("SystemEventSetWaitRequest_v1", set=event_set, timeoutms=timeout_ms, data_=events)
    _nvml["_system_event_set_wait"](request)
    received: _api.SystemEventData_v1 = events[: request.num_event]
    return received


def _metadata(function: str, name: str, owner: int) -> Any:
    """Reads a struct that ends in opaque data. NVML reports its size when it is called without a buffer."""
    cls, codec, size = _nvml[name], _nvml.codec("u32"), _engine.block(4)
    try:
        _nvml[function](owner, None, size)
    except NvmlError as error:
        check_status_size(error.status)
    memory = _engine.block(max(codec.load(size), cls._codec.size))
    _nvml[function](owner, memory, size)
    return _engine.view(cls, memory, 0, cls._codec.size)


def device_get_vgpu_metadata(device: int) -> _api.VgpuPgpuMetadata:
    """What get_vgpu_compatibility needs to know of a physical GPU."""
    metadata: _api.VgpuPgpuMetadata = _metadata("_device_get_vgpu_metadata", "VgpuPgpuMetadata", device)
    return metadata


def vgpu_instance_get_metadata(vgpu_instance: int) -> _api.VgpuMetadata:
    """What get_vgpu_compatibility needs to know of a running vGPU."""
    metadata: _api.VgpuMetadata = _metadata("_vgpu_instance_get_metadata", "VgpuMetadata", vgpu_instance)
    return metadata

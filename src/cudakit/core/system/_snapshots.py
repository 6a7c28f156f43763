"""Groups of figures that NVML gives in one call. Each holds the values of that moment."""

from __future__ import annotations

from typing import Any, NamedTuple

from cudakit.bindings import nvml

_ABSENT_INSTANCE = 0xFFFFFFFF


class MemoryInfo(NamedTuple):
    """Device memory, in bytes. `reserved` is what the driver and the firmware keep."""

    total: int
    free: int
    used: int
    reserved: int


class BAR1MemoryInfo(NamedTuple):
    """The window through which the host and other PCIe devices reach device memory, in bytes."""

    total: int
    free: int
    used: int


class Utilization(NamedTuple):
    """The percentages of the last sample period in which a kernel ran, and in which memory was in use."""

    gpu: int
    memory: int


class DeviceAttributes(NamedTuple):
    """The engines and memory of a MIG device."""

    multiprocessor_count: int
    shared_copy_engine_count: int
    shared_decoder_count: int
    shared_encoder_count: int
    shared_jpeg_count: int
    shared_ofa_count: int
    gpu_instance_slice_count: int
    compute_instance_slice_count: int
    memory_size_mb: int


class RepairStatus(NamedTuple):
    """Whether a faulty memory channel, or a faulty pair of multiprocessors, will be replaced at the next reset."""

    channel_repair_pending: bool
    tpc_repair_pending: bool


class ProcessInfo:
    """A process that has a CUDA context on a device."""

    def __init__(self, struct: Any) -> None:
        self._struct = struct

    @property
    def pid(self) -> int:
        """Its id. Inside a container, this may be the id that the host knows it by."""
        return int(self._struct.pid)

    @property
    def used_gpu_memory(self) -> int:
        """The device memory that it holds, in bytes."""
        return int(self._struct.used_gpu_memory)

    @property
    def gpu_instance_id(self) -> int:
        """Its GPU instance. NotSupportedError unless it runs on a MIG device."""
        return _instance(self._struct.gpu_instance_id)

    @property
    def compute_instance_id(self) -> int:
        """Its compute instance. NotSupportedError unless it runs on a MIG device."""
        return _instance(self._struct.compute_instance_id)

    def __repr__(self) -> str:
        return f"ProcessInfo(pid={self.pid}, used_gpu_memory={self.used_gpu_memory})"


def _instance(number: int) -> int:
    if number == _ABSENT_INSTANCE:
        raise nvml.NotSupportedError(nvml.Return.ERROR_NOT_SUPPORTED)
    return int(number)


def copier(kind: Any, spelling: str = "{}", convert: type = int) -> Any:
    """A function that makes such a snapshot from NVML's struct, whose members are so spelt."""
    return lambda struct: kind(*(convert(getattr(struct, spelling.format(field))) for field in kind._fields))

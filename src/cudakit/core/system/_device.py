"""One GPU, or one MIG instance, as NVML sees it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from cudakit.bindings import nvml

from .._native.arguments import wrong_type
from .._native.driver import NO_DEVICE
from .._native.errors import CUDAError
from .._native.platform import LONG_BYTES
from ._clocks import PSTATES, ClockInfo, GpuDynamicPstatesUtilization, utilizations_of
from ._cooling import CoolerInfo, FanInfo, Temperature, cooler_of
from ._events import DeviceEvents
from ._fields import FieldValue, FieldValues
from ._links import NvlinkInfo, PciInfo
from ._machine import get_num_devices
from ._nvml import Part, call, code_of, member_of, members_of, reading
from ._snapshots import (
    BAR1MemoryInfo,
    DeviceAttributes,
    MemoryInfo,
    ProcessInfo,
    RepairStatus,
    Utilization,
    copier,
)
from .typing import (
    AddressingMode,
    AffinityScope,
    ClocksEventReasons,
    ClockType,
    DeviceArch,
    EventType,
    FieldId,
    GpuP2PCapsIndex,
    GpuP2PStatus,
    GpuTopologyLevel,
    InforomObject,
)

if TYPE_CHECKING:
    from .._device.device import Device as CudaDevice

_UUID_PREFIXES = ("GPU-", "MIG-", "DLA-")
# In the order of BrandType.
_BRANDS = (
    *("Unknown", "Quadro", "Tesla", "NVS", "GRID", "GeForce", "Titan"),
    *("NVIDIA vApps", "NVIDIA VPC", "NVIDIA VCS", "NVIDIA VWS", "NVIDIA vGaming"),
    *("Quadro RTX", "NVIDIA RTX", "NVIDIA", "GeForce RTX", "Titan RTX"),
    *("NVIDIA DLA", "NVIDIA vGameDev", "NVIDIA NPU"),
)
_reasons = partial(members_of, ClocksEventReasons)


class Device(Part):
    """A GPU, found by exactly one of its NVML index, its UUID and its PCI address.

    NVML's index is not CUDA's ordinal: go between the two with `to_cuda_device` and `core.Device.to_system_device`.
    Each property asks the driver anew, and raises NotSupportedError if this GPU has no such thing.
    """

    index: int = reading("index", "Its place in NVML's list, which may change at a reboot.")
    uuid: str = reading("uuid", 'Its UUID, usually after "GPU-" or "MIG-".')
    uuid_without_prefix: str = reading(
        "uuid",
        "Its UUID as CUDA writes it.",
        lambda uuid: uuid[4:] if uuid.startswith(_UUID_PREFIXES) else uuid,
    )
    pci_bus_id: str = reading("pci_info_v3", "Its PCI address.", lambda info: info.bus_id)
    name: str = reading("name", "Its product name.")
    brand: str = reading(
        "brand", "Its product line.", lambda code: _BRANDS[code if code < len(_BRANDS) else 0]
    )
    arch: DeviceArch = reading(
        "architecture",
        "Its architecture.",
        lambda code: DeviceArch(code if code in DeviceArch else DeviceArch.UNKNOWN),
    )
    cuda_compute_capability: tuple[int, int] = reading(
        "cuda_compute_capability", "Its version, such as (9, 0)."
    )
    serial: str = reading("serial", "The serial number of its board.")
    module_id: int = reading("module_id", "Its place on a baseboard, or 0 if it is not on one.")
    minor_number: int = reading("minor_number", "The N of its /dev/nvidiaN.")
    numa_node_id: int = reading("numa_node_id", "Its NUMA node, on a machine where a GPU is one.")
    attributes: DeviceAttributes = reading(
        "attributes_v2", "The share of a MIG device.", copier(DeviceAttributes)
    )
    addressing_mode: AddressingMode | None = reading(
        "addressing_mode",
        "How it reaches pageable host memory, or None if it cannot.",
        lambda mode: member_of(AddressingMode, mode.value),
    )
    is_c2c_enabled: bool = reading(
        "c2c_mode_info_v",
        "Whether its chip-to-chip link to the CPU is on.",
        lambda info: bool(info.is_c2c_enabled),
    )
    is_display_connected: bool = reading("display_mode", "Whether a monitor is plugged in.", bool)
    is_display_active: bool = reading("display_active", "Whether it holds a screen, shown or not.", bool)

    memory_info: MemoryInfo = reading("memory_info_v2", "Its memory.", copier(MemoryInfo))
    bar1_memory_info: BAR1MemoryInfo = reading(
        "bar1_memory_info", "Its memory's window on the PCI bus.", copier(BAR1MemoryInfo, "bar1_{}")
    )
    repair_status: RepairStatus = reading(
        "repair_status", "The repairs that wait for a reset.", copier(RepairStatus, "b_{}", bool)
    )
    utilization: Utilization = reading("utilization_rates", "How busy it is.", copier(Utilization))
    compute_running_processes: list[ProcessInfo] = reading(
        "compute_running_processes_v3",
        "Those with a CUDA context on it.",
        lambda structs: list(map(ProcessInfo, structs)),
    )

    performance_state: int | None = reading(
        "performance_state",
        "From 0, the fastest, to 15; None if unknown.",
        lambda p: p if p in PSTATES else None,
    )
    supported_pstates: list[int] = reading(
        "supported_performance_states", "The performance states that it has."
    )
    dynamic_pstates_info: tuple[GpuDynamicPstatesUtilization, ...] = reading(
        "dynamic_pstates_info", "The loads that choose its performance state.", utilizations_of
    )
    is_auto_boosted_clocks_enabled: tuple[bool, bool] = reading(
        "auto_boosted_clocks_enabled",
        "Whether clocks boost now, and by default.",
        lambda both: tuple(map(bool, both)),
    )
    current_clock_event_reasons: list[ClocksEventReasons] = reading(
        "current_clocks_event_reasons", "Why its clocks are held down now.", _reasons
    )
    supported_clock_event_reasons: list[ClocksEventReasons] = reading(
        "supported_clocks_event_reasons", "The reasons that it can give.", _reasons
    )
    num_fans: int = reading("num_fans", "How many fans it has.")
    cooler: CoolerInfo = reading("cooler_info", "Its first cooler.", cooler_of)

    def __init__(
        self,
        index: int | None = None,
        *,
        uuid: bytes | str | None = None,
        pci_bus_id: bytes | str | None = None,
    ) -> None:
        if sum(key is not None for key in (index, uuid, pci_bus_id)) != 1:
            raise ValueError("give exactly one of index, uuid and pci_bus_id")
        if uuid is not None:
            super().__init__(_handle_with_uuid(os.fsdecode(uuid)))
        elif pci_bus_id is not None:
            super().__init__(call("device_get_handle_by_pci_bus_id_v2", pci_bus_id))
        else:
            super().__init__(call("device_get_handle_by_index_v2", index))

    @classmethod
    def _of(cls, handle: int) -> Device:
        device = cls.__new__(cls)
        device._subject = (handle,)
        return device

    @classmethod
    def get_device_count(cls) -> int:
        """How many GPUs the machine has."""
        return get_num_devices()

    @classmethod
    def get_all_devices(cls) -> Iterator[Device]:
        """Each GPU of the machine, in NVML's order."""
        return map(cls, range(get_num_devices()))

    @classmethod
    def get_all_devices_with_cpu_affinity(cls, cpu_index: int) -> Iterator[Device]:
        """The GPUs that are near a CPU."""
        return map(cls._of, call("system_get_topology_gpu_set", cpu_index))

    def to_cuda_device(self) -> CudaDevice:
        """The `core.Device` with its UUID. RuntimeError if CUDA cannot see it."""
        from .._context.devices import device_at, device_count

        uuid = self.uuid_without_prefix
        try:
            visible = tuple(map(device_at, range(device_count())))
        except CUDAError as error:
            if error.status != NO_DEVICE:
                raise
            visible = ()
        for device in visible:
            if device.uuid == uuid:
                return device
        raise RuntimeError(f"CUDA does not see {self.uuid}: CUDA_VISIBLE_DEVICES hides it, or MIG divides it")

    @property
    def is_persistence_mode_enabled(self) -> bool:
        """Whether the driver stays loaded when nothing uses the GPU. Setting it needs root."""
        return bool(self._get("persistence_mode"))

    @is_persistence_mode_enabled.setter
    def is_persistence_mode_enabled(self, is_enabled: bool) -> None:
        self._call("set_persistence_mode", int(bool(is_enabled)))

    @property
    def temperature(self) -> Temperature:
        """Its sensors and thresholds."""
        return Temperature(*self._subject)

    @property
    def pci_info(self) -> PciInfo:
        """Its PCI address and link."""
        return PciInfo(*self._subject)

    @property
    def inforom(self) -> InforomInfo:
        """The non-volatile memory of its board."""
        return InforomInfo(*self._subject)

    @property
    def mig(self) -> MigInfo:
        """Its division into instances."""
        return MigInfo(*self._subject)

    def get_clock(self, clock_type: ClockType | str) -> ClockInfo:
        """One of its clocks."""
        return ClockInfo(*self._subject, code_of(ClockType, clock_type, "clock_type"))

    def get_fan(self, fan: int = 0) -> FanInfo:
        """One of its fans. ValueError if there is no such fan."""
        count = self.num_fans
        if not 0 <= fan < count:
            raise ValueError(f"there is no fan {fan}: the device has {count}")
        return FanInfo(*self._subject, fan)

    def get_nvlink_count(self) -> int:
        """How many NVLinks it has."""
        return int(self.get_field_values([FieldId.DEV_NVLINK_LINK_COUNT])[0].value)

    def get_nvlink(self, link: int) -> NvlinkInfo:
        """One of its NVLinks. ValueError if there is no such link."""
        count = self.get_nvlink_count()
        if not 0 <= link < count:
            raise ValueError(f"there is no NVLink {link}: the device has {count}")
        return NvlinkInfo(self, link)

    def get_nvlinks(self) -> Iterator[NvlinkInfo]:
        """Each of its NVLinks."""
        return (NvlinkInfo(self, link) for link in range(self.get_nvlink_count()))

    def get_topology_nearest_gpus(self, level: GpuTopologyLevel | str) -> Iterator[Device]:
        """The other GPUs that are no further away than `level`."""
        return map(self._of, self._get("topology_nearest_gpus", code_of(GpuTopologyLevel, level, "level")))

    def get_memory_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """The NUMA nodes whose memory is nearest."""
        return self._nearest("memory_affinity", scope)

    def get_cpu_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """The CPUs that are nearest."""
        return self._nearest("cpu_affinity_within_scope", scope)

    def _nearest(self, what: str, scope: AffinityScope | str) -> list[int]:
        bits = 8 * LONG_BYTES
        words = self._get(what, -(-(os.cpu_count() or 1) // bits), code_of(AffinityScope, scope, "scope"))
        return [
            bits * place + bit for place, word in enumerate(words) for bit in range(bits) if word >> bit & 1
        ]

    def set_cpu_affinity(self) -> None:
        """Binds this thread to the CPUs that are nearest."""
        self._call("set_cpu_affinity")

    def clear_cpu_affinity(self) -> None:
        """Lets this thread run on any CPU."""
        self._call("clear_cpu_affinity")

    def get_field_values(self, field_ids: Sequence[int | tuple[int, int]]) -> FieldValues:
        """Reads fields, each given as a FieldId or as a pair of one and a scope, such as a link's number."""
        return FieldValues(map(FieldValue, self._get("field_values", field_ids)))

    def clear_field_values(self, field_ids: Sequence[int | tuple[int, int]]) -> None:
        """Resets counters, given as in `get_field_values`."""
        self._call("clear_field_values", field_ids)

    def get_supported_event_types(self) -> list[EventType]:
        """The events that `register_events` takes."""
        return members_of(EventType, self._get("supported_event_types"))

    def register_events(self, events: EventType | str | list[EventType | str]) -> DeviceEvents:
        """Starts to note such events. Linux only."""
        return DeviceEvents(self, events)

    def __eq__(self, other: object) -> bool:
        return self._subject == other._subject if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._subject)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Device, uuid=self.uuid), ()  # A handle is an address in this process.

    def __repr__(self) -> str:
        return f"<system.Device {self.uuid} ({self.name})>"


class InforomInfo(Part):
    """The non-volatile memory of a board."""

    image_version: str = reading("inforom_image_version", "The version of all its contents.")
    configuration_checksum: int = reading("inforom_configuration_checksum", "Equal for boards set up alike.")
    board_part_number: str = reading("board_part_number", "The board's part number.")
    bbx_flush_time: tuple[int, int] = reading(
        "last_bbx_flush_time", "When its black box was last written, and for how many microseconds."
    )

    def get_version(self, inforom: InforomObject | str) -> str:
        """The version of one of its parts."""
        return str(self._get("inforom_version", code_of(InforomObject, inforom, "inforom")))

    def validate(self) -> None:
        """Raises CorruptedInforomError if its checksums are wrong."""
        self._call("validate_inforom")


class MigInfo(Part):
    """How a GPU is divided into instances, each of which is a Device."""

    pending_mode: bool = reading(
        "mig_mode", "Whether MIG will be on after a reset.", lambda modes: bool(modes[1])
    )
    device_count: int = reading("max_mig_device_count", "The most instances that it can have now.")
    parent: Device = reading("device_handle_from_mig_device_handle", "The GPU of an instance.", Device._of)

    @property
    def is_mig_device(self) -> bool:
        """Whether this is an instance, and not a whole GPU."""
        return bool(self._call("is_mig_device_handle"))

    @property
    def mode(self) -> bool:
        """Whether MIG is on. Setting it needs root, and may take a reset."""
        return bool(self._get("mig_mode")[0])

    @mode.setter
    def mode(self, is_enabled: bool) -> None:
        self._call("set_mig_mode", int(bool(is_enabled)))

    def get_device_by_index(self, index: int) -> Device:
        """One instance. NotFoundError if that place is empty."""
        return Device._of(self._get("mig_device_handle_by_index", index))

    def get_all_devices(self) -> Iterator[Device]:
        """Each instance that exists."""
        for index in range(self.device_count):
            with suppress(nvml.NotFoundError):
                yield self.get_device_by_index(index)


def get_topology_common_ancestor(device1: Device, device2: Device) -> GpuTopologyLevel | None:
    """How far apart two GPUs are."""
    _check_devices(device1, device2)
    return member_of(GpuTopologyLevel, device1._get("topology_common_ancestor", *device2._subject))


def get_p2p_status(device1: Device, device2: Device, index: GpuP2PCapsIndex | str) -> GpuP2PStatus:
    """Whether the first GPU can do what `index` names with the second."""
    _check_devices(device1, device2)
    code = device1._get("p2p_status", *device2._subject, code_of(GpuP2PCapsIndex, index, "index"))
    return member_of(GpuP2PStatus, code) or GpuP2PStatus.UNKNOWN


def _check_devices(*devices: object) -> None:
    for number, device in enumerate(devices, 1):
        if not isinstance(device, Device):
            raise wrong_type(f"device{number}", "a system.Device", device)


def _handle_with_uuid(uuid: str) -> int:
    # CUDA writes a UUID bare, whatever kind of device it is.
    for prefix in () if uuid.startswith(_UUID_PREFIXES) else _UUID_PREFIXES:
        with suppress(nvml.NotFoundError, nvml.InvalidArgumentError):
            return int(call("device_get_handle_by_uuid", prefix + uuid))
    return int(call("device_get_handle_by_uuid", uuid))

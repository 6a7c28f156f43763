"""How a device is connected: PCIe and NVLink."""

from __future__ import annotations

from operator import attrgetter, index
from typing import TYPE_CHECKING, ClassVar

from cudakit.bindings import nvml

from ._nvml import Part, reading

if TYPE_CHECKING:
    from ._device import Device

_INFO, _COUNTER = "pci_info_ext", nvml.PcieUtilCounter


class PciInfo(Part):
    """A device's place on the PCI bus, and its link."""

    bus_id: str = reading(_INFO, "Its address, as domain:bus:device.function.", attrgetter("bus_id"))
    domain: int = reading(_INFO, "The domain of its address.", attrgetter("domain"))
    bus: int = reading(_INFO, "The bus of its address.", attrgetter("bus"))
    device: int = reading(_INFO, "Its number on that bus.", attrgetter("device_"))
    vendor_id: int = reading(_INFO, "Its maker's id.", lambda info: info.pci_device_id & 0xFFFF)
    device_id: int = reading(_INFO, "Its model's id.", lambda info: info.pci_device_id >> 16)
    subsystem_id: int = reading(_INFO, "Its board's id.", attrgetter("pci_sub_system_id"))
    base_class: int = reading(_INFO, "Its PCI class.", attrgetter("base_class"))
    sub_class: int = reading(_INFO, "Its PCI subclass.", attrgetter("sub_class"))
    link_generation: int = reading("max_pcie_link_generation", "The newest that both it and the host have.")
    max_link_generation: int = reading("gpu_max_pcie_link_generation", "The newest that the GPU has.")
    current_link_generation: int = reading(
        "curr_pcie_link_generation", "The one in use, which drops when idle."
    )
    max_link_width: int = reading("max_pcie_link_width", "The most lanes that both it and the host have.")
    current_link_width: int = reading("curr_pcie_link_width", "The lanes in use.")
    rx_throughput: int = reading("pcie_throughput", "KB/s received, over 20 ms.", None, _COUNTER.RX_BYTES)
    tx_throughput: int = reading("pcie_throughput", "KB/s sent, over 20 ms.", None, _COUNTER.TX_BYTES)
    replay_counter: int = reading("pcie_replay_counter", "How many packets had to be sent again.")


def _version_of(code: int) -> tuple[int, int]:
    if not code or code not in nvml.NvlinkVersion:
        raise RuntimeError(f"NVML gives no known version for this link, but the code {code}")
    _, major, minor = nvml.NvlinkVersion(code).name.split("_")
    return int(major), int(minor)


class NvlinkInfo(Part):
    """One NVLink of a device.

    Attributes:
        max_links: The reference's fixed number. `Device.get_nvlink_count` gives one device's.
    """

    max_links: ClassVar[int] = nvml.NVLINK_MAX_LINKS
    version: tuple[int, int] = reading("nvlink_version", "Its version, such as (4, 0).", _version_of)
    state: bool = reading("nvlink_state", "Whether it is active.", bool)

    def __init__(self, device: Device, link: int) -> None:
        super().__init__(*device._subject, index(link))

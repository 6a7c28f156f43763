"""The enums of memory's options. Wherever one is taken, so is its value as a str."""

from enum import StrEnum
from typing import SupportsInt, TypeAlias

DevicePointerType: TypeAlias = SupportsInt | None


class ManagedMemoryLocationType(StrEnum):
    """Where a managed pool prefers its memory to be."""

    DEVICE = "device"
    HOST = "host"
    HOST_NUMA = "host_numa"


class MemcpySrcAccessOrder(StrEnum):
    """When a copy may read its source: in stream order, only before the call returns, or at any time."""

    STREAM = "stream"
    DURING_API_CALL = "during_api_call"
    ANY = "any"


class MemcpyOverlapMode(StrEnum):
    """Whether a copy should try to run beside kernels. It is a hint."""

    DEFAULT = "default"
    PREFER_OVERLAP_WITH_COMPUTE = "prefer_overlap_with_compute"


class VirtualMemoryAccessType(StrEnum):
    """What a device may do with mapped memory."""

    READ_WRITE = "rw"
    READ = "r"


class VirtualMemoryAllocationType(StrEnum):
    """The kind of physical memory. The driver can map only PINNED."""

    PINNED = "pinned"
    MANAGED = "managed"


class VirtualMemoryGranularityType(StrEnum):
    """What sizes are rounded up to: the least that works, or what is fastest."""

    MINIMUM = "minimum"
    RECOMMENDED = "recommended"


class VirtualMemoryHandleType(StrEnum):
    """How physical memory is named to other processes."""

    POSIX_FD = "posix_fd"
    WIN32_KMT = "win32_kmt"
    FABRIC = "fabric"


class VirtualMemoryLocationType(StrEnum):
    """Where physical memory is. The driver cannot allocate at HOST_NUMA_CURRENT."""

    DEVICE = "device"
    HOST = "host"
    HOST_NUMA = "host_numa"
    HOST_NUMA_CURRENT = "host_numa_current"

"""The enums of `core.system`. Wherever one is taken, so is its value, such as "sm" for `ClockType.SM`."""

from enum import StrEnum, auto

from cudakit.bindings.nvml import DeviceArch, FieldId

__all__ = [
    "AddressingMode",
    "AffinityScope",
    "ClockId",
    "ClockType",
    "ClocksEventReasons",
    "CoolerControl",
    "CoolerTarget",
    "DeviceArch",
    "EventType",
    "FanControlPolicy",
    "FieldId",
    "GpuP2PCapsIndex",
    "GpuP2PStatus",
    "GpuTopologyLevel",
    "InforomObject",
    "SystemEventType",
    "TemperatureThresholds",
    "ThermalController",
    "ThermalTarget",
]


class AddressingMode(StrEnum):
    """How a GPU reaches the host's pageable memory: through the kernel, or through the hardware."""

    HMM = auto()
    ATS = auto()


class AffinityScope(StrEnum):
    """Whether nearness is judged by NUMA node or by processor socket."""

    NODE = auto()
    SOCKET = auto()


class ClockId(StrEnum):
    """Which rate of a clock is read."""

    CURRENT = auto()
    CUSTOMER_BOOST_MAX = auto()


class ClockType(StrEnum):
    """The clocks of a GPU."""

    GRAPHICS = auto()
    SM = auto()
    MEMORY = auto()
    VIDEO = auto()


class ClocksEventReasons(StrEnum):
    """Why clocks are held below their highest rates."""

    NONE = auto()
    GPU_IDLE = auto()
    APPLICATIONS_CLOCKS_SETTING = auto()
    SW_POWER_CAP = auto()
    HW_SLOWDOWN = auto()
    SYNC_BOOST = auto()
    SW_THERMAL_SLOWDOWN = auto()
    HW_THERMAL_SLOWDOWN = auto()
    HW_POWER_BRAKE_SLOWDOWN = auto()
    DISPLAY_CLOCK_SETTING = auto()
    BOARD_LIMIT = auto()
    RELIABILITY = auto()


class CoolerControl(StrEnum):
    """Whether a cooler is only on or off, or has a range."""

    TOGGLE = auto()
    VARIABLE = auto()


class CoolerTarget(StrEnum):
    """What a cooler cools."""

    NONE = auto()
    GPU = auto()
    MEMORY = auto()
    POWER_SUPPLY = auto()


class EventType(StrEnum):
    """What can happen to a GPU."""

    NONE = auto()
    SINGLE_BIT_ECC_ERROR = auto()
    DOUBLE_BIT_ECC_ERROR = auto()
    PSTATE = auto()
    XID_CRITICAL_ERROR = auto()
    CLOCK = auto()
    POWER_SOURCE_CHANGE = auto()
    MIG_CONFIG_CHANGE = auto()
    SINGLE_BIT_ECC_ERROR_STORM = auto()
    DRAM_RETIREMENT_EVENT = auto()
    DRAM_RETIREMENT_FAILURE = auto()
    NON_FATAL_POISON_ERROR = auto()
    FATAL_POISON_ERROR = auto()
    GPU_UNAVAILABLE_ERROR = auto()
    GPU_RECOVERY_ACTION = auto()


class FanControlPolicy(StrEnum):
    """What sets a fan's speed."""

    TEMPERATURE_CONTROLLED = auto()
    MANUAL = auto()


class GpuP2PCapsIndex(StrEnum):
    """What one GPU may be able to do with another directly."""

    READ = auto()
    WRITE = auto()
    NVLINK = auto()
    ATOMICS = auto()
    PCI = auto()
    PROP = auto()
    UNKNOWN = auto()


class GpuP2PStatus(StrEnum):
    """Whether two GPUs can work with each other directly, or why not."""

    OK = "ok"
    CHIPSET_NOT_SUPPORTED = "chipset not supported"
    GPU_NOT_SUPPORTED = "GPU not supported"
    IOH_TOPOLOGY_NOT_SUPPORTED = "IOH topology not supported"
    DISABLED_BY_REGKEY = "disabled by regkey"
    NOT_SUPPORTED = "not supported"
    UNKNOWN = "unknown"


class GpuTopologyLevel(StrEnum):
    """How far apart two GPUs are: one board, one or several PCIe switches, a host bridge, a NUMA node, or more."""

    INTERNAL = auto()
    SINGLE = auto()
    MULTIPLE = auto()
    HOSTBRIDGE = auto()
    NODE = auto()
    SYSTEM = auto()


class InforomObject(StrEnum):
    """The parts of a board's InfoROM."""

    OEM = auto()
    ECC = auto()
    POWER = auto()
    DEN = auto()


class SystemEventType(StrEnum):
    """A GPU leaves or joins the driver."""

    UNBIND = auto()
    BIND = auto()


class TemperatureThresholds(StrEnum):
    """The temperatures at which a GPU acts."""

    SHUTDOWN = auto()
    SLOWDOWN = auto()
    MEM_MAX = auto()
    GPU_MAX = auto()
    ACOUSTIC_MIN = auto()
    ACOUSTIC_CURR = auto()
    ACOUSTIC_MAX = auto()
    GPS_CURR = auto()


class ThermalController(StrEnum):
    """The chip that reads a temperature sensor."""

    GPU_INTERNAL = auto()
    ADM1032 = auto()
    ADT7461 = auto()
    MAX6649 = auto()
    MAX1617 = auto()
    LM99 = auto()
    LM89 = auto()
    LM64 = auto()
    G781 = auto()
    ADT7473 = auto()
    SBMAX6649 = auto()
    VBIOSEVT = auto()
    OS = auto()
    NVSYSCON_CANOAS = auto()
    NVSYSCON_E551 = auto()
    MAX6649R = auto()
    ADT7473S = auto()
    UNKNOWN = auto()


class ThermalTarget(StrEnum):
    """What a temperature sensor measures."""

    NONE = auto()
    GPU = auto()
    MEMORY = auto()
    POWER_SUPPLY = auto()
    BOARD = auto()
    VCD_BOARD = auto()
    VCD_INLET = auto()
    VCD_OUTLET = auto()
    ALL = auto()

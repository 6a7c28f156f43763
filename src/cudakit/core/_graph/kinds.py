"""The kinds of graph memory and of conditional nodes."""

from enum import StrEnum


class GraphMemoryType(StrEnum):
    """Where an allocation node's memory is: on a device, pinned on the host, or moved between them on demand."""

    DEVICE = "device"
    HOST = "host"
    MANAGED = "managed"


class GraphConditionalType(StrEnum):
    """What a conditional node does with its condition. The order is the driver's."""

    IF = "if"
    WHILE = "while"
    SWITCH = "switch"

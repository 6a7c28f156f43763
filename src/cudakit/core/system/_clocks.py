"""Clock rates and performance states."""

from __future__ import annotations

from operator import index
from typing import Any, NamedTuple

from ._nvml import Part, code_of
from .typing import ClockId

PSTATES = range(16)


class ClockOffsets(NamedTuple):
    """How far a clock is shifted from its usual rate, and how far it can be."""

    clock_offset_mhz: int
    min_offset_mhz: int
    max_offset_mhz: int


class GpuDynamicPstatesUtilization(NamedTuple):
    """How busy a part of the GPU was in the last second, and the percentages that raise and lower its state."""

    is_present: bool
    percentage: int
    inc_threshold: int
    dec_threshold: int


class ClockInfo(Part):
    """One clock of a device. A performance state runs from 0, the fastest, to 15."""

    def get_current_mhz(self, clock_id: ClockId | str = ClockId.CURRENT) -> int:
        """Its present rate, or the one that `clock_id` names."""
        return int(self._get("clock", code_of(ClockId, clock_id, "clock_id")))

    def get_max_mhz(self) -> int:
        """Its highest rate."""
        return int(self._get("max_clock_info"))

    def get_max_customer_boost_mhz(self) -> int:
        """The highest rate that the board's maker lets it boost to."""
        return int(self._get("max_customer_boost_clock"))

    def get_min_max_clock_of_pstate_mhz(self, pstate: int) -> tuple[int, int]:
        """Its lowest and highest rates in a performance state."""
        lowest, highest = self._get("min_max_clock_of_p_state", _checked(pstate))
        return lowest, highest

    def get_offsets(self, pstate: int) -> ClockOffsets:
        """Its offset in a performance state."""
        struct = self._get("clock_offsets", _checked(pstate))
        return ClockOffsets(
            struct.clock_offset_m_hz, struct.min_clock_offset_m_hz, struct.max_clock_offset_m_hz
        )


def utilizations_of(struct: Any) -> tuple[GpuDynamicPstatesUtilization, ...]:
    return tuple(
        GpuDynamicPstatesUtilization(
            bool(each.b_is_present), each.percentage, each.inc_threshold, each.dec_threshold
        )
        for each in struct.utilization
    )


def _checked(pstate: int) -> int:
    if index(pstate) not in PSTATES:
        raise ValueError(f"pstate must be from 0 to 15, not {pstate}")
    return pstate

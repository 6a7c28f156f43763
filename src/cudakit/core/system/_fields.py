"""NVML's fields: some three hundred counters, of which any number are read in one call."""

from __future__ import annotations

from typing import Any

from cudakit.bindings import nvml

# The member of a value's union for each ValueType, in order.
_MEMBERS = ("d_val", "ui_val", "ul_val", "ull_val", "sll_val", "si_val", "us_val")


class FieldValue:
    """One field, as it was read.

    Attributes:
        field_id: Which field.
        scope_id: Which link or other part, for a field that has several.
        timestamp: When it was read, in microseconds since 1970.
        latency_usec: How long that took.
    """

    def __init__(self, struct: Any) -> None:
        self._struct = struct
        number = struct.field_id
        self.field_id: int = nvml.FieldId(number) if number in nvml.FieldId else number
        self.scope_id: int = struct.scope_id
        self.timestamp: int = struct.timestamp
        self.latency_usec: int = struct.latency_usec

    @property
    def value(self) -> int | float:
        """Its value. Raises the NvmlError that reading it gave, if any."""
        nvml.check_status(self._struct.nvml_return)
        number: int | float = getattr(self._struct.value, _MEMBERS[self._struct.value_type]).item()
        return number


class FieldValues(tuple[FieldValue, ...]):
    """Fields in the order that they were asked for. Each succeeds or fails by itself."""

    def validate(self) -> None:
        """Raises the NvmlError of the first that failed."""
        self.get_all_values()

    def get_all_values(self) -> list[int | float]:
        """Their values. Raises the NvmlError of the first that failed."""
        return [field.value for field in self]

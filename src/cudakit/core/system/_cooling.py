"""Temperatures, fans and coolers."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from cudakit.bindings import nvml

from ._nvml import Part, call, code_of, member_of, members_of, reading
from .typing import (
    CoolerControl,
    CoolerTarget,
    FanControlPolicy,
    TemperatureThresholds,
    ThermalController,
    ThermalTarget,
)


class ThermalSensor(NamedTuple):
    """One temperature sensor, with its range and its reading in degrees Celsius."""

    controller: ThermalController
    default_min_temp: int
    default_max_temp: int
    current_temp: int
    target: ThermalTarget


class CoolerInfo(NamedTuple):
    """How a cooler is driven, and what it cools."""

    signal_type: CoolerControl | None
    target: list[CoolerTarget]


class Temperature(Part):
    """The temperatures of a device, in degrees Celsius."""

    margin: int = reading("margin_temperature", "How far it is from being slowed down.")

    def get_sensor(self) -> int:
        """The temperature of the GPU's die."""
        # The newer call, which replaces this one, is missing from older drivers.
        return int(self._get("temperature", nvml.TemperatureSensors.TEMPERATURE_GPU))

    def get_threshold(self, threshold_type: TemperatureThresholds | str) -> int:
        """The temperature at which the GPU acts."""
        code = code_of(TemperatureThresholds, threshold_type, "threshold_type")
        return int(self._get("temperature_threshold", code))

    def get_thermal_settings(self, sensor_index: ThermalTarget | str) -> tuple[ThermalSensor, ...]:
        """The sensors of one target, or with "all" of every one."""
        settings = self._get("thermal_settings", code_of(ThermalTarget, sensor_index, "sensor_index"))
        return tuple(
            ThermalSensor(
                member_of(ThermalController, sensor.controller) or ThermalController.UNKNOWN,
                sensor.default_min_temp,
                sensor.default_max_temp,
                sensor.current_temp,
                member_of(ThermalTarget, sensor.target) or ThermalTarget.NONE,
            )
            for sensor in settings.sensor[: settings.count]
        )


class FanInfo(Part):
    """One fan. Speeds are those that it is told to run at, as percentages of the highest that is deemed quiet."""

    speed_rpm: int = reading("fan_speed_rpm", "Its speed in revolutions a minute.")
    target_speed: int = reading("target_fan_speed", "The speed that it is heading for.")
    control_policy: FanControlPolicy = reading(
        "fan_control_policy_v2", "What sets its speed.", partial(member_of, FanControlPolicy)
    )

    @property
    def speed(self) -> int:
        """Its speed. Setting it needs root, and stops it from following the temperature."""
        return int(self._get("fan_speed_v2"))

    @speed.setter
    def speed(self, speed: int) -> None:
        self._call("set_fan_speed_v2", speed)

    @property
    def min_max_speed(self) -> tuple[int, int]:
        """The lowest and highest speeds that can be set."""
        lowest, highest = call("device_get_min_max_fan_speed", self._subject[0])
        return lowest, highest

    def set_default_speed(self) -> None:
        """Lets it follow the temperature again. Needs root."""
        self._call("set_default_fan_speed_v2")


def cooler_of(struct: Any) -> CoolerInfo:
    return CoolerInfo(member_of(CoolerControl, struct.signal_type), members_of(CoolerTarget, struct.target))

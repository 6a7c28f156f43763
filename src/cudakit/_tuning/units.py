"""Figures as people read them."""


def _scaled(value: float, units: dict[str, float]) -> str:
    name, size = next((each for each in units.items() if value >= each[1] * 0.9995), [*units.items()][-1])
    value /= size
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {name}"


def duration(seconds: float) -> str:
    return _scaled(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6})


def rate(each_second: float, unit: str) -> str:
    return _scaled(each_second, {f"T{unit}/s": 1e12, f"G{unit}/s": 1e9, f"M{unit}/s": 1e6})

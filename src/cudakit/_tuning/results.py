"""What a search found, as rows, a table and a chart."""

from __future__ import annotations

import html
from collections.abc import Mapping
from typing import Any, NamedTuple

from cudakit._tuning import units

_MOST_BARS = 40


class Row(NamedTuple):
    """One candidate.

    Attributes:
        choices: Its value for each tuned parameter.
        time: Its median time in seconds, or None if it was dropped.
        reason: Why it was dropped, or None.
        runs: How often it was timed. The further a candidate is behind, the sooner that stops.
    """

    choices: dict[str, Any]
    time: float | None
    reason: str | None
    runs: int


def _short(value: object) -> str:
    return getattr(value, "__name__", None) or str(value)


def spelled(choices: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_short(value)}" for name, value in choices.items())


class Results(tuple[Row, ...]):
    """A row for each candidate, in the order that they were tried. It prints as a table, with the fastest first."""

    def _ranked(self) -> list[Row]:
        return sorted(self, key=lambda row: (row.time is None, row.time))

    def _cells(self) -> list[list[str]]:
        rows = self._ranked()
        cells = [[*rows[0].choices, "time", "ratio", "runs", "dropped because"]]
        for choices, time, reason, runs in rows:
            figures = (
                [units.duration(time), f"{time / (rows[0].time or time):.2f}", str(runs)]
                if time
                else [""] * 3
            )
            cells.append([*map(_short, choices.values()), *figures, reason or ""])
        return cells if any(row.reason for row in rows) else [[*line[:-1], ""] for line in cells]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [*(max(map(len, column)) for column in zip(*cells, strict=True))][:-1]
        return "\n".join("  ".join([*map(str.rjust, line, widths), line[-1]]).rstrip() for line in cells)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            *figures, reason = map(html.escape, cells)
            right = "".join(f"<{tag}>{cell}</{tag}>" for cell in figures)
            return f'<tr>{right}<{tag} style="text-align: left">{reason}</{tag}></tr>'

        head, *body = self._cells()
        rows = "".join(line("td", each) for each in body)
        return f"<table><thead>{line('th', head)}</thead><tbody>{rows}</tbody></table>"

    def plot(self, ax: Any = None) -> Any:
        """Draws a bar for each of the 40 fastest candidates, on matplotlib axes or new ones. Returns the axes."""
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError(
                "plot() needs matplotlib: pip install 'cudakit[plot]'", name="matplotlib"
            ) from error
        rows = self._ranked()[:_MOST_BARS]
        if ax is None:
            ax = pyplot.subplots(figsize=(8, 0.9 + 0.24 * len(rows)), layout="constrained")[1]
        times = [row.time or 0 for row in rows]
        scale, unit = (1e3, "ms") if times[0] >= 1e-3 else (1e6, "µs")
        colors = ["#1f6fb2", *["#a9c5de"] * (len(rows) - 1)]
        bars = ax.barh(range(len(rows)), [time * scale for time in times], color=colors)
        ax.bar_label(
            bars, [units.duration(time) if time else "dropped" for time in times], padding=3, fontsize=8
        )
        ax.set_yticks(range(len(rows)), [spelled(row.choices) for row in rows], fontsize=8, parse_math=False)
        ax.set(xlabel=f"median time ({unit})", ylim=(len(rows) - 0.4, -0.6))
        ax.margins(x=0.12)
        ax.spines[["top", "right"]].set_visible(False)
        return ax

"""Draws the benchmark's results as an SVG file."""

import matplotlib.pyplot as plt

COLOURS = {
    "C, kept graph": "#30343a",
    "cudakit": "#1b7f5c",
    "cudakit, captured": "#1b7f5c",
    "reference": "#7b8794",
    "CuPy": "#d9a441",
    "Triton": "#7b68ae",
}


def draw(path, title, ratios, solver):
    """`ratios` gives each contender's time over C's, by row; `solver` gives each one's milliseconds."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cudakit", "font.size": 9})
    figure, (calls, whole) = plt.subplots(2, height_ratios=(len(ratios) * 3, len(solver)), figsize=(8, 10.5))
    for number, row in enumerate(ratios.values()):
        for place, (name, ratio) in enumerate(row.items()):
            bar = calls.barh(
                number + 0.22 * (place - (len(row) - 1) / 2), ratio, 0.2, color=COLOURS[name], label=name
            )
            calls.bar_label(bar, fmt="%.2f", padding=2, fontsize=8)
    calls.set_yticks(range(len(ratios)), [row.replace("`", "") for row in ratios])
    calls.axvline(1, color="black", linewidth=0.7, linestyle=":")
    calls.set(title=title, xlabel="host time of a call, where a C loop of the plain call is 1")
    bars, names = calls.get_legend_handles_labels()
    legend = dict(zip(names, bars, strict=True))
    calls.legend(legend.values(), legend, frameon=False)
    whole.bar_label(
        whole.barh(list(solver), list(solver.values()), color=[COLOURS[n] for n in solver]),
        fmt="%.1f",
        padding=2,
    )
    whole.set(xlabel="milliseconds for a solver of 2,000 small launches")
    for axes in (calls, whole):
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None})

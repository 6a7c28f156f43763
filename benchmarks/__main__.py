"""Times each call, and a whole program, for C, cudakit, the reference and CuPy. Needs a GPU, torch and CuPy."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from statistics import median

CONTENDERS = ("cudakit", "reference", "CuPy")
KEPT_IN_C = "C, kept graph"
IMPORT = """
from time import perf_counter
start = perf_counter()
from {}.core import Device, Program, launch
print(perf_counter() - start)
"""
WRITTEN_PART = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def output_of(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def ratios(times, base):
    """The median over processes of each contender's time over `base`'s."""
    return (
        {name: median(each[name] / each[base] for each in times) for name in times[0]}
        if base in times[0]
        else {}
    )


def medians(times):
    return {name: median(each[name] for each in times) for name in times[0]}


def table(heading, rows):
    lines = [heading, ["---", *["--:"] * (len(heading) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def call_table(calls, floor):
    """`floor` is the contender that shows the least that these calls could cost."""

    def cells(values, names, form):
        return [format(values[name], form) if name in values else "" for name in names]

    heading = ["call", "C, ns", "cudakit, ns", *(f"{name} / C" for name in (floor, *CONTENDERS))]
    rows = []
    for row, times in calls.items():
        to_others = {name: ratios(times, name)["cudakit"] for name in times[0]}
        shares = cells(ratios(times, "C"), (floor, *CONTENDERS), ".2f") + cells(
            to_others, CONTENDERS[1:], ".2f"
        )
        rows.append([row, *cells(medians(times), ("C", "cudakit"), ".0f"), *shares])
    return table([*heading, "cudakit / reference", "cudakit / CuPy"], rows)


def import_times():
    pairs = [[float(output_of("-c", IMPORT.format(name))) for name in ("cudakit", "cuda")] for _ in range(6)]
    ours, theirs = (
        median(times) * 1e3 for times in zip(*pairs[1:], strict=True)
    )  # The first writes bytecode.
    return (
        f"Importing `Device`, `Program` and `launch` takes {ours:.1f} ms, "
        f"{ours / theirs:.3f} of the reference's {theirs:.0f} ms.\n"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--processes", type=int, default=5, help="how many to take the median of")
    parser.add_argument(
        "--write", type=Path, metavar="PAGE", help="put the results in this page, and a chart beside it"
    )
    arguments = parser.parse_args()

    runs = [json.loads(output_of("-m", "benchmarks.calls")) for _ in range(arguments.processes)]
    calls = {row: [run["calls"][row] for run in runs] for row in runs[0]["calls"]}
    solver = [run["solver"] for run in runs]
    milliseconds = {name: time / 1e6 for name, time in medians(solver).items()}
    launches = {row: times for row, times in calls.items() if KEPT_IN_C in times[0]}
    routes = " and ".join(sorted({run["route"] for run in runs}))
    parts = [
        f"{runs[0]['machine']}; the median of {len(runs)} processes, which chose the {routes} route.\n",
        call_table(launches, KEPT_IN_C),
        call_table({row: times for row, times in calls.items() if row not in launches}, "bare"),
        table(
            ["the solver, written for", "ms", "/ cudakit"],
            [
                [name, f"{milliseconds[name]:.1f}", f"{ratio:.2f}"]
                for name, ratio in ratios(solver, "cudakit").items()
            ],
        ),
        import_times(),
    ]
    print(results := "\n".join(parts))
    if page := arguments.write:
        from .chart import draw

        page.write_text(WRITTEN_PART.sub(lambda _: results, page.read_text()))
        to_c = {
            row: ratios(times, "C") for row, times in calls.items() if "C" in times[0] and "`cu" not in row
        }
        bars = {
            row: {name: each[name] for name in (KEPT_IN_C, *CONTENDERS) if name in each}
            for row, each in to_c.items()
        }
        draw(page.with_suffix(".svg"), runs[0]["machine"].partition(",")[0], bars, milliseconds)


if __name__ == "__main__":
    main()

"""Prints the host time of each call for C, cudakit, the reference and CuPy. Needs a GPU, torch and CuPy."""

import argparse
import json
import subprocess
import sys
from statistics import median

CONTENDERS = ("cudakit", "reference", "CuPy")
IMPORT = """
from time import perf_counter
start = perf_counter()
from {}.core import Device, Program, launch
print(perf_counter() - start)
"""


def output_of(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def ratio(runs, row, name, base):
    if not {name, base} <= runs[0][row].keys():
        return ""
    return f"{median(run[row][name] / run[row][base] for run in runs):.2f}"


def print_calls(runs):
    print(
        "| call | C, ns | cudakit, ns | cudakit / C | reference / C | CuPy / C | cudakit / reference | cudakit / CuPy |"
    )
    print("|---|" + "--:|" * 7)
    for row, first in runs[0].items():
        times = [
            f"{median(run[row][name] for run in runs):.0f}" if name in first else ""
            for name in ("C", "cudakit")
        ]
        to_c = [ratio(runs, row, name, "C") for name in CONTENDERS]
        to_others = [ratio(runs, row, "cudakit", name) for name in CONTENDERS[1:]]
        print(f"| {' | '.join([row, *times, *to_c, *to_others])} |")


def print_imports():
    pairs = [[float(output_of("-c", IMPORT.format(name))) for name in ("cudakit", "cuda")] for _ in range(8)]
    ours, theirs = (
        median(times) for times in zip(*pairs[1:], strict=True)
    )  # The first pair writes bytecode.
    print(
        f"Importing Device, Program and launch: {ours * 1e3:.1f} ms, {ours / theirs:.2f} of the reference's time."
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--processes", type=int, default=5, help="how many to take the median of")
    count = parser.parse_args().processes
    runs = [json.loads(output_of("-m", "benchmarks.calls")) for _ in range(count)]
    print(f"{runs[0]['device']}, Python {sys.version.split()[0]}, the median of {count} processes\n")
    print_calls([run["rows"] for run in runs])
    print()
    print_imports()


if __name__ == "__main__":
    main()

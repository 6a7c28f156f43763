"""Times importing pathfinder and loading NVRTC, beside the reference.

Each figure is the median over new processes, in which the two take turns. Run it with
`python -m benchmarks.pathfinder_startup`.
"""

import os
import statistics
import subprocess
import sys
import tempfile

PROCESSES = 15
PACKAGES = ("cudakit", "cuda")
PROGRAMS = {
    "import pathfinder": """
start = now()
from PACKAGE.pathfinder import *
""",
    # The reference cannot find without loading, so both load, and the loader's own time is left out.
    "find NVRTC": """
import _ctypes, ctypes
from PACKAGE.pathfinder import *
def untimed_open(*arguments, open=ctypes._dlopen):
    global start
    before = now()
    handle = open(*arguments)
    start += now() - before
    return handle
ctypes._dlopen = _ctypes.dlopen = untimed_open
start = now()
load_nvidia_dynamic_lib("nvrtc")
""",
    "load NVRTC, after the import": """
from PACKAGE.pathfinder import *
start = now()
load_nvidia_dynamic_lib("nvrtc")
""",
    "import and load NVRTC": """
start = now()
from PACKAGE.pathfinder import *
load_nvidia_dynamic_lib("nvrtc")
""",
}


def milliseconds(program: str, bytecode_folder: str) -> float:
    environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode_folder, "PYTHONDONTWRITEBYTECODE": ""}
    timed = f"from time import process_time as now\n{program}\nprint(1000 * (now() - start))"
    return float(subprocess.check_output([sys.executable, "-c", timed], env=environment))


def main() -> None:
    print("| CPU time | cudakit | the reference | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, program in PROGRAMS.items():
            pair = [program.replace("PACKAGE", package) for package in PACKAGES]
            # The first run of each only writes the bytecode that an installed package comes with.
            _, *runs = ([milliseconds(side, folder) for side in pair] for _ in range(1 + PROCESSES))
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            print(f"| {name} | {ours:.2f} ms | {theirs:.2f} ms | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()

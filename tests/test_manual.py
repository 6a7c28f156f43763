"""Follows each page of the manual as a reader would, and runs each example.

A code block whose first line is a comment with a file's name is saved as that file, or added to it if the comment ends
in "continued". The command in a `console` block is run, and must fail if and only if the output shown names an
exception. A page's other `python` blocks run last, as one program.
"""

import importlib.util
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from core.compiler.compiling import needs_cub

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|cuda|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) (\w+\.(?:py|cu))(, continued)?\n")
EXCEPTION = re.compile(r"\b\w+Error\b")
OPTIONAL_IMPORT = re.compile(r"^(?:import|from) (torch|jax|cupy|numba|dask|mpi4py)\b", re.MULTILINE)
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def case(path, code):
    libraries = set(OPTIONAL_IMPORT.findall(code))
    missing = sorted(name for name in libraries if not importlib.util.find_spec(name))
    marks = [pytest.mark.skipif(bool(missing), reason=f"needs {missing}")]
    needs_cuda_tensors = "torch" in libraries and not re.search(r"is_selected|import DEVICE", code)
    if libraries & {"cupy", "numba"} or needs_cuda_tensors or "needs a gpu" in code.lower():
        marks.append(pytest.mark.gpu)
    return pytest.param(path, id=path.relative_to(ROOT).as_posix(), marks=marks)


def run(folder, command, launcher=(), **variables):
    """Runs a shell-like command, whose program is `python` or a module of this Python's, such as `pytest`."""
    words = shlex.split(command)
    settings = list(itertools.takewhile(lambda word: "=" in word, words))
    program, *arguments = words[len(settings) :]
    return subprocess.run(
        [*launcher, sys.executable, *([] if program == "python" else ["-m", program]), *arguments],
        cwd=folder,
        env=os.environ | variables | dict(setting.split("=") for setting in settings),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=100,
    )


def save(folder, code):
    """Saves a block that names its file, and returns whether it does."""
    if named := FILE_NAME.match(code):
        with open(folder / named[1], "a" if named[2] else "w", encoding="utf-8") as file:
            file.write(code)
    return bool(named)


PAGES = [
    case(page, "\n".join(code for _, code in blocks_of(page)))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if blocks_of(page)
]
EXAMPLES = [case(path, path.read_text(encoding="utf-8")) for path in sorted(ROOT.glob("examples/*.py"))]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_can_be_followed(device, tmp_path, page):
    program = ""
    for language, code in blocks_of(page):
        if language == "console":
            command, _, shown = code.removeprefix("$ ").partition("\n")
            done, expected = run(tmp_path, command), EXCEPTION.search(shown)
            assert bool(done.returncode) == bool(expected), done.stdout
            assert not expected or expected[0] in done.stdout
        elif not save(tmp_path, code):
            assert language == "python", "a C++ block must name its file"
            program += code
    if program:
        (tmp_path / "program.py").write_text(program, encoding="utf-8")
        done = run(tmp_path, "python program.py")
        assert done.returncode == 0, done.stdout


@pytest.mark.cpu
def test_the_tutorials_test_finds_the_missing_barrier(tmp_path):
    for _, code in blocks_of(TUTORIAL):
        save(tmp_path, code.replace("        __syncthreads();\n", ""))
    done = run(tmp_path, "pytest --cudakit=cpu --exitfirst test_normalize.py")
    assert done.returncode == 1
    assert "normalize.cu:15" in done.stdout and "race" in done.stdout


@pytest.mark.parametrize("example", [each for each in EXAMPLES if "mpi_" not in each.id])
def test_an_example_runs(device, tmp_path, example):
    if "#include <cub/" in example.read_text(encoding="utf-8"):
        needs_cub()
    done = run(tmp_path, shlex.join(["python", str(example)]))
    if needs := re.search(r"^This example needs.*", done.stdout, re.MULTILINE):
        pytest.skip(needs[0])
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("example", [each for each in EXAMPLES if "mpi_" in each.id])
def test_mpi_ranks_share_out_the_devices(device, tmp_path, example):
    mpirun = shutil.which("mpirun", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if mpirun is None:
        pytest.skip("needs mpirun")
    # Open MPI asks for these in containers.
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = shlex.join(["python", str(example)])
    done = run(tmp_path, command, [mpirun, "-n", "2"], CUDAKIT_CPU_DEVICES="2", **as_root)
    assert done.returncode == 0, done.stdout
    count = 2 if os.environ.get("CUDAKIT_DEVICE") == "cpu" else len(device.get_all_devices())
    assert f"2 ranks on devices [0, {1 % count}] match NumPy." in done.stdout

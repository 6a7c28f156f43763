"""Finds the host's C++ compiler, and knows the options that differ between GCC and Clang."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import shutil
import subprocess
from typing import NamedTuple

_HOW_TO_INSTALL = (
    "Install one with `sudo apt install g++` (Debian, Ubuntu), `sudo dnf install gcc-c++` (Fedora, RHEL) "
    "or `conda install -c conda-forge gxx`."
)


class BuildError(Exception):
    """The source did not compile, or there is no host compiler. `log` says why."""

    @property
    def log(self) -> str:
        return str(self)


class Family(NamedTuple):
    """A kind of compiler, with the options that it needs for each step."""

    name: str
    oldest: int  # the first major version that can tell the checker which accesses are volatile
    preprocess: str
    compile: str
    instrument: str
    # These stop reads from being hoisted out of their conditions, where they would look like races, and from
    # being moved to other lines.
    check: str
    # These insert a call at the start of each basic block, and still let unused functions be dropped.
    lockstep: str


_GCC = Family(
    "g++",
    11,
    "-ftrack-macro-expansion=0",
    "-fno-extern-tls-init -fno-ipa-icf -fno-gnu-unique -fno-section-anchors -fno-reorder-blocks-and-partition "
    "-fno-aggressive-loop-optimizations -fno-diagnostics-show-caret -fmax-errors=20",
    "--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0 -Wno-tsan "
    "-gstatement-frontiers -fno-tree-tail-merge -fno-crossjumping -fno-optimize-sibling-calls",
    "-fno-tree-loop-im -fno-hoist-adjacent-loads -fno-tree-pre -fno-code-hoisting -fno-tree-vectorize "
    "-fno-schedule-insns -fno-schedule-insns2 -fno-reorder-blocks",
    "-fsanitize-coverage=trace-pc -ftoplevel-reorder",
)
_CLANG = Family(
    "clang++",
    11,
    "",
    "-fno-caret-diagnostics -fno-addrsig -fdebug-default-version=4 -fdebug-compilation-dir=. "
    "-Wno-c++11-narrowing -Wno-unknown-warning-option -Wno-undefined-internal "
    "-Wno-unused-command-line-argument",
    "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-func-entry-exit=0 "
    "-mllvm -tsan-instrument-atomics=0 -mllvm -tsan-instrument-read-before-write "
    "-fno-optimize-sibling-calls",
    "-O0",
    "-fsanitize-coverage=bb,trace-pc,no-prune",
)


def find() -> tuple[str, ...]:
    """The command that runs the host compiler: a program's path, or words as a shell would split them."""
    chosen = os.environ.get("CUDAKIT_CXX", "").strip()
    for name in [chosen] if chosen else ["g++", "clang++", "c++"]:
        if path := shutil.which(name):
            return (path,)
    with contextlib.suppress(ValueError):  # it has no words, or an open quote
        program, *arguments = shlex.split(chosen)
        if path := shutil.which(program):
            return (path, *arguments)
    problem = (
        f"CUDAKIT_CXX names '{chosen}', which is not a program"
        if chosen
        else "there is no g++ or clang++ on PATH"
    )
    raise BuildError(f"The CPU device needs a C++ compiler, and {problem}. {_HOW_TO_INSTALL}")


@functools.cache
def identify(compiler: tuple[str, ...]) -> tuple[Family, int | None]:
    """The compiler's family, and its major version if it tells it."""
    macros = subprocess.run([*compiler, "-E", "-dM", "-xc++", os.devnull], capture_output=True).stdout
    versions = {
        name: int(major) for name, major in re.findall(rb"#define __(clang_major|GNUC)__ (\d+)", macros)
    }
    return (_CLANG, versions[b"clang_major"]) if b"clang_major" in versions else (_GCC, versions.get(b"GNUC"))


def advice_if_old(compiler: tuple[str, ...]) -> str:
    """A line for the log of a failed compile. An old compiler is still tried, since it can build some kernels."""
    family, version = identify(compiler)
    if version is None or version >= family.oldest:
        return ""
    return (
        f"The CPU device needs g++ {_GCC.oldest} or clang++ {_CLANG.oldest} or later, and {shlex.join(compiler)} "
        f"is {family.name} {version}. {_HOW_TO_INSTALL} To choose among several, set CUDAKIT_CXX.\n"
    )

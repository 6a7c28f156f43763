"""What one compiled kernel uses, for `k.inspect` and `cudakit compile`. It needs NVRTC, and no GPU."""

from __future__ import annotations

import functools
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING

from cudakit._kernels.occupancy import Occupancy, is_known, occupancy_of
from cudakit._kernels.source import Source
from cudakit.core._compiler import flags
from cudakit.core._compiler.backends.choice import native_backend_for
from cudakit.core._compiler.kernels import declaration
from cudakit.pathfinder import find_nvidia_binary_utility

if TYPE_CHECKING:
    from cudakit.core._compiler.backends.interface import Output

_USUAL_BLOCK = 256
_PTX_ENTRY = re.compile(r"^(?:\.\w+ )*\.entry ([\w$]+)\(.*?^\}\n", re.MULTILINE | re.DOTALL)


class Build:
    """A source as NVRTC compiles it, on the CPU device too, with the assembler's remarks in the log."""

    def __init__(self, source: Source, expressions: Sequence[str] = (), addition: str = "") -> None:
        self._source, self._expressions, self._addition = source, expressions, addition
        job = source.job("cubin", expressions)
        self.arch, self.capability = job.settings["arch"][0], flags.capability(job.settings)
        self.cubin = self._compile("cubin")
        self.object_code = self.cubin.as_object_code(job, expressions)

    def _compile(self, target: str) -> Output:
        job = self._source.job(target, self._expressions)
        job = job._replace(
            settings=job.settings | {"ptxas_options": (*job.settings.get("ptxas_options", ()), "-v")}
        )
        run = functools.partial(native_backend_for(job).compile, trace_includes=False)
        return self._source.build(job, self._addition, run)[1]

    @functools.cached_property
    def ptx(self) -> bytes:
        return self._compile("ptx").code.rstrip(b"\0")


def _figure_reader(log: str, symbol: str) -> Callable[[str], int]:
    """The assembler also gives figures for each function that a kernel calls."""
    name = re.escape(symbol)
    usage = re.search(rf"entry function '{name}'(?s:.*?)(Used \d+ registers.*)", log)
    frame = re.search(rf"Function properties for {name}\n(.*)", log)
    if not (usage and frame):
        raise RuntimeError(f"the assembler did not say what {symbol} uses:\n{log}")
    remarks = f"{usage[1]}, {frame[1]}"
    return lambda what: int(found[1]) if (found := re.search(rf"(\d+) {what}", remarks)) else 0


class Report:
    """What a kernel uses on one architecture. It prints as a few lines.

    Attributes:
        registers: For each thread.
        spill_bytes: What a thread stores to local memory because its registers are too few.
        local_bytes: A thread's stack frame: those spills, and arrays that are indexed at run time.
        shared_bytes: A block's static shared memory.
    """

    def __init__(self, build: Build, symbol: str) -> None:
        self._build, self._symbol = build, symbol
        figure = _figure_reader(build.cubin.log, symbol)
        self.registers, self.shared_bytes = figure("registers"), figure("bytes smem")
        self.spill_bytes, self.local_bytes = figure("bytes spill stores"), figure("bytes stack frame")
        self._reload_bytes, self._barriers = figure("bytes spill loads"), figure("barriers")

    @functools.cached_property
    def ptx(self) -> str:
        """Its PTX, without the source's other kernels."""
        whole = self._build.ptx.decode(errors="replace")
        return _PTX_ENTRY.sub(lambda entry: entry[0] if entry[1] == self._symbol else "", whole)

    @functools.cached_property
    def sass(self) -> str:
        """Its machine code. Raises FileNotFoundError, with the install command, if there is no nvdisasm."""
        if not (tool := find_nvidia_binary_utility("nvdisasm") or shutil.which("nvdisasm")):
            raise FileNotFoundError("sass needs nvdisasm. Install it with: pip install nvidia-cuda-nvdisasm")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.cubin").write_bytes(self._build.cubin.code)
            command = [os.path.abspath(tool), "--print-code", "kernel.cubin"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(f"{tool} failed: {done.stderr.strip()}")
        section = re.search(rf"(?ms)^\.text\.{re.escape(self._symbol)}:\n(.*?)(?=^//-|\Z)", done.stdout)
        return (section[1] if section else done.stdout).rstrip() + "\n"

    @property
    def _most_threads(self) -> int:
        bounds = re.search(r"^\.(?:maxntid|reqntid) ([\d, ]+)", self.ptx, re.MULTILINE)
        return math.prod(map(int, bounds[1].split(","))) if bounds else 1024

    def occupancy(self, block: int | Sequence[int], shmem_size: int = 0) -> Occupancy:
        """The share of a multiprocessor's threads that such blocks fill: a float, with `blocks` and `limit`.

        Args:
            block: The threads in a block, or up to three extents.
            shmem_size: The bytes of dynamic shared memory that each block gets.
        """
        extents = [*map(index, block)] if isinstance(block, Sequence) else [index(block)]
        if min(extents, default=0) < 1 or index(shmem_size) < 0:
            raise ValueError(f"there is no block of {block} threads and {shmem_size} bytes of shared memory")
        shared, capability = self.shared_bytes + shmem_size, self._build.capability
        return occupancy_of(
            capability, math.prod(extents), self._most_threads, self.registers, shared, self._barriers
        )

    @property
    def _title(self) -> str:
        return declaration(self._symbol, self._build.cubin.contents.kernels[self._symbol])

    def _lines(self) -> list[str]:
        arch, stored = self._build.arch, self.spill_bytes
        spills = f"spills {stored:,} bytes and reloads {self._reload_bytes:,}" if stored else "no spills"
        local = f", {self.local_bytes:,} bytes of local memory" if self.local_bytes and not stored else ""
        lines = [
            f"{arch}: {self.registers} registers, {self.shared_bytes:,} bytes of shared memory, {spills}{local}"
        ]
        if is_known(self._build.capability):
            share = self.occupancy(block := min(_USUAL_BLOCK, self._most_threads))
            limit = f", limited by {share.limit}" if share.limit else ""
            lines.append(f"{' ' * len(arch)}  {share:.0%} occupancy with blocks of {block} threads{limit}")
        return lines

    def __repr__(self) -> str:
        return "\n  ".join([self._title, *self._lines()])

"""Compile a CUDA C++ file, and show what each kernel takes and uses."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cudakit.core._native.errors import NVRTCError

if TYPE_CHECKING:
    from cudakit._kernels.inspection import Build
    from cudakit.core._compiler.backends.interface import Output

FORMATS = (".cubin", ".ptx", ".fatbin")
# What `ptxas -v` says of each kernel, and the continuation lines of that.
_ASSEMBLER_REMARK = re.compile(r"^(?:ptxas info|ptxas +\.| +\d+ bytes stack frame).*\n?", re.MULTILINE)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE.cu")
    add("--arch", action="append", required=True, help="such as sm_90; a fatbin takes several")
    add("-o", "--output", type=Path, metavar="OUT", help="a .cubin, .ptx or .fatbin (default: FILE.cubin)")
    add("-I", dest="folders", action="append", default=[], metavar="DIR", help="search DIR for headers")
    add("-D", dest="macros", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    add("--kernel", action="append", default=[], metavar="NAME", help="a template's instance: 'scan<float>'")
    add("--std", help="the C++ standard, such as c++20")


def run(arguments: argparse.Namespace) -> int:
    try:
        _write_and_report(arguments)
    except NVRTCError as error:
        # Its first line is only NVRTC's status.
        print(str(error).partition("\n\n")[2].strip() or error, file=sys.stderr)
        return 1
    return 0


def _output_path(arguments: argparse.Namespace, architectures: list[str]) -> Path:
    is_virtual = architectures[0].startswith("compute_")
    suffix = ".fatbin" if len(architectures) > 1 else ".ptx" if is_virtual else ".cubin"
    output: Path = arguments.output or Path(arguments.file.stem + suffix)
    if output.suffix not in FORMATS:
        raise ValueError(
            f"the output's name chooses its format: end {output} with one of {', '.join(FORMATS)}"
        )
    if len(architectures) > 1 and output.suffix != ".fatbin":
        raise ValueError(f"only a .fatbin holds several architectures, and the output is {output}")
    if output.exists() and output.samefile(arguments.file):
        raise ValueError(f"the output would overwrite the source, {output}")
    return output


def _write_and_report(arguments: argparse.Namespace) -> None:
    from cudakit.core._compiler.source import read_source

    source = read_source(arguments.file)
    output = _output_path(arguments, arguments.arch)
    # Only ptxas reports a kernel's resource use, so build a cubin even if the output is PTX.
    real = dict.fromkeys(arch.replace("compute_", "sm_") for arch in arguments.arch)
    builds = {arch: _build(arguments, source, arch) for arch in real}
    cubins = {arch: build.cubin for arch, build in builds.items()}
    # Prefer sm_90 to sm_90a, because only the former's PTX runs on later GPUs.
    newest = max(real, key=lambda arch: (int(re.sub(r"\D", "", arch)), arch[-1].isdigit()))
    code = cubins[newest].code if output.suffix == ".cubin" else builds[newest].ptx
    if output.suffix == ".fatbin":
        code = _bundle(arguments.file.name, cubins, newest, code)
    output.write_bytes(code)
    for warnings in dict.fromkeys(_ASSEMBLER_REMARK.sub("", cubin.log).strip() for cubin in cubins.values()):
        if warnings:
            print(warnings, file=sys.stderr)
    _report(builds)
    print(f"Wrote {output} ({len(code):,} bytes)")


def _build(arguments: argparse.Namespace, text: str, arch: str) -> Build:
    from cudakit._kernels.inspection import Build
    from cudakit._kernels.source import Source

    options = {
        "name": str(arguments.file),
        "include_path": arguments.folders,
        "define_macro": arguments.macros,
        "std": arguments.std,
    }
    return Build(Source(text, options, arch), arguments.kernel)


def _bundle(name: str, cubins: dict[str, Output], newest: str, ptx: bytes) -> bytes:
    """Returns a fatbin of the cubins, with PTX for GPUs that are newer than all of them."""
    from cudakit.bindings import nvfatbin

    handle = nvfatbin.create([], 0)
    try:
        for arch, cubin in cubins.items():
            nvfatbin.add_cubin(handle, cubin.code, len(cubin.code), arch.removeprefix("sm_"), name)
        nvfatbin.add_ptx(handle, ptx + b"\0", len(ptx) + 1, newest.removeprefix("sm_"), name, "")
        fatbin = bytearray(nvfatbin.size(handle))
        nvfatbin.get(handle, fatbin)
    finally:
        nvfatbin.destroy(handle)
    return bytes(fatbin)


def _report(builds: dict[str, Build]) -> None:
    from cudakit._kernels.inspection import Report

    usages: dict[str, list[str]] = {}
    for build in builds.values():
        for report in (Report(build, symbol) for symbol in build.cubin.contents.kernels):
            usages.setdefault(report._title, []).extend(report._lines())
    for kernel, lines in sorted(usages.items()):
        print(kernel, *lines, sep="\n  ")
    if not usages:
        print("No kernels. A template is compiled only if --kernel names an instance.")

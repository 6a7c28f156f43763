"""Run a Python program under compute-sanitizer, which names the line of each bad access."""

import argparse
import os
import shutil
import sys

from cudakit import cpu
from cudakit.cli._platform import PROGRAM_SUFFIX, become

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
# A caching allocator carves many arrays from one allocation, so an overrun of one would look legal.
_VARIABLES = {
    "CUDAKIT_LINEINFO": "1",
    "CUDAKIT_LAUNCH": "plain",
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
    "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
}
_OPTIONS = (
    "--error-exitcode=1",
    "--print-limit=10",
    "--show-backtrace=device",  # The host's backtrace shows only the interpreter's frames.
    # API errors that matter are raised as exceptions, and libraries cause others on purpose to probe the
    # driver.
    "--report-api-errors=no",
)
_PADDING = "--padding=256"  # So that an overrun does not land in the next allocation.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "cudakit check [--tool TOOL] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument(
        "--tool", choices=TOOLS, default=TOOLS[0], help="what to look for (default: memcheck)"
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module, such as pytest")
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a script and its arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    words = ["-m", *arguments.module, *arguments.words] if arguments.module else arguments.words
    if not words:
        arguments.parser.error("name a script, or a module with -m")
    if not (arguments.module or os.path.exists(words[0])):
        raise FileNotFoundError(f"there is no file named {words[0]}")
    if cpu.is_selected():
        become([sys.executable, *words], os.environ | {"CUDAKIT_CHECK": "1"})
    options = [f"--tool={arguments.tool}", *_OPTIONS, *[_PADDING] * (arguments.tool == "memcheck")]
    program = [sys.executable, "-P", "-m", "cudakit._uncached", *words]
    become([_sanitizer(), *options, *program], os.environ | _VARIABLES)


def _sanitizer() -> str:
    from cudakit.pathfinder._catalogue import TOOLS as PACKAGES
    from cudakit.pathfinder._toolkit import toolkit

    name = "compute-sanitizer"
    if found := toolkit().find(PACKAGES[name], "tool", [name + PROGRAM_SUFFIX], strict=False):
        return os.path.realpath(found.path)
    if on_path := shutil.which(name + PROGRAM_SUFFIX):
        return on_path
    command = toolkit().install_command(PACKAGES[name])
    raise FileNotFoundError(f"{name} was not found. Install it with: {command}")

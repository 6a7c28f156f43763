"""The `cudakit` command. Each subcommand is a module `_NAME.py` here, with `configure` and `run`."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from cudakit import __version__
from cudakit.core._native.errors import CUDAError

_COMMANDS = ("cache", "check", "compile", "demo", "doctor", "run")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command with these arguments, or the process's, and returns its exit status."""
    parser = argparse.ArgumentParser(prog="cudakit", description="Compile and run CUDA C++ from Python.")
    parser.add_argument("--version", action="version", version=f"cudakit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        command = importlib.import_module(f"{__name__}._{name}")
        summary = (command.__doc__ or "").partition("\n")[0]
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=command.run, parser=subparser)
        command.configure(subparser)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # A path may have characters that the output's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (CUDAError, OSError, RuntimeError, ValueError) as error:
        print(f"{arguments.parser.prog}: {error}", file=sys.stderr)
        return 1

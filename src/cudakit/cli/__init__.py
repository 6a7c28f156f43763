"""The `cudakit` command. Each module `_NAME.py` here is a subcommand, with `configure` and `run`."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from cudakit import __version__
from cudakit.core._native.errors import CUDAError


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command with these arguments, or the process's, and returns its exit status."""
    parser = argparse.ArgumentParser(prog="cudakit", description="Compile and run CUDA C++ from Python.")
    parser.add_argument("--version", action="version", version=f"cudakit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(__path__):
        if not found.ispkg:
            command = importlib.import_module(f"{__name__}.{found.name}")
            summary = (command.__doc__ or "").partition("\n")[0]
            subparser = commands.add_parser(found.name.lstrip("_"), help=summary, description=summary)
            subparser.set_defaults(run=command.run, parser=subparser)
            command.configure(subparser)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (CUDAError, OSError, RuntimeError, ValueError) as error:
        print(f"{arguments.parser.prog}: {error}", file=sys.stderr)
        return 1

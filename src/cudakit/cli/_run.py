"""Run a Python program with cudakit in the place of NVIDIA's cuda.core, cuda.bindings and cuda.pathfinder."""

import argparse
import os
import re
import sys

from cudakit import dropin
from cudakit.cli._platform import become

# Python's flags that take no value. They can be combined with a following option, as in `-uc`.
_FLAGS = "-[bBdiOPqRsuvx]*"
_SKIPS_START_UP = re.compile(f"{_FLAGS}[EIS]")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "cudakit run [Python's options] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="...", help="what you would give `python`")
    # Every option belongs to Python or to the program, so stop argparse from interpreting any.
    parser.prefix_chars = "\0"


def run(arguments: argparse.Namespace) -> int:
    words, parser = arguments.words, arguments.parser
    if words[:1] in (["-h"], ["--help"]):
        parser.print_help()
        return 0
    for option in filter(_SKIPS_START_UP.match, _python_options(words)):
        parser.error(f"with {option}, Python skips the start-up step that installs cudakit")
    dropin._serve_children()
    # Replacing this process keeps signals, sys.path, tracebacks and the exit status exactly as under
    # `python`.
    become([sys.executable, *words], os.environ)


def _python_options(words: list[str]) -> list[str]:
    """Returns the options that come before the program, without their values."""
    options, remaining = [], iter(words)
    for word in remaining:
        if word in ("-", "--") or not word.startswith("-"):
            break
        options.append(word)
        if re.match(f"{_FLAGS}[cm]", word):
            break
        if re.fullmatch(f"{_FLAGS}[WX]|--check-hash-based-pycs", word):
            next(remaining, None)
    return options

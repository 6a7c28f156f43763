"""Python imports this at start-up when its folder is on PYTHONPATH. It installs the drop-in.

Any interpreter may inherit that variable, so this has to be harmless in one that is old or has no cudakit.
"""

import importlib
import os
import sys
from importlib.util import find_spec


def _install() -> None:
    if find_spec("cudakit") and find_spec("cudakit.dropin"):
        importlib.import_module("cudakit.dropin").install()


def _run_hidden_sitecustomize() -> None:
    """Runs the user's or the system's module of this name, which then takes this one's place."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        if find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    try:
        _install()
    finally:
        _run_hidden_sitecustomize()
    # The other module may be what puts cudakit on the path.
    _install()

"""Serves cudakit under the import names of NVIDIA's CUDA Python, so that its clients run unedited."""

import os
import sys

from cudakit.dropin import _finder

__all__ = ["install"]

_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def install() -> None:
    """Makes `cuda.core`, `cuda.bindings` and `cuda.pathfinder` cudakit's, whether or not NVIDIA's are installed.

    It lasts for the life of the process, and reaches child processes through `PYTHONPATH`. Calling it again
    does nothing more.

    Raises:
        RuntimeError: One of NVIDIA's packages has already been imported. Nothing was changed.
    """
    if _finder.Finder not in sys.meta_path:
        if imported := [name for name in _finder.HOMES if sys.modules.get(name)]:
            raise RuntimeError(
                f"NVIDIA's {' and '.join(imported)} cannot be replaced once imported. Call "
                "cudakit.dropin.install() before other imports, or start the program with `cudakit run`."
            )
        sys.meta_path.insert(0, _finder.Finder)
        sys.meta_path.append(_finder.NamespaceFinder)
    _serve_children()


def _serve_children() -> None:
    """Puts our sitecustomize first on the path of each Python that inherits this environment."""
    path = os.environ.get("PYTHONPATH")
    others = [folder for folder in path.split(os.pathsep) if folder != _STARTUP_FOLDER] if path else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *others])

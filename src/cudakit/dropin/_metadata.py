"""What `importlib.metadata` says of NVIDIA's distributions while cudakit stands for them."""

import os
import re
from importlib.metadata import Distribution
from pathlib import Path

import cudakit
from cudakit.dropin._versions import version_of

# cuda-python is a bundle of the others, numbered as the bindings are.
_PACKAGES = {
    "cuda-bindings": "bindings",
    "cuda-core": "core",
    "cuda-pathfinder": "pathfinder",
    "cuda-python": "bindings",
}


class _Served(Distribution):
    def __init__(self, name: str) -> None:
        self._name = name

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return (
            f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {version_of(_PACKAGES[self._name])}\n"
            f"Summary: Served by cudakit {cudakit.__version__}\n"
        )

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(cudakit.__file__).parents[1] / path


def distributions_named(name: str) -> list[Distribution]:
    name = re.sub(r"[-_.]+", "-", name).lower()
    return [_Served(name)] if name in _PACKAGES else []

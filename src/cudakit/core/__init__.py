"""Devices, streams, memory, compilation and launches as Python objects."""

from cudakit._lazy import exports as _exports
from cudakit.core._moved import keep_released_paths

__getattr__, __dir__, __all__ = _exports(__name__)
keep_released_paths()

"""Devices, streams, memory, compilation and launches as Python objects."""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

"""CUDA graphs: captured from streams or built node by node, with conditions, loops and updates."""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

"""Finds and loads NVIDIA's libraries, headers and tools, all from one toolkit that suits the driver.

`CUDAKIT_TOOLKIT` (12, 13 or a folder) overrides the choice of toolkit.
"""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

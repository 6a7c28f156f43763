"""Program caches, views of other libraries' arrays, and batches of memory operations."""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

"""The enums and protocols that core's functions take and return."""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

"""Opaque arrays, mipmaps, and the texture and surface objects through which kernels use them."""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

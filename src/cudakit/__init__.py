"""Find CUDA, compile CUDA C++ and launch kernels from Python. Importing touches no driver."""

from cudakit._lazy import exports as _exports

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = _exports(__name__)

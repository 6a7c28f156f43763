"""The machine's GPUs as NVML sees them: all of them, whatever CUDA_VISIBLE_DEVICES says, and with no CUDA context."""

from cudakit._lazy import exports as _exports

__getattr__, __dir__, __all__ = _exports(__name__)

"""A stand-in for a GPU: a library with the CUDA driver's C interface, and a compiler for its kernels."""

import os

__all__ = ["driver_path", "is_selected"]


def is_selected() -> bool:
    """Returns whether the environment asks for the CPU device, with `CUDAKIT_DEVICE=cpu`."""
    return os.environ.get("CUDAKIT_DEVICE", "").strip().lower() == "cpu"


def driver_path() -> str:
    """Returns the path of the library that takes the place of `libcuda`."""
    return os.path.join(os.path.dirname(__file__), "libcudakit_cpu.so")

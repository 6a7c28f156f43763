"""A stand-in for a GPU: a library with the CUDA driver's C interface, and a compiler for its kernels."""

import os
import sys

__all__ = ["driver_path", "is_selected"]


def is_selected() -> bool:
    """Returns whether the environment asks for the CPU device, with `CUDAKIT_DEVICE=cpu`.

    Raises:
        ValueError: If the variable is neither `cpu`, `gpu` nor blank.
        RuntimeError: If it is `cpu` on Windows.
    """
    setting = os.environ.get("CUDAKIT_DEVICE", "")
    device = setting.strip().lower()
    if device not in ("cpu", "gpu", ""):
        raise ValueError(f"CUDAKIT_DEVICE is {setting!r}, but must be 'cpu', or 'gpu' or blank for the GPU")
    if device == "cpu" and sys.platform == "win32":
        raise RuntimeError(
            "The CPU device (CUDAKIT_DEVICE=cpu) needs Linux. On Windows, run cudakit under WSL."
        )
    return device == "cpu"


def driver_path() -> str:
    """Returns the path of the library that takes the place of `libcuda`."""
    return os.path.join(os.path.dirname(__file__), "libcudakit_cpu.so")

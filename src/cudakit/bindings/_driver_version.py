"""Compares the installed driver's version with the one that the bindings declare."""

import warnings

from cudakit._environment import envvar_bool
from cudakit.bindings import driver

_has_checked_driver = False


def warn_if_cuda_major_version_mismatch() -> None:
    """Warns, once in a process, if the driver is of an older major version than the bindings declare.

    CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING=1 silences it.
    """
    global _has_checked_driver
    has_checked, _has_checked_driver = _has_checked_driver, True
    if has_checked or envvar_bool("CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING"):
        return
    declared, installed = driver.CUDA_VERSION // 1000, (driver.cuDriverGetVersion()[1] or 0) // 1000
    if installed < declared:
        message = f"The bindings declare CUDA {declared}, but the driver is for CUDA {installed}."
        warnings.warn(message, stacklevel=2)

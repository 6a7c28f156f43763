"""What the process's environment asks of the bindings, and offers them."""

import os

_has_checked_driver = False


def envvar_bool(name: str, default: bool = False) -> bool:
    """Reads a variable as a switch. Unset or blank gives `default`; 0, false, no and off give False."""
    text = os.environ.get(name, "").strip().lower()
    try:
        return int(text) != 0
    except ValueError:
        return text not in ("false", "no", "off") if text else default


def uses_per_thread_stream() -> bool:
    """Whether each thread is to have a default stream of its own."""
    return envvar_bool("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM")


def warn_if_cuda_major_version_mismatch() -> None:
    """Warns, once in a process, if the driver is of an older major version than the bindings declare.

    CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING=1 silences it.
    """
    global _has_checked_driver
    has_checked, _has_checked_driver = _has_checked_driver, True
    if has_checked or envvar_bool("CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING"):
        return
    import warnings

    from cudakit.bindings import driver

    declared, installed = driver.CUDA_VERSION // 1000, (driver.cuDriverGetVersion()[1] or 0) // 1000
    if installed < declared:
        message = f"The bindings declare CUDA {declared}, but the driver is for CUDA {installed}."
        warnings.warn(message, stacklevel=2)

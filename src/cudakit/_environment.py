"""Environment variables that turn something on or off."""

import os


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

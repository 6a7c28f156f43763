"""Each function, struct and enum of nine NVIDIA C libraries, one to one."""

import sys

# Free-threaded Python turns the GIL on when it imports our extension modules, unless it is told not to.
if getattr(sys.flags, "gil", None) == 0:
    raise ImportError("cudakit needs the GIL. Run Python without PYTHON_GIL=0 or -X gil=0.")

# The release of NVIDIA's bindings whose API this package implements.
__version__ = "13.5.1"

_MODULES = ("cudla", "cufile", "driver", "nvfatbin", "nvjitlink", "nvml", "nvrtc", "nvvm", "runtime", "utils")


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    __import__(f"{__name__}.{name}")
    return sys.modules[f"{__name__}.{name}"]

"""The C functions that extension modules import from the reference's `cy*` modules, as Cython's capsules."""

from __future__ import annotations

from _thread import RLock
from functools import partial
from importlib import import_module

from cudakit.bindings import _loader, _stubs

# For each library: the status to return if it lacks a function, and the status that makes Cython check for a
# Python exception.
STATUSES = {
    "cudla": (13, -42),  # cudlaErrorUnsupportedOperation
    "cufile": (5030, -1),  # CU_FILE_INTERNAL_ERROR
    "driver": (500, 500),  # CUDA_ERROR_NOT_FOUND
    "nvfatbin": (1, -42),  # NVFATBIN_ERROR_INTERNAL
    "nvjitlink": (6, -42),  # NVJITLINK_ERROR_INTERNAL
    "nvml": (13, -42),  # NVML_ERROR_FUNCTION_NOT_FOUND
    "nvrtc": (11, 3),  # NVRTC_ERROR_INTERNAL_ERROR
    "nvvm": (4, -42),  # NVVM_ERROR_INVALID_INPUT
    "runtime": (36, 36),  # cudaErrorCallRequiresNewerDriver
}
# The runtime's header defines these inline, so no library has them.
_MAKERS = {
    "make_cudaExtent": ("struct cudaExtent (size_t, size_t, size_t)", 3),
    "make_cudaPos": ("struct cudaPos (size_t, size_t, size_t)", 3),
    "make_cudaPitchedPtr": ("struct cudaPitchedPtr (void *, size_t, size_t, size_t)", 4),
}

_made: dict[str, dict[str, object]] = {}
_lock = RLock()


def capsules_of(library: str, major: int) -> dict[str, object]:
    """Returns the `__pyx_capi__` dict of a library's Cython module.

    The library is not loaded until one of the functions is called. `major` must be the same in every call.
    """
    variant = "12" if major == 12 and library in ("driver", "runtime") else ""
    table = import_module(f"cudakit.bindings._generated.cy{library}{variant}").CAPSULES
    with _lock:
        if library not in _made:
            made = {name: _capsule(library, variant, *row) for name, row in table.items()}
            if library == "runtime":
                made |= {name: _stubs.maker_capsule(*row) for name, row in _MAKERS.items()}
            _made[library] = made
    return _made[library]


def _capsule(
    library: str, variant: str, name: str, signature: str, symbol: str, kept_from: str = ""
) -> object:
    result = signature.partition(",")[0]
    # A few functions return no status. They fail with null if they return text, or -1 if they return a size.
    missing, raised = {"ptr": (0, 0), "i64": (-1, -1)}.get(result, STATUSES[library])
    resolve = partial(_loader.address_or_null, library + (kept_from or variant), symbol)
    return _stubs.stub_capsule(name, signature, resolve, missing, raised)

"""Opens NVIDIA's libraries on first use, and finds the address of a function in them."""

import os

from cudakit import cpu

_opened: dict[str, int] = {}


class FunctionNotFoundError(RuntimeError):
    """The installed library is too old to have a function."""


def _symbol(library: str, name: str) -> int:
    import ctypes

    if library not in _opened:
        if library == "driver" and cpu.is_selected():
            _opened[library] = ctypes.CDLL(os.fspath(cpu.driver_path()))._handle
        else:
            from cudakit.pathfinder import load_nvidia_dynamic_lib

            _opened[library] = load_nvidia_dynamic_lib(
                "cuda" if library == "driver" else library
            )._handle_uint
    function = getattr(ctypes.CDLL(None, handle=_opened[library]), name, None)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def address_of(library: str, function: str) -> int:
    """The address of a C function, such as ("driver", "cuLaunchKernel").

    Raises FunctionNotFoundError, with the version needed and the version found, if the library lacks it.
    """
    from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_uint64, c_void_p

    from cudakit.bindings._generated.entry_points import DRIVER

    name, versions, _ = DRIVER[function]
    prototype = CFUNCTYPE(c_int, c_char_p, c_void_p, c_int, c_uint64, c_void_p)
    find = prototype(_symbol(library, "cuGetProcAddress_v2"))
    address, found = c_void_p(), c_int()
    for version in versions:
        if find(name.encode(), byref(address), version, 0, None) == 0 and address.value:
            return address.value
    find(b"cuDriverGetVersion", byref(address), 2020, 0, None)
    CFUNCTYPE(c_int, c_void_p)(address.value or 0)(byref(found))
    needed, installed = (f"{v // 1000}.{v % 1000 // 10}" for v in (versions[-1], found.value))
    raise FunctionNotFoundError(
        f"{function} needs a driver for CUDA {needed}; this one is for CUDA {installed}"
    )

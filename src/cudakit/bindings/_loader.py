"""Opens NVIDIA's libraries on first use, and finds the address of a function in them."""

import os
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_uint64, c_void_p, cast
from types import ModuleType

from cudakit import cpu, pathfinder
from cudakit._environment import uses_per_thread_stream
from cudakit.bindings._generated.entry_points import CUDA_VERSION, DRIVER
from cudakit.pathfinder._floors import as_version, dotted
from cudakit.pathfinder._installs import library_files

_PATHFINDER_NAMES = {"driver": "cuda", "runtime": "cudart", "nvjitlink": "nvJitLink"}
# The function that gives a library's version. Those with a second output give the major and the minor.
_VERSION_FUNCTIONS = {
    "driver": "cuDriverGetVersion",
    "runtime": "cudaRuntimeGetVersion",
    "nvrtc": "nvrtcVersion",
    "nvjitlink": "nvJitLinkVersion",
    "nvvm": "nvvmVersion",
    "nvfatbin": "nvFatbinVersion",
    "nvml": "nvmlSystemGetCudaDriverVersion",
    "cufile": "cuFileGetVersion",
}
_PER_THREAD_DEFAULT_STREAM = 2  # the flag of cuGetProcAddress

_opened: dict[str, CDLL] = {}
_runtime_major = 0


class FunctionNotFoundError(RuntimeError):
    """The installed library is too old to have a function."""


def _version(library: str, opened: CDLL) -> int:
    first, second = c_int(), c_int(-1)
    if library == "cudla":  # cuDLA's version is a 64-bit number that is unrelated to CUDA's.
        return 0
    if address := _find(library, opened, _VERSION_FUNCTIONS[library]):
        CFUNCTYPE(c_int, c_void_p, c_void_p)(address)(byref(first), byref(second))
    return first.value if second.value < 0 else 1000 * first.value + 10 * second.value


def _open(library: str) -> CDLL:
    if cpu.is_selected() and library == "driver":
        return CDLL(cpu.driver_path())
    if cpu.is_selected() and library in ("runtime", "cufile"):
        raise RuntimeError(
            f"bindings.{library} cannot run on the CPU device, because NVIDIA's library opens the real "
            "driver itself. Use bindings.driver or core, or unset CUDAKIT_DEVICE."
        )
    found = pathfinder.load_nvidia_dynamic_lib(_PATHFINDER_NAMES.get(library, library))
    return CDLL(found.abs_path, handle=found._handle_uint)


def _find_in_driver(driver: CDLL, entry: tuple[str, tuple[int, ...], tuple[int, ...]]) -> int:
    name, versions, twin_versions = entry
    flags = _PER_THREAD_DEFAULT_STREAM if twin_versions and uses_per_thread_stream() else 0
    address = c_void_p()
    # The driver refuses versions newer than itself, so try each version that has our signature, newest first.
    for version in twin_versions if flags else versions:
        status = driver.cuGetProcAddress_v2(name.encode(), byref(address), version, c_uint64(flags), None)
        if status == 0 and address.value:
            return address.value
    return 0


def _find(library: str, opened: CDLL, function: str) -> int:
    if library == "driver":
        return _find_in_driver(opened, DRIVER[function])
    for suffix in ("_ptsz", "_ptds", "") if library == "runtime" and uses_per_thread_stream() else ("",):
        if found := getattr(opened, function + suffix, None):
            return cast(found, c_void_p).value or 0
    return 0


def _library(library: str) -> CDLL:
    if library not in _opened:
        _opened[library] = _open(library)
    return _opened[library]


def _cuda12() -> ModuleType:
    from cudakit.bindings._generated import entry_points12

    return entry_points12


def runtime_major() -> int:
    """The major version of the loaded runtime. Its structs and signatures differ between major versions."""
    global _runtime_major
    if not _runtime_major:
        filename = os.path.basename(os.path.realpath(_library("runtime")._name))
        _runtime_major = (
            12 if filename.startswith(tuple(library_files("cudart", 12))) else CUDA_VERSION // 1000
        )
    return _runtime_major


def address_of(library: str, function: str) -> int:
    """The address of a C function, such as ("driver", "cuLaunchKernel").

    "driver12" and "runtime12" give a function as CUDA 12 declares it.
    Raises FunctionNotFoundError, with the version needed and the version found, if the library lacks it.
    """
    is_for_12, library = library.endswith("12"), library.removesuffix("12").removesuffix("_v2")
    opened, needed = _library(library), CUDA_VERSION
    if library == "driver":
        entry = (is_for_12 and _cuda12().DRIVER.get(function)) or DRIVER[function]
        address, needed = _find_in_driver(opened, entry), entry[1][-1]
    elif library == "runtime" and is_for_12:
        address, needed = _find(library, opened, function) if runtime_major() == 12 else 0, 12090
    elif library == "runtime" and runtime_major() == 12:
        symbols = _cuda12().RUNTIME.get(function, (function,))
        address = next(filter(None, (_find(library, opened, symbol) for symbol in symbols)), 0)
    else:
        address = _find(library, opened, function)
    if address:
        return address
    raise FunctionNotFoundError(
        f"{function} is in the {library} library of CUDA {dotted(as_version(needed))}, but not in the one "
        f"installed, of version {dotted(as_version(_version(library, opened)))} ({opened._name})"
    )


def address_or_null(library: str, function: str) -> int:
    """Like `address_of`, but returns 0 if the library lacks the function."""
    try:
        return address_of(library, function)
    except FunctionNotFoundError:
        return 0

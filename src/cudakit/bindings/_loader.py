"""Opens NVIDIA's libraries on first use, and finds the address of a function in them."""

import os
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_uint64, c_void_p, cast

from cudakit import cpu, pathfinder
from cudakit.bindings._environment import uses_per_thread_stream
from cudakit.bindings._generated.entry_points import CUDA_VERSION, DRIVER
from cudakit.pathfinder._floors import as_version, dotted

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


class FunctionNotFoundError(RuntimeError):
    """The installed library is too old to have a function."""


def _version(library: str, opened: CDLL) -> int:
    first, second = c_int(), c_int(-1)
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
    # The runtime changes its structs and signatures with each major version, under the same names.
    major, filename = CUDA_VERSION // 1000, os.path.basename(os.path.realpath(found.abs_path))
    if library == "runtime" and not filename.startswith(f"libcudart.so.{major}"):
        raise RuntimeError(
            f"bindings.runtime needs the runtime of CUDA {major}, but found {found.abs_path}. "
            f"Install it with: pip install 'nvidia-cuda-runtime=={major}.*'"
        )
    return CDLL(found.abs_path, handle=found._handle_uint)


def _find_in_driver(driver: CDLL, function: str) -> int:
    name, versions, twin_versions = DRIVER[function]
    flags = _PER_THREAD_DEFAULT_STREAM if twin_versions and uses_per_thread_stream() else 0
    address = c_void_p()
    # A driver refuses a version above its own, so this gives the newest with our signature that it has.
    for version in twin_versions if flags else versions:
        status = driver.cuGetProcAddress_v2(name.encode(), byref(address), version, c_uint64(flags), None)
        if status == 0 and address.value:
            return address.value
    return 0


def _find(library: str, opened: CDLL, function: str) -> int:
    if library == "driver":
        return _find_in_driver(opened, function)
    for suffix in ("_ptsz", "_ptds", "") if library == "runtime" and uses_per_thread_stream() else ("",):
        if found := getattr(opened, function + suffix, None):
            return cast(found, c_void_p).value or 0
    return 0


def address_of(library: str, function: str) -> int:
    """The address of a C function, such as ("driver", "cuLaunchKernel").

    Raises FunctionNotFoundError, with the version needed and the version found, if the library lacks it.
    """
    if library not in _opened:
        _opened[library] = _open(library)
    opened = _opened[library]
    if address := _find(library, opened, function):
        return address
    needed = DRIVER[function][1][-1] if library == "driver" else CUDA_VERSION
    raise FunctionNotFoundError(
        f"{function} is in the {library} library of CUDA {dotted(as_version(needed))}, but not in the one "
        f"installed, of version {dotted(as_version(_version(library, opened)))} ({opened._name})"
    )

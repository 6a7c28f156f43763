"""What is true of the whole machine."""

from cudakit.bindings import driver
from cudakit.pathfinder import DynamicLibNotFoundError
from cudakit.pathfinder._floors import as_version

from .._native.driver import error_for
from ._nvml import call

# The bindings come in the same package, so they always fit.
CUDA_BINDINGS_NVML_IS_COMPATIBLE: bool = True


def get_user_mode_driver_version() -> tuple[int, ...]:
    """The newest CUDA that the driver supports, such as (13, 0)."""
    try:
        status, version = driver.cuDriverGetVersion()  # One of the few calls that need no cuInit.
    except DynamicLibNotFoundError:  # A container that only monitors has NVML alone.
        return as_version(call("system_get_cuda_driver_version"))
    if status:
        raise error_for(status, "cuDriverGetVersion")
    return as_version(version)


def get_kernel_mode_driver_version() -> tuple[int, ...]:
    """The display driver's version, such as (580, 65, 6)."""
    return tuple(map(int, call("system_get_driver_version").split(".")))


def get_nvml_version() -> tuple[int, ...]:
    """NVML's version, such as (13, 580, 65, 6)."""
    return tuple(map(int, call("system_get_nvml_version").split(".")))


def get_driver_branch() -> str:
    """The name of the branch that the display driver was built from."""
    return str(call("system_get_driver_branch"))


def get_num_devices() -> int:
    """How many GPUs the machine has, including those that CUDA_VISIBLE_DEVICES hides."""
    return int(call("device_get_count_v2"))


def get_process_name(pid: int) -> str:
    """The command of a process. NotFoundError if there is no such process."""
    return str(call("system_get_process_name", pid))

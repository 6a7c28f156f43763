"""A device's limits on a launch, and the errors for a launch that exceeds them."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, NoReturn

from cudakit.bindings.driver import CUresult

from .._context.current import within
from .._context.devices import properties_of
from .._memory.placement import is_granted, is_mapped_as_it_is, placement_of
from .._native.driver import INVALID_VALUE, KERNEL_FAULTS, raise_for
from .._native.errors import CUDAError, LaunchLimitError
from .._stream.creation import checked_priority

if TYPE_CHECKING:
    from .._native.resource import Handle
    from .config import LaunchConfig
    from .kernel import Kernel

_BAD_SHAPE = (
    INVALID_VALUE,
    CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
    CUresult.CUDA_ERROR_INVALID_CLUSTER_SIZE,
)


def shared_room(kernel: Kernel, size: int, device: int) -> int:
    """Lets a kernel have `size` bytes of dynamic shared memory. Returns how many it may now have."""
    attributes = kernel.attributes[device]
    if size > attributes.max_dynamic_shared_size_bytes:
        static, most = (
            attributes.shared_size_bytes,
            properties_of(device).max_shared_memory_per_block_optin,
        )
        if size + static > most:
            raise LaunchLimitError.saying(
                f"{_amount(size + static)} of shared memory is more than this device's {_amount(most)} a block "
                f"(kernel {kernel._name!r})"
            )
        # Always the most: threads that launch with different sizes then cannot lower each other's limit.
        attributes.max_dynamic_shared_size_bytes = most - static
    return attributes.max_dynamic_shared_size_bytes


def why_unreachable(address: int, context: Handle, is_trusted: bool) -> str | None:
    """Why the kernels of a context cannot use some memory, or None. Host memory passes if `is_trusted`."""
    placement, device = placement_of(address), context.device
    with within(context):
        if placement.is_device_accessible and (placement.is_managed or is_mapped_as_it_is(address)):
            return None
    if placement.is_host_accessible:
        is_fine = is_trusted or properties_of(device).pageable_memory_access
        return (
            None
            if is_fine
            else "is in host memory that the device cannot reach: copy it with cudakit.to_device()"
        )
    if placement.device_id == device or is_granted(device, address):
        return None
    return f"is on device {placement.device_id}, which device {device} has no access to"


def check_options(kernel: Kernel, config: LaunchConfig, context: Handle) -> None:
    checked_priority(config.priority or None, context)
    if not config.is_cooperative:
        return
    with within(context):
        each = kernel.occupancy.max_active_blocks_per_multiprocessor(prod(config.block), config.shmem_size)
    most = each * properties_of(context.device).multiprocessor_count
    blocks = prod(config.grid) * prod(config.cluster or ())
    if blocks > most:
        raise ValueError(
            f"a cooperative launch of {blocks} blocks is more than the {most} that fit on this device at once "
            f"(kernel {kernel._name!r})"
        )


def raise_for_launch(status: int, kernel: Kernel, config: LaunchConfig, context: Handle) -> NoReturn:
    """Raises for a launch that the driver refused, with the reason if it can be found."""
    try:
        raise_for(status, "cuLaunchKernelEx")
    except CUDAError as error:
        if status in _BAD_SHAPE:
            attributes, threads = kernel.attributes[context.device], prod(config.block)
            if threads > attributes.max_threads_per_block:
                error.args = (
                    f"{error}. block={config.block} has {threads} threads, and the kernel's limit is "
                    f"{attributes.max_threads_per_block}, from its launch bounds or its "
                    f"{attributes.num_regs} registers a thread",
                )
        if status not in KERNEL_FAULTS:
            error.add_note(f"While launching kernel {kernel._name!r} with {config}")
        raise


def _amount(size: int) -> str:
    return f"{size // 1024} KiB" if size % 1024 == 0 else f"{size:,} bytes"

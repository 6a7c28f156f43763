"""Registers the handler with JAX, and each traced launch with the handler, under a key that XLA's program holds."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import threading
from typing import TYPE_CHECKING, NamedTuple

import jax

from cudakit.core._context.current import context_on
from cudakit.core._context.devices import arch_of
from cudakit.core._launch.launcher import pack_for_node, plan_of
from cudakit.cpu import is_selected
from cudakit.jax._handler import add_launch, handler

if TYPE_CHECKING:
    from cudakit._kernels.resolved import Resolved
    from cudakit.core._launch.config import LaunchConfig
    from cudakit.core._launch.kernel import Kernel

TARGET = "cudakit"

_lock = threading.Lock()
# For each hash, the kernels that it has been registered for. There are several if each has its own variables.
_kernels: dict[bytes, list[Kernel]] = {}


class Binding(NamedTuple):
    """Gives a parameter the address of one of XLA's operands or results, or with `is_by_value` its `size` bytes."""

    parameter: int
    buffer: int
    size: int
    is_result: bool
    is_by_value: bool = False
    widening: str = ""  # NumPy's kinds of the buffer's 32-bit words and of the parameter's 64-bit ones


@functools.cache
def devices() -> list[int]:
    """The ordinals of the devices that JAX runs kernels on. The first call registers the handler."""
    if is_selected():
        from cudakit.cpu._loans import lend, take_back

        addresses = (ctypes.cast(each, ctypes.c_void_p).value or 0 for each in (lend, take_back))
        jax.ffi.register_ffi_target(TARGET, handler(*addresses), platform="cpu")
        return [0]
    try:
        found = [device.local_hardware_id for device in jax.local_devices(backend="cuda")]
    except RuntimeError as error:
        raise RuntimeError(
            "JAX has no CUDA device. Install its CUDA build, or set CUDAKIT_DEVICE=cpu to run kernels on the CPU."
        ) from error
    jax.ffi.register_ffi_target(TARGET, handler(0, 0), platform="CUDA")
    return found


def key_for(
    call: Resolved, device: int, config: LaunchConfig, parameters: list[bytes], bindings: list[Binding]
) -> int:
    """Returns a launch's key. It is the same in every process, so that JAX's persistent cache serves the program."""
    digest = hashlib.sha256(ascii((call.digest, config, parameters, bindings)).encode()).digest()
    kernel = call.kernel._kernel_for(device)
    with _lock:
        known = _kernels.setdefault(digest, [])
        number = next(
            (n for n, each in enumerate(known) if each == kernel or not call.has_variables), len(known)
        )
        key = int.from_bytes(digest[:7], "little") + number
        if number == len(known):
            context = context_on(device)
            pack_for_node(kernel, config, None, context)  # It checks the configuration.
            for other in devices():
                if config.shmem_size and arch_of(other) == arch_of(device):
                    kernel._make_shared_room(config.shmem_size, other)
            pages = [getattr(rule, "report_address", 0) for rule in plan_of(kernel, context).rules]
            # A report starts with its state, which is 0 while it is unused.
            reports = [page for page in pages if page]
            add_launch(key, kernel, config, parameters, bindings, reports, context.value * is_selected())
            known.append(kernel)
    return key

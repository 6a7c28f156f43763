"""How many of a kernel's blocks and clusters a device runs at once."""

from __future__ import annotations

import ctypes
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from .._context.current import context_on, within
from .._context.devices import properties_of
from .._native import cu
from .._native.arguments import in_range, wrong_type
from .._native.driver import call
from .._native.errors import UsageError
from .launcher import query_clusters

if TYPE_CHECKING:
    from cudakit.bindings.driver import CUoccupancyB2DSize

    from .._stream.protocol import IsStreamType
    from .config import LaunchConfig
    from .kernel import Kernel


class MaxPotentialBlockSizeOccupancyResult(NamedTuple):
    """The block size that fills the device best, and the fewest such blocks that fill it."""

    min_grid_size: int
    max_block_size: int


class KernelOccupancy:
    """Occupancy calculators for one kernel on the current device. Shared memory is counted in bytes."""

    _kernel: Kernel

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise UsageError("Get a KernelOccupancy from Kernel.occupancy.")

    @classmethod
    def _of(cls, kernel: Kernel) -> KernelOccupancy:
        occupancy = cls.__new__(cls)
        occupancy._kernel = kernel
        return occupancy

    def max_active_blocks_per_multiprocessor(self, block_size: int, dynamic_shared_memory_size: int) -> int:
        """How many blocks of this size run at once on one multiprocessor."""
        shared = in_range(dynamic_shared_memory_size, "dynamic_shared_memory_size")
        return int(self._ask("cuOccupancyMaxActiveBlocksPerMultiprocessor", shared, block_size, shared))

    def max_potential_block_size(
        self, dynamic_shared_memory_needed: int | CUoccupancyB2DSize, block_size_limit: int
    ) -> MaxPotentialBlockSizeOccupancyResult:
        """The block size, up to `block_size_limit` unless that is 0, that fills the device best.

        `dynamic_shared_memory_needed` is a size, or a C function from a block's size to it.
        """
        needed: Any = dynamic_shared_memory_needed
        if isinstance(needed, Real):
            function, shared = None, in_range(needed, "dynamic_shared_memory_needed")
        elif hasattr(needed, "getPtr") or isinstance(needed, ctypes._CFuncPtr | None):  # type: ignore[attr-defined]
            function, shared = needed, 0
        else:
            raise wrong_type("dynamic_shared_memory_needed", "a size or a CUoccupancyB2DSize", needed)
        answer = self._ask("cuOccupancyMaxPotentialBlockSize", shared, function, shared, block_size_limit)
        return MaxPotentialBlockSizeOccupancyResult(*answer)

    def available_dynamic_shared_memory_per_block(
        self, num_blocks_per_multiprocessor: int, block_size: int
    ) -> int:
        """How much dynamic shared memory each block can have, if so many are to share a multiprocessor."""
        return int(
            self._ask("cuOccupancyAvailableDynamicSMemPerBlock", 0, num_blocks_per_multiprocessor, block_size)
        )

    def max_potential_cluster_size(self, config: LaunchConfig, *, stream: IsStreamType) -> int:
        """The most blocks that a cluster can have in such a launch. The cluster in `config` is ignored."""
        return query_clusters(self._kernel, config, stream, True)

    def max_active_clusters(self, config: LaunchConfig, *, stream: IsStreamType) -> int:
        """How many clusters of such a launch run at once on the stream's device."""
        return query_clusters(self._kernel, config, stream, False)

    def _ask(self, question: str, shared: int, *arguments: object) -> Any:
        with within(context := context_on(-1)):
            # Count as a launch would, which raises the kernel's limit. Past the device's, the answer is "none".
            room = properties_of(context.device).max_shared_memory_per_block_optin
            if 0 < shared <= room - self._kernel.attributes.shared_size_bytes:
                self._kernel._make_shared_room(shared, context.device)
            return call(question, cu.cuKernelGetFunction(self._kernel._handle.value), *arguments)

"""Advice, prefetch and discard for memory that the driver moves on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from cudakit.bindings.driver import CUmem_advise, CUmem_range_attribute
from cudakit.pathfinder._floors import require, supports

from .._context.current import context_on, within
from .._context.devices import device_at, device_count
from .._native import cu
from .._native.driver import LEGACY_STREAM, NOT_SUPPORTED, driver_version, relaxed
from .._native.errors import ArgumentRangeError, CUDAError
from .._native.resource import Handle
from .._stream.queueing import queue_call
from .._stream.stream import stream_handle
from . import locations
from .buffer import Buffer
from .locations import Grantees, Host, location_of

if TYPE_CHECKING:
    from .._device.device import Device
    from .._stream.protocol import IsStreamType

_CPU = -1  # In place of an ordinal.
_NO_ADVICE_FOR_POOLS = (
    "The driver takes no advice on a pool's memory: create the pool with preferred_location, "
    "or wrap memory from cuMemAllocManaged with ManagedBuffer.from_handle()."
)


class ManagedBuffer(Buffer):
    """A Buffer of managed memory, from `ManagedMemoryResource` or `ManagedBuffer.from_handle`.

    Its properties read and set the driver's advice. Advice covers whole pages. CUDA 13.0's driver
    takes it only for memory from `cuMemAllocManaged`, and for a pool's raises CUDAError.
    """

    @property
    def read_mostly(self) -> bool:
        """Whether each processor that reads it keeps a copy, which makes writes slow."""
        return bool(self._ask("READ_MOSTLY"))

    @read_mostly.setter
    def read_mostly(self, is_read_mostly: bool) -> None:
        self._advise("READ_MOSTLY", Host(), is_read_mostly)

    @property
    def preferred_location(self) -> Device | Host | None:
        """Where the driver tries to keep it, or None."""
        return self._place("PREFERRED_LOCATION")

    @preferred_location.setter
    def preferred_location(self, place: Device | Host | None) -> None:
        self._advise("PREFERRED_LOCATION", Host() if place is None else place, place is not None)

    @property
    def last_prefetch_location(self) -> Device | Host | None:
        """Where all of it was last asked to move, or None. The move may not have finished."""
        return self._place("LAST_PREFETCH_LOCATION")

    @property
    def accessed_by(self) -> Grantees[Device | Host]:
        """The places that keep it mapped wherever it is, and so use it without faults: a live set."""
        self._use()
        return Grantees(self._accessors, self._set_accessor)

    @accessed_by.setter
    def accessed_by(self, places: Iterable[Device | Host]) -> None:
        self.accessed_by._replace(places)

    def prefetch(self, location: Device | Host, *, stream: IsStreamType) -> None:
        """Moves it to a place, in the order of `stream`."""
        prefetch_batch(stream, [self], [location])

    def discard(self, *, stream: IsStreamType) -> None:
        """Says that its contents are not needed, so that they are never moved. Needs a driver for CUDA 13.0."""
        discard_batch(stream, [self])

    def discard_prefetch(self, location: Device | Host, *, stream: IsStreamType) -> None:
        """Puts it in a place without its contents. Needs a driver for CUDA 13.0."""
        discard_prefetch_batch(stream, [self], [location])

    def _slice_type(self) -> type[Buffer]:
        return ManagedBuffer

    def _accessors(self) -> list[Device | Host]:
        ordinals = self._ask("ACCESSED_BY", device_count() + 1) or ()
        return [Host() if ordinal == _CPU else device_at(ordinal) for ordinal in ordinals if ordinal >= _CPU]

    def _set_accessor(self, place: Device | Host, has_access: bool) -> None:
        if isinstance(place, Host) and place is not Host():
            raise ValueError(f"accessed_by takes a Device or Host(), not {place}")
        self._advise("ACCESSED_BY", place, has_access)

    def _place(self, name: str) -> Device | Host | None:
        kind = int(self._ask(f"{name}_TYPE") or locations.NOWHERE)
        if kind == locations.DEVICE:
            return device_at(self._ask(f"{name}_ID"))
        if kind == locations.HOST_NUMA:
            return Host(self._ask(f"{name}_ID"))
        return None if kind == locations.NOWHERE else Host()

    def _ask(self, name: str, count: int = 1) -> Any:
        memory, attribute = _managed(self), getattr(CUmem_range_attribute, f"CU_MEM_RANGE_ATTRIBUTE_{name}")
        with within(context_on(-1)):
            return self.size and relaxed(
                cu.cuMemRangeGetAttribute, 4 * count, attribute, memory.value, self.size
            )

    def _advise(self, name: str, place: object, is_set: bool) -> None:
        memory, where = _managed(self), location_of(place)
        advice = getattr(CUmem_advise, f"CU_MEM_ADVISE_{'SET' if is_set else 'UNSET'}_{name}")
        if not self.size:
            return
        try:
            with within(context_on(-1)):
                relaxed(cu.cuMemAdvise, memory.value, self.size, advice, where)
        except CUDAError as error:
            if error.status == NOT_SUPPORTED and self.memory_resource is not None:
                error.args = (f"{error}. {_NO_ADVICE_FOR_POOLS}",)
            raise


def prefetch_batch(
    stream: IsStreamType, buffers: Sequence[Buffer], locations: Device | Host | Sequence[Device | Host]
) -> None:
    """Moves managed buffers, in the order of `stream`: all to one place, or each to its own."""
    on, (addresses, sizes, places) = stream_handle(stream), _ranges(buffers, locations)
    count = len(sizes)

    def prefetch() -> None:
        # The driver's batches refuse the legacy stream.
        if count > 1 and on.value > LEGACY_STREAM and supports("a batch as one call", driver_version()):
            firsts = list(range(count))
            cu.cuMemPrefetchBatchAsync(addresses, sizes, count, places, firsts, count, 0, on.value)
        else:
            for address, size, place in zip(addresses, sizes, places, strict=True):
                cu.cuMemPrefetchAsync(address, size, place, 0, on.value)

    _queue(on, buffers, prefetch)


def discard_batch(stream: IsStreamType, buffers: Sequence[Buffer]) -> None:
    """Says that the contents of managed buffers are not needed. Needs a driver for CUDA 13.0."""
    on, (addresses, sizes, _) = _discarding(stream), _ranges(buffers, Host())
    if sizes:
        _queue(on, buffers, partial(cu.cuMemDiscardBatchAsync, addresses, sizes, len(sizes), 0, on.value))


def discard_prefetch_batch(
    stream: IsStreamType, buffers: Sequence[Buffer], locations: Device | Host | Sequence[Device | Host]
) -> None:
    """Puts managed buffers in one place, or each in its own, without their contents. Needs CUDA 13.0's driver."""
    on, (addresses, sizes, places) = _discarding(stream), _ranges(buffers, locations)
    if count := len(sizes):
        batch = (addresses, sizes, count, places, list(range(count)), count)
        _queue(on, buffers, partial(cu.cuMemDiscardAndPrefetchBatchAsync, *batch, 0, on.value))


def _queue(stream: Handle, buffers: Sequence[Buffer], work: Callable[[], None]) -> None:
    queue_call(stream, work, {f"buffer {number}": each._use() for number, each in enumerate(buffers)})


def _discarding(stream: IsStreamType) -> Handle:
    require("discarding managed memory", driver_version())
    on = stream_handle(stream)
    if on.value <= LEGACY_STREAM:
        raise TypeError("the driver cannot discard on the legacy default stream: use any other")
    return on


def _ranges(buffers: Sequence[Buffer], places: object) -> tuple[list[int], list[int], list[Any]]:
    """The addresses, sizes and locations of a batch, less its empty buffers, which the driver refuses."""
    if not isinstance(buffers, Sequence):
        raise TypeError(f"buffers must be a sequence of Buffers, not {type(buffers).__name__}")
    if not buffers:
        raise ValueError("the batch has no buffers")
    each = places if isinstance(places, Sequence) else [places] * len(buffers)
    if len(each) != len(buffers):
        raise ValueError(f"the batch has {len(buffers)} buffers and {len(each)} locations")
    memories, where = list(map(_managed, buffers)), list(map(location_of, each))
    wanted = [number for number, buffer in enumerate(buffers) if buffer.size]
    return [memories[n].value for n in wanted], [buffers[n].size for n in wanted], [where[n] for n in wanted]


def _managed(buffer: Buffer) -> Handle:
    if not isinstance(buffer, Buffer):
        raise TypeError(f"expected a Buffer, not {type(buffer).__name__}")
    if buffer.size and not buffer.is_managed:
        raise ArgumentRangeError(f"{buffer} is not managed memory")
    return buffer._use()

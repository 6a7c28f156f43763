"""Buffers made of physical memory that is mapped into reserved addresses, so that they can grow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsInt

from cudakit.bindings.driver import CUmemAccessDesc, CUmemAllocationProp, CUresult

from .._context.current import context_on, within
from .._context.devices import device_at
from .._native import cu
from .._native.arguments import as_address, in_range
from .._native.driver import relaxed
from .._native.errors import CUDAError, CUDAOutOfMemoryError
from .._native.options import as_member, as_options
from .._native.platform import IS_WINDOWS, require_file_descriptors
from .._native.resource import Handle
from .._stream.stream import LEGACY_DEFAULT_STREAM, stream_handle, stream_of
from . import kinds, locations
from .buffer import Buffer
from .locations import HANDLE_TYPES, PINNED, Host, access, location_of
from .memory_resource import DriverResource
from .pool_allocation import with_sizes

if TYPE_CHECKING:
    from .._device.device import Device
    from .._stream.protocol import IsStreamType
    from .virtual_sharing import VirtualMemoryDescriptor

_ACCESS = {"rw": locations.READ_WRITE, "r": locations.READ}
_MOST_RETRIES = 256

# Each buffer reserves this many times its size in addresses. They cost nothing, and can seldom be extended later.
_GROWTH_IN_PLACE = 16
_DEFAULT_HANDLE_TYPE = None if IS_WINDOWS else kinds.VirtualMemoryHandleType.POSIX_FD


@dataclass
class VirtualMemoryResourceOptions:
    """How a VirtualMemoryResource allocates and maps.

    Attributes:
        allocation_type: "pinned".
        location_type: "device", "host" (with `handle_type=None`), or "host_numa" (with `numa_id`).
        handle_type: "posix_fd" or "fabric" lets other processes map a device's buffers; None does not.
            On Windows the default is None.
        granularity: Whether sizes round up to the "minimum" that works, or to what is "recommended".
        gpu_direct_rdma: Whether network cards may use the memory directly.
        addr_hint: The address to try first, or 0.
        addr_align: The alignment of addresses in bytes. The default is the granularity.
        peers: The other devices that get `peer_access`.
        self_access: What the memory's own location may do: "rw", "r" or None.
        peer_access: What `peers` may do.
        numa_id: The NUMA node, for "host_numa".
    """

    allocation_type: kinds.VirtualMemoryAllocationType | str = kinds.VirtualMemoryAllocationType.PINNED
    location_type: kinds.VirtualMemoryLocationType | str = kinds.VirtualMemoryLocationType.DEVICE
    handle_type: kinds.VirtualMemoryHandleType | str | None = _DEFAULT_HANDLE_TYPE
    granularity: kinds.VirtualMemoryGranularityType | str = kinds.VirtualMemoryGranularityType.RECOMMENDED
    gpu_direct_rdma: bool = False
    addr_hint: int | None = 0
    addr_align: int | None = None
    peers: Iterable[Device | int] = ()
    self_access: kinds.VirtualMemoryAccessType | str | None = kinds.VirtualMemoryAccessType.READ_WRITE
    peer_access: kinds.VirtualMemoryAccessType | str | None = kinds.VirtualMemoryAccessType.READ_WRITE
    numa_id: int | None = None

    def __post_init__(self) -> None:
        self.peers = tuple(self.peers)


class Chunk(NamedTuple):
    """One physical allocation, and who may use it wherever it is mapped."""

    memory: Handle
    size: int
    grants: list[CUmemAccessDesc]
    is_imported: bool = False


@dataclass
class Reservation:
    """A range of addresses, of which the first `used` bytes have been given to some buffer."""

    addresses: Handle
    size: int
    used: int = 0


class Range(NamedTuple):
    """What a VirtualMemoryBuffer keeps alive. Buffers that grew from one another share parts of it."""

    chunks: list[Chunk]
    mappings: list[Handle]
    reservation: Reservation | None

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)


class VirtualMemoryBuffer(Buffer):
    """A Buffer from a VirtualMemoryResource. Unmapping is not stream-ordered, so closing waits for its stream."""


class VirtualMemoryResource(DriverResource):
    """Allocates buffers that can grow without a copy, and that other processes can map."""

    def __init__(
        self, device_id: Device | int, config: VirtualMemoryResourceOptions | dict[str, Any] | None = None
    ) -> None:
        self._home = device_at(device_id)
        self._config = replace(self._checked(config))  # The caller may change its options, to use them again.
        self._is_on_host = self._config.location_type != "device"
        self._device_id = -1 if self._is_on_host else self._home.device_id
        numa_id = self._config.numa_id
        self._place: Device | Host = self.device or Host(None if numa_id is None else index(numa_id))
        if self.is_ipc_enabled:
            # This registers how multiprocessing sends file descriptors, which must happen before pickling starts.
            from . import sharing  # noqa: F401

    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> VirtualMemoryBuffer:
        """Allocates `size` bytes, rounded up to the granularity, for use at once.

        Closing the buffer waits for `stream`, or else for the legacy default stream.
        """
        on = stream_handle(LEGACY_DEFAULT_STREAM if stream is None else stream)
        return self._mapped(self._new_chunks(size, self.config), self.config, on)

    def modify_allocation(
        self, buf: Buffer, new_size: int, config: VirtualMemoryResourceOptions | dict[str, Any] | None = None
    ) -> VirtualMemoryBuffer:
        """A buffer of at least `new_size` bytes that begins with the very memory of `buf`, which stays open.

        It has the same address up to 16 times the size at which that address was chosen, unless another buffer has
        grown from `buf` already or `addr_hint` chose it. `config` applies to the added memory alone.
        """
        memory = buf._use() if isinstance(buf, Buffer) else None
        if memory is None or not isinstance(memory.parent, Range) or buf.memory_resource is not self:
            raise TypeError("buf must be a whole buffer from this VirtualMemoryResource")
        chosen = self.config if config is None else self._checked(config)
        for name in ("location_type", "handle_type", "numa_id"):
            if getattr(chosen, name) != getattr(self.config, name):
                raise ValueError(f"config must keep the resource's {name}, {getattr(self.config, name)!r}")
        old, stream = memory.parent, memory.stream
        assert stream is not None
        added = self._new_chunks(max(in_range(new_size, "new_size") - old.size, 0), chosen)
        if not added:
            return self._buffer(memory.value, old, stream)
        chunks, room = old.chunks + added, old.reservation
        start, end = old.size, old.size + added[0].size
        if room is None or end > room.size or room.used != start:
            return self._mapped(chunks, replace(chosen, addr_hint=0) if room else chosen, stream)
        room.used = end
        grown = Range(chunks, old.mappings + _map(added, room.addresses, start), room)
        return self._buffer(memory.value, grown, stream)

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType | None = None) -> None:
        """Waits for `stream`, then unmaps and frees one reservation that was made through the bindings."""
        address, size = as_address(0 if ptr is None else ptr, "ptr"), in_range(size, "size")
        with within(context_on(self._home.device_id)):
            if stream is not None:
                stream_of(stream_handle(stream)).sync()
            if address and size:
                relaxed(cu.cuMemUnmap, address, size)
                relaxed(cu.cuMemAddressFree, address, size)

    @property
    def config(self) -> VirtualMemoryResourceOptions:
        """Its options."""
        return self._config

    @property
    def device(self) -> Device | None:
        """The device that has the memory, or None if the host does."""
        return None if self._is_on_host else self._home

    @property
    def is_device_accessible(self) -> bool:
        """Whether the memory is on a device."""
        return self.device is not None

    @property
    def is_ipc_enabled(self) -> bool:
        """Whether other processes can map its buffers."""
        return self.device is not None and self.config.handle_type in ("posix_fd", "fabric")

    def _checked(self, config: object) -> VirtualMemoryResourceOptions:
        chosen, abilities = as_options(VirtualMemoryResourceOptions, config), self._home.properties
        for name, kind in {
            "allocation_type": kinds.VirtualMemoryAllocationType,
            "location_type": kinds.VirtualMemoryLocationType,
            "granularity": kinds.VirtualMemoryGranularityType,
            "handle_type": kinds.VirtualMemoryHandleType,
            "self_access": kinds.VirtualMemoryAccessType,
            "peer_access": kinds.VirtualMemoryAccessType,
        }.items():
            if getattr(chosen, name) is not None or not name.endswith(("handle_type", "access")):
                as_member(kind, getattr(chosen, name), name)
        if chosen.allocation_type != "pinned":
            raise ValueError("allocation_type must be 'pinned': for managed memory use ManagedMemoryResource")
        if chosen.location_type == "host_numa_current":
            raise ValueError(
                "the driver cannot allocate at 'host_numa_current': give 'host_numa' and a numa_id"
            )
        if (chosen.location_type == "host_numa") != (chosen.numa_id is not None) or (chosen.numa_id or 0) < 0:
            raise ValueError("numa_id must be >= 0 for the location_type 'host_numa', and None for any other")
        if chosen.location_type == "host" and chosen.handle_type is not None:
            raise ValueError("the location_type 'host' cannot be exported: pass handle_type=None")
        if chosen.gpu_direct_rdma and not abilities.gpu_direct_rdma_with_cuda_vmm_supported:
            raise RuntimeError(f"device {self._home.device_id} does not support GPUDirect RDMA")
        if chosen.handle_type == "posix_fd":
            require_file_descriptors()
        if chosen.handle_type == "fabric" and not abilities.handle_type_fabric_supported:
            raise RuntimeError(f"device {self._home.device_id} does not support fabric handles")
        return chosen

    def _properties(self, config: VirtualMemoryResourceOptions) -> CUmemAllocationProp:
        properties = CUmemAllocationProp()
        properties.type, properties.requestedHandleTypes = PINNED, HANDLE_TYPES[config.handle_type]
        properties.location = location_of(self._place)
        properties.allocFlags.gpuDirectRDMACapable = int(bool(config.gpu_direct_rdma))
        return properties

    def _grants(self, config: VirtualMemoryResourceOptions) -> list[CUmemAccessDesc]:
        wishes: dict[Device | Host, str | None] = {
            device_at(peer): config.peer_access for peer in config.peers
        }
        wishes[self._place] = config.self_access
        return [access(place, _ACCESS[rights]) for place, rights in wishes.items() if rights is not None]

    def _granularity(self, config: VirtualMemoryResourceOptions) -> int:
        is_recommended = config.granularity == "recommended"
        return int(cu.cuMemGetAllocationGranularity(self._properties(config), int(is_recommended)))

    def _new_chunks(self, size: int, config: VirtualMemoryResourceOptions) -> list[Chunk]:
        """One chunk of at least `size` bytes, or none for 0."""
        size = in_range(size, "size")
        size = in_range(size + -size % self._granularity(config), "size")
        if not size:
            return []
        context = context_on(self._home.device_id)
        try:
            memory = relaxed(cu.cuMemCreate, size, self._properties(config), 0)
        except CUDAOutOfMemoryError as error:
            raise with_sizes(error, size, self.device_id) from None
        return [Chunk(Handle(memory, "cuMemRelease", context=context), size, self._grants(config))]

    def _mapped(
        self, chunks: list[Chunk], config: VirtualMemoryResourceOptions, stream: Handle
    ) -> VirtualMemoryBuffer:
        if not chunks:
            return self._buffer(0, Range([], [], None), stream)
        size, context = sum(chunk.size for chunk in chunks), context_on(self._home.device_id)
        room = size if config.addr_hint else size * _GROWTH_IN_PLACE
        alignment = config.addr_align or self._granularity(config)
        refused: list[Handle] = []  # Held, so that the next try gets other addresses.
        while True:
            start = relaxed(
                cu.cuMemAddressReserve, room, alignment, as_address(config.addr_hint or 0, "addr_hint"), 0
            )
            addresses = Handle(start, _freeing(cu.cuMemAddressFree, room), context=context)
            try:
                kept = Range(chunks, _map(chunks, addresses, 0), Reservation(addresses, room, size))
                return self._buffer(addresses.value, kept, stream)
            except CUDAError as error:
                # Driver 13.0 grants addresses that are still mapped to a closed pinned pool of another process.
                if error.status != CUresult.CUDA_ERROR_ALREADY_MAPPED or len(refused) == _MOST_RETRIES:
                    raise
                refused.append(addresses)

    def _buffer(self, address: int, kept: Range, stream: Handle) -> VirtualMemoryBuffer:
        memory = Handle(address, _wait, kept, stream.context or context_on(self._home.device_id), stream)
        memory.device = self.device_id
        return VirtualMemoryBuffer._of(memory, kept.size, self)

    def _export_buffer(self, buffer: Buffer) -> VirtualMemoryDescriptor:
        from .virtual_sharing import export_buffer

        return export_buffer(self, buffer)

    def _import_buffer(self, descriptor: object, stream: IsStreamType) -> Buffer:
        from .virtual_sharing import import_buffer

        return import_buffer(self, descriptor, stream_handle(stream))

    def _is_imported(self, memory: Handle) -> bool:
        return isinstance(memory.parent, Range) and any(chunk.is_imported for chunk in memory.parent.chunks)

    def __reduce__(self) -> tuple[object, ...]:
        # Devices travel as their UUIDs, because their ordinals may differ there.
        return type(self), (self._home, replace(self.config, peers=map(device_at, self.config.peers)))

    def __repr__(self) -> str:
        return f"<VirtualMemoryResource device={self.device}>"


def _map(chunks: list[Chunk], reservation: Handle, offset: int) -> list[Handle]:
    mappings, start = [], reservation.value + offset
    for chunk in chunks:
        relaxed(cu.cuMemMap, start, chunk.size, 0, chunk.memory.value, 0)
        unmap = _freeing(cu.cuMemUnmap, chunk.size)
        mappings.append(Handle(start, unmap, (reservation, chunk.memory), reservation.context))
        if chunk.grants:
            relaxed(cu.cuMemSetAccess, start, chunk.size, chunk.grants, len(chunk.grants))
        start += chunk.size
    return mappings


def _freeing(function: Callable[[int, int], None], size: int) -> Callable[[int], object]:
    return lambda address: function(address, size)


def _wait(address: int, stream: Handle) -> None:
    cu.cuStreamSynchronize(stream.value)

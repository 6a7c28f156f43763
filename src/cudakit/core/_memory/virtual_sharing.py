"""Shares virtual memory buffers between processes, by file descriptors or fabric handles."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from operator import index
from typing import Any, ClassVar

from cudakit.bindings.driver import CUmemFabricHandle

from .._context.current import context_on, within
from .._native import cu
from .._native.driver import relaxed
from .._native.resource import Handle
from .buffer import Buffer
from .kinds import VirtualMemoryHandleType
from .locations import HANDLE_TYPES
from .sharing import IPCAllocationHandle
from .virtual import Chunk, Range, VirtualMemoryBuffer, VirtualMemoryResource

_FABRIC_HANDLE_SIZE = 64


@dataclass(frozen=True)
class VirtualMemoryDescriptor:
    """Names the physical allocations of a buffer, in address order, with their sizes and the buffer's in bytes."""

    handle_type: ClassVar[VirtualMemoryHandleType]
    handles: tuple[Any, ...]
    sizes: tuple[int, ...]
    size: int

    def __post_init__(self) -> None:
        if len(self.handles) != len(self.sizes):
            raise ValueError(f"there are {len(self.handles)} handles and {len(self.sizes)} sizes")
        if min(self.sizes, default=1) <= 0 or not 0 <= self.size <= sum(self.sizes):
            raise ValueError(f"allocations of {self.sizes} bytes cannot make a buffer of {self.size}")


class VirtualMemoryFdBufferDescriptor(VirtualMemoryDescriptor):
    """Owns a file descriptor for each allocation, which keeps it alive. `multiprocessing` can carry it."""

    handle_type = VirtualMemoryHandleType.POSIX_FD

    @classmethod
    def from_fds(
        cls, fds: Iterable[int | IPCAllocationHandle], sizes: Iterable[int], *, size: int | None = None
    ) -> VirtualMemoryFdBufferDescriptor:
        """Rebuilds one from file descriptors that came some other way. The caller still owns those."""
        each = tuple(map(index, sizes))
        return cls(tuple(map(IPCAllocationHandle._copy_of, fds)), each, sum(each) if size is None else size)

    @property
    def fds(self) -> tuple[int, ...]:
        """Its file descriptors, which close when it is dropped."""
        return tuple(map(int, self.handles))


@dataclass(frozen=True)
class VirtualMemoryFabricBufferDescriptor(VirtualMemoryDescriptor):
    """Holds 64 opaque bytes for each allocation. It pickles, and keeps nothing alive."""

    handle_type = VirtualMemoryHandleType.FABRIC
    owner_uuid: str | None = None

    @classmethod
    def from_handles(
        cls,
        handles: Iterable[bytes],
        sizes: Iterable[int],
        *,
        size: int | None = None,
        owner_uuid: str | None = None,
    ) -> VirtualMemoryFabricBufferDescriptor:
        """Rebuilds one from handles that came some other way."""
        names, each = tuple(bytes(memoryview(handle)) for handle in handles), tuple(map(index, sizes))
        if any(len(name) != _FABRIC_HANDLE_SIZE for name in names):
            raise ValueError(f"a fabric handle has {_FABRIC_HANDLE_SIZE} bytes")
        return cls(names, each, sum(each) if size is None else size, owner_uuid)


def export_buffer(resource: VirtualMemoryResource, buffer: Buffer) -> VirtualMemoryDescriptor:
    kind, kept = _handle_type(resource), buffer._use().parent
    if not isinstance(kept, Range):
        raise RuntimeError("only a whole VirtualMemoryBuffer can be shared: slice it in the other process")
    if buffer.is_mapped:
        raise RuntimeError(
            "imported memory cannot be exported again: pass on the descriptor that it came from"
        )
    names = (relaxed(cu.cuMemExportToShareableHandle, each.memory.value, kind, 0) for each in kept.chunks)
    sizes = tuple(chunk.size for chunk in kept.chunks)
    if resource.config.handle_type == "fabric":
        handles = tuple(map(bytes, names))
        return VirtualMemoryFabricBufferDescriptor(handles, sizes, buffer.size, resource._home.uuid)
    files = tuple(IPCAllocationHandle._of(int(name)) for name in names)
    return VirtualMemoryFdBufferDescriptor(files, sizes, buffer.size)


def import_buffer(resource: VirtualMemoryResource, descriptor: object, stream: Handle) -> Buffer:
    kind, config, chunks = _handle_type(resource), resource.config, []
    if not isinstance(descriptor, VirtualMemoryDescriptor):
        raise TypeError(f"expected the descriptor of a VirtualMemoryBuffer, not {type(descriptor).__name__}")
    if descriptor.handle_type != config.handle_type:
        raise ValueError(
            f"the descriptor has {descriptor.handle_type} handles, and the resource {config.handle_type}"
        )
    with within(context := context_on(resource.device_id)):
        for handle, size in zip(descriptor.handles, descriptor.sizes, strict=True):
            if isinstance(handle, bytes):
                fabric = CUmemFabricHandle()
                fabric.data = handle
                name = fabric.getPtr()
            else:
                name = int(handle)
            imported = relaxed(cu.cuMemImportFromShareableHandle, name, kind)
            memory = Handle(imported, "cuMemRelease", context=context)
            chunks.append(Chunk(memory, size, resource._grants(config), is_imported=True))
    return VirtualMemoryBuffer._of(resource._mapped(chunks, config, stream)._use(), descriptor.size, resource)


def _handle_type(resource: VirtualMemoryResource) -> int:
    if not resource.is_ipc_enabled:
        raise RuntimeError(
            "this resource is not IPC-enabled: it needs device memory, and 'posix_fd' or 'fabric'"
        )
    return HANDLE_TYPES[resource.config.handle_type]

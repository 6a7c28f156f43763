"""The base classes of memory pools, and of the pools that other processes can map.

`sharing` is imported on first use, because it is too slow to import for programs that share nothing.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Self, SupportsInt
from weakref import WeakValueDictionary

from cudakit.bindings.driver import CUmemLocation, CUmemoryPool, CUmemPoolProps

from .._context.devices import device_at
from .._native import cu
from .._native.arguments import in_range
from .._native.companions import same_while_held
from .._native.driver import relaxed
from .._native.errors import ArgumentTypeError, CUDAError, UsageError
from .._native.platform import require_file_descriptors
from .._native.resource import Handle
from .._stream.stream import stream_handle
from .locations import HANDLE_TYPES
from .memory_resource import DriverResource
from .pool_allocation import Pool
from .usage import PoolAttributes

if TYPE_CHECKING:
    from uuid import UUID

    from .._stream.protocol import IsStreamType
    from .buffer import Buffer
    from .sharing import IPCAllocationHandle, IPCBufferDescriptor


_attributes_of = same_while_held(PoolAttributes._of)
_registry: WeakValueDictionary[UUID, Any] = WeakValueDictionary()


class OwnPoolError(CUDAError, TypeError):
    """A buffer cannot be imported into the pool that exported it."""


class PoolResource(Pool, DriverResource):
    """A stream-ordered pool: one that the process shares, or one that this object owns."""

    _is_owned = False
    _allocation_handle: IPCAllocationHandle | None = None

    def _own(self, pool: SupportsInt, destroy: str | None = "cuMemPoolDestroy") -> None:
        handle = Handle(pool, destroy)
        handle.device, self._is_owned = self._device_id, destroy is not None
        self._adopt(handle)

    def _borrow(self, pool: SupportsInt) -> None:
        self._own(pool, None)

    def _create(self, where: CUmemLocation, kind: int, ipc_enabled: bool = False, max_size: int = 0) -> None:
        max_size = in_range(max_size, "max_size", 0, sys.maxsize)
        if ipc_enabled:
            require_file_descriptors()
        properties = CUmemPoolProps()
        properties.allocType, properties.location, properties.maxSize = kind, where, max_size
        properties.handleTypes = HANDLE_TYPES["posix_fd" if ipc_enabled else None]
        self._own(relaxed(cu.cuMemPoolCreate, properties))
        if ipc_enabled:
            from .sharing import export_pool

            self._share(export_pool(self._use()))

    def _share(self, handle: IPCAllocationHandle) -> None:
        from multiprocessing import reduction

        self._allocation_handle = handle
        reduction.register(type(self), _send)

    def close(self) -> None:
        """Destroys an owned pool once its buffers have gone. Does nothing to one that the process shares."""
        if self._is_owned:
            self._is_owned, self._allocation_handle = False, None
            super().close()

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Returns unused memory to the system. Freed memory counts as unused only after its stream is synchronized."""
        pool = self._use()
        relaxed(cu.cuMemPoolTrimTo, pool.value, min_bytes_to_keep)

    @property
    def attributes(self) -> PoolAttributes:
        """Its usage in bytes, and its settings."""
        self._use()
        return _attributes_of(self)

    @property
    def handle(self) -> CUmemoryPool:
        """The driver's handle, which is null once closed."""
        return CUmemoryPool(self._value)

    @property
    def is_handle_owned(self) -> bool:
        """Whether `close` destroys the pool."""
        return self._is_owned

    @property
    def is_ipc_enabled(self) -> bool:
        """Whether other processes can map it."""
        return self._allocation_handle is not None

    @property
    def is_mapped(self) -> bool:
        """Whether it is another process's pool. If so it imports buffers, and cannot allocate."""
        return self._is_mapped and not self.is_closed

    @property
    def uuid(self) -> UUID | None:
        """The UUID that identifies it in every process that shares it, or None."""
        return None if self._allocation_handle is None else self._allocation_handle.uuid


class ShareablePool(PoolResource):
    """A pool that, with `ipc_enabled`, can be sent through `multiprocessing`, as can its buffers."""

    @property
    def allocation_handle(self) -> IPCAllocationHandle:
        """The file descriptor from which another process maps the pool. RuntimeError without `ipc_enabled`."""
        self._use()
        if self._allocation_handle is None:
            raise RuntimeError(
                f"this {type(self).__name__} is not IPC-enabled: create it with ipc_enabled=True"
            )
        return self._allocation_handle

    @staticmethod
    def from_registry(uuid: UUID) -> Any:
        """The open pool that is registered under a UUID in this process. RuntimeError if there is none."""
        if (pool := _registered(uuid)) is None:
            raise UsageError(f"Memory resource {uuid} was not found: send it through multiprocessing first")
        return pool

    def register(self, uuid: UUID) -> Self:
        """Lets pickled buffers find this pool by its exporter's UUID. Returns the first pool registered so."""
        handle = self.allocation_handle
        known: Self | None = _registered(uuid)
        if known is not None:
            return known
        if handle.uuid not in (None, uuid):
            raise ArgumentTypeError(f"this memory resource already has the UUID {handle.uuid}")
        handle._uuid, _registry[uuid] = uuid, self
        return self

    @classmethod
    def _map(cls, device: int, given: int | IPCAllocationHandle) -> Self:
        from .sharing import IPCAllocationHandle, import_pool

        handle = IPCAllocationHandle._copy_of(given)
        if isinstance(known := _registered(handle.uuid), cls) and known.is_mapped:
            return known
        pool = cls.__new__(cls)
        pool._device_id, pool._is_mapped = device, True
        pool._own(import_pool(handle, device))
        pool._share(handle)
        if handle.uuid:
            _registry[handle.uuid] = pool
        return pool

    def _export_buffer(self, buffer: Buffer) -> IPCBufferDescriptor:
        from .sharing import export_buffer

        self.allocation_handle  # noqa: B018 - raises unless the pool is shared
        return export_buffer(buffer)

    def _import_buffer(self, descriptor: object, stream: IsStreamType) -> Buffer:
        from .sharing import IPCBufferDescriptor, import_buffer

        self.allocation_handle  # noqa: B018 - raises unless the pool is shared
        if not isinstance(descriptor, IPCBufferDescriptor):
            raise TypeError(
                f"a pool imports the descriptor of a pool's buffer, not {type(descriptor).__name__}"
            )
        if not self.is_mapped:
            raise OwnPoolError(
                "this pool is the exporter's: import with the one from from_allocation_handle()"
            )
        return import_buffer(self, self._use(), descriptor, stream_handle(stream))

    def _is_imported(self, memory: Handle) -> bool:
        return self._is_mapped

    def __reduce__(self) -> tuple[object, ...]:
        # Only multiprocessing can carry the file descriptor, so plain pickle carries the name.
        return ShareablePool.from_registry, (self.allocation_handle.uuid,)


def _registered(uuid: UUID | None) -> Any:
    pool = _registry.get(uuid) if uuid else None
    return None if pool is None or pool.is_closed else pool


def _send(pool: Any) -> tuple[Any, ...]:
    # A Device travels as its UUID, because its ordinal may differ there.
    device = (device_at(pool.device_id),) if pool.device_id >= 0 else ()
    return type(pool).from_allocation_handle, (*device, pool.allocation_handle)

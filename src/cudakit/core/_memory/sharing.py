"""Shares pools and their buffers between processes, and carries file descriptors through `multiprocessing`."""

from __future__ import annotations

import errno
import os
import threading
from dataclasses import dataclass
from multiprocessing import context, reduction
from numbers import Integral
from typing import Any
from uuid import UUID, uuid4

from cudakit.bindings.driver import CUmemPoolPtrExportData, CUpointer_attribute

from .._context.current import context_on, within
from .._native import cu
from .._native.arguments import as_handle
from .._native.driver import relaxed
from .._native.errors import UsageError
from .._native.platform import require_file_descriptors
from .._native.resource import Handle, Resource
from .buffer import Buffer
from .locations import HANDLE_TYPES
from .memory_resource import MemoryResource

_POSIX_FD = HANDLE_TYPES["posix_fd"]
_RANGE_SIZE = CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE

# The driver gives every import of an allocation the same address, to be freed once. These are the address and
# the number of Buffers of each. The lock is reentrant because the collector may free a Buffer while it is held.
_imports: dict[tuple[int, bytes], list[int]] = {}
_imports_lock = threading.RLock()


class BadDescriptorError(OSError, ValueError):
    """A number that cannot be a file descriptor."""


class IPCAllocationHandle(Resource):
    """Owns the file descriptor of a shared pool or physical allocation. `multiprocessing` can carry it."""

    _uuid: UUID | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get an IPCAllocationHandle from a memory resource's allocation_handle.")

    @classmethod
    def _of(cls, descriptor: int, uuid: UUID | None = None) -> IPCAllocationHandle:
        handle = cls.__new__(cls)
        handle._adopt(Handle(descriptor, os.close))
        handle._uuid = uuid
        os.set_inheritable(descriptor, False)
        return handle

    @classmethod
    def _copy_of(cls, given: int | IPCAllocationHandle) -> IPCAllocationHandle:
        require_file_descriptors()
        if isinstance(given, IPCAllocationHandle):
            return cls._of(os.dup(int(given)), given.uuid)
        if isinstance(given, Integral) and given < 0:
            raise BadDescriptorError(errno.EBADF, f"{given} is not a file descriptor")
        return cls._of(os.dup(as_handle(given, "alloc_handle")))

    @property
    def handle(self) -> int:
        """The file descriptor, or -1 once closed."""
        return -1 if self.is_closed else self._value

    @property
    def uuid(self) -> UUID | None:
        """The UUID of its pool, if it is known."""
        return self._uuid

    def __int__(self) -> int:
        return self._use().value

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("pickle cannot carry a file descriptor: send it through multiprocessing")


def _send_handle(handle: IPCAllocationHandle) -> tuple[Any, ...]:
    if launcher := context.get_spawning_popen():
        # A new process inherits the descriptor after its arguments are pickled, so it must stay open until then.
        vars(launcher).setdefault("_cudakit_descriptors", []).append(handle._use())
    return _receive_handle, (reduction.DupFd(int(handle)), handle.uuid)


def _receive_handle(carrier: Any, uuid: UUID | None) -> IPCAllocationHandle:
    return IPCAllocationHandle._of(carrier.detach(), uuid)


reduction.register(IPCAllocationHandle, _send_handle)


def export_pool(pool: Handle) -> IPCAllocationHandle:
    descriptor = relaxed(cu.cuMemPoolExportToShareableHandle, pool.value, _POSIX_FD, 0)
    return IPCAllocationHandle._of(int(descriptor), uuid4())


def import_pool(handle: IPCAllocationHandle, device: int) -> int:
    with within(context_on(device)):
        return int(relaxed(cu.cuMemPoolImportFromShareableHandle, int(handle), _POSIX_FD, 0))


@dataclass(frozen=True)
class IPCBufferDescriptor:
    """Names a pool's buffer to other processes. It pickles, and keeps nothing alive."""

    _allocation: bytes = b""
    _offset: int = 0
    size: int = -1

    def __post_init__(self) -> None:
        if self.size < 0:
            raise UsageError("Get an IPCBufferDescriptor from Buffer.ipc_descriptor.")


def export_buffer(buffer: Buffer) -> IPCBufferDescriptor:
    whole = buffer._whole()
    if isinstance(whole.parent, _Import):
        allocation = whole.parent.allocation
    else:
        allocation = bytes(relaxed(cu.cuMemPoolExportPointer, whole.value)) if whole.value else b""
    return IPCBufferDescriptor(allocation, buffer.handle - whole.value, buffer.size)


@dataclass
class _Import:
    """One Buffer's share of an imported allocation."""

    pool: Handle
    allocation: bytes

    def open(self) -> int:
        data = CUmemPoolPtrExportData()
        data.reserved = self.allocation
        with _imports_lock:
            entry = _imports.get(key := (self.pool.value, self.allocation), [0, 0])
            entry[1] += 1
            if key not in _imports:
                entry[0] = int(relaxed(cu.cuMemPoolImportPointer, self.pool.value, data))
                _imports[key] = entry
            return entry[0]

    def close(self, address: int, stream: Handle) -> None:
        # The exporter may free its memory as soon as it hears that this buffer is closed.
        try:
            cu.cuStreamSynchronize(stream.value)
        finally:
            with _imports_lock:
                entry = _imports[key := (self.pool.value, self.allocation)]
                entry[1] -= 1
                if not entry[1]:
                    del _imports[key]
                    cu.cuMemFreeAsync(address, stream.value)
                    cu.cuStreamSynchronize(stream.value)


def import_buffer(
    pool: MemoryResource, mapped: Handle, descriptor: IPCBufferDescriptor, on: Handle
) -> Buffer:
    share = _Import(mapped, descriptor._allocation)
    if not share.allocation:
        return Buffer._of(Handle(0, parent=share), 0, pool)
    end = descriptor._offset + descriptor.size
    with within(where := on.context or context_on(pool.device_id)):
        whole = Handle(share.open(), share.close, share, where, on)
        whole.device = pool.device_id
        room = cu.cuPointerGetAttribute(_RANGE_SIZE, whole.value)
    if not 0 <= descriptor._offset <= end <= room:
        raise ValueError(f"the descriptor asks for {end} bytes of an allocation of {room}")
    buffer = Buffer._of(whole, end, pool)
    return buffer[descriptor._offset :] if descriptor._offset else buffer

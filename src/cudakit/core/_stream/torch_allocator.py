"""Leaves it to torch's allocator not to reuse a tensor's memory early, so that it can still recover when it is full.

`Tensor.record_stream` makes torch record an event on a stream when the tensor is freed. By then the launch's own
stream may be destroyed, or capturing. So torch is given a stream that does nothing but wait for the launch.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

from cudakit.bindings.driver import CUstream_flags

from .._context.current import primary_context, within
from .._native import cu
from .._native.resource import Handle

# On each device. Streams that share a follower delay the reuse of each other's tensors, and nothing else.
_FOLLOWERS = 16


@cache
def _follower(device: int, number: int) -> tuple[int, Any]:
    """A stream that is never destroyed, and torch's name for it."""
    with within(primary_context(device)):
        stream = int(cu.cuStreamCreate(CUstream_flags.CU_STREAM_NON_BLOCKING))
    return stream, sys.modules["torch"].cuda.ExternalStream(stream, device)


@cache
def _obeys_record_stream() -> bool:
    return sys.modules["torch"].cuda.get_allocator_backend() in ("native", "cudaMallocAsync")


def record(tensors: list[tuple[Any, int]], stream_id: int, done: Handle) -> list[object]:
    """Tells torch that each tensor, on its device, is in use until an event. Returns the storages it does not own."""
    strangers, waiting = [], None
    for tensor, device in tensors:
        storage = tensor.untyped_storage()
        # Torch ignores `record_stream` for memory that it has from DLPack or a pointer, which it cannot resize.
        if not (storage.resizable() and _obeys_record_stream()):
            strangers.append(storage)
            continue
        stream, in_torch = _follower(device, stream_id % _FOLLOWERS)
        if stream != waiting:
            cu.cuStreamWaitEvent(waiting := stream, done.value, 0)
        tensor.record_stream(in_torch)
    return strangers

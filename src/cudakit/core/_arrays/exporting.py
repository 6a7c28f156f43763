"""Gives our buffers, arrays and views to other libraries, with their streams ordered."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._native.driver import LEGACY_STREAM, PER_THREAD_STREAM
from . import dlpack, dtypes
from .reader import describe_for_consumer
from .view_base import consumer_stream

if TYPE_CHECKING:
    from .._memory.buffer import Buffer

NO_ORDERING = -1  # DLPack's `stream` for a consumer that needs no synchronization


def device_of_buffer(buffer: Buffer, place: Any) -> tuple[int, int]:
    """DLPack's name for the place of a buffer, from its memory resource or its Placement."""
    if not place.is_host_accessible:
        return dlpack.CUDA, place.device_id
    if not place.is_device_accessible:
        return dlpack.CPU, 0
    return dlpack.MANAGED if buffer.is_managed else dlpack.PINNED, 0


def export(
    array: Any,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """Implements `__dlpack__` for a Buffer, an Array or a view."""
    device = array.__dlpack_device__()
    is_ordered = device[0] in dlpack.STREAM_ORDERED_DEVICES
    given = describe_for_consumer(array, consumer_stream(stream or 0) if is_ordered else NO_ORDERING)
    if dtypes.is_opaque(given.dtype):
        raise BufferError(f"DLPack has no type for {given.numpy_dtype or 'a view that was given no dtype'}")
    strides = given.strides and tuple(stride // given.itemsize for stride in given.strides)
    memory = given.owner, given.address if given.size else 0, given.shape, given.dtype, device
    return dlpack.make_capsule(*memory, max_version, dl_device, copy, strides, given.is_readonly)


def interface_stream(array: object) -> int | None:
    """The stream that a consumer of its `__cuda_array_interface__` must follow."""
    described = describe_for_consumer(array, NO_ORDERING)
    stream = described.stream
    if stream > PER_THREAD_STREAM or not (stream or described.source is not None):
        return stream or None
    # A default stream may mean another stream to the consumer, so the consumer's is made to wait for the array.
    describe_for_consumer(array, stream or LEGACY_STREAM)
    return stream or LEGACY_STREAM

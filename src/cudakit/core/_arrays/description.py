"""Describes any library's array, through whichever protocol it speaks."""

from __future__ import annotations

import sys
from math import prod
from typing import Any, NamedTuple

from .._context.current import context_on, within
from .._native import cu
from .._stream.ordering import wait_for_producer
from . import dlpack, dtypes
from .reader import capsule_from

HOST = -1
LEGACY_STREAM = 1
NO_ORDERING = -1


class Description(NamedTuple):
    """Where an array is and how it is laid out.

    Attributes:
        strides: In bytes, or None if it is C-contiguous.
        dtype: A key of `dtypes`.
        device: An ordinal, or HOST.
        stream: The stream on which it may still be being written, or 0 for none.
        owner: What keeps `address` valid.
        numpy_dtype: The type of its elements in full, if the protocol tells more than the key.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: int
    itemsize: int
    device: int
    is_readonly: bool
    stream: int
    owner: object
    numpy_dtype: Any = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        if self.strides is None or not self.size:
            return True
        expected = self.itemsize
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent != 1 and stride != expected:
                return False
            expected *= extent
        return True


def describe(array: Any) -> Description | None:
    """Describes an array without waiting for it. Returns None for anything else."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        # Its CUDA array interface names no stream, and refuses tensors that require grad.
        if not array.is_cuda:
            return _from_dlpack(array.detach(), None, 0)
        stream = torch.cuda.current_stream(array.device).cuda_stream or LEGACY_STREAM
        return _from_dlpack(array.detach(), NO_ORDERING, stream)
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None:
        return describe_interface(array, interface, is_on_host=False)
    interface = getattr(array, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        return describe_interface(array, interface, is_on_host=True)
    if hasattr(array, "__dlpack__"):
        # DLPack does not tell the producer's stream, but the producer will order a stream of our choice.
        stream = LEGACY_STREAM if array.__dlpack_device__()[0] in dlpack.STREAM_ORDERED_DEVICES else 0
        return _from_dlpack(array, stream or None, stream)
    return describe_host_buffer(array)


def order_streams(consumer: int, producer: int, device: int) -> None:
    """Makes `consumer` follow what is on `producer` now. A default stream means that of the array's device."""
    with within(context := context_on(device)):
        wait_for_producer(consumer, context, producer, context)


def _from_dlpack(array: Any, requested_stream: int | None, stream: int) -> Description:
    capsule = capsule_from(array, requested_stream)
    address, shape, strides, dtype, device, is_readonly = dlpack.read_capsule(capsule)
    itemsize = dtypes.size_of(dtype)
    strides = strides and tuple(stride * itemsize for stride in strides)
    return Description(address, shape, strides, dtype, itemsize, device, is_readonly, stream, capsule)


def describe_interface(array: Any, interface: dict[str, Any], *, is_on_host: bool) -> Description:
    import numpy

    if interface.get("mask") is not None:
        raise BufferError("masked arrays are not supported")
    # The interface has no way to write bfloat16 and its kin.
    dtype = getattr(array, "dtype", None)
    if not isinstance(dtype, numpy.dtype):
        typestr, fields = interface["typestr"], interface.get("descr") or []
        is_record = typestr[1] == "V" and any(field[0] for field in fields)
        dtype = numpy.lib.format.descr_to_dtype(fields if is_record else typestr)
    if dtype.hasobject:
        raise BufferError("an array of Python objects means nothing to a device")
    address, is_readonly = interface["data"]
    address = int(address or 0)
    device = HOST if is_on_host or not address else cu.cuPointerGetAttribute(9, address)
    shape, strides, stream = tuple(interface["shape"]), interface.get("strides"), interface.get("stream") or 0
    if min(shape, default=0) < 0 or (strides is not None and len(strides) != len(shape)):
        raise BufferError(f"the interface gives the shape {shape} and strides {strides}, which no array has")
    key = dtypes.key_of(dtype)
    return Description(
        address, shape, strides, key, dtype.itemsize, device, bool(is_readonly), int(stream), array, dtype
    )


def describe_host_buffer(array: Any) -> Description | None:
    try:
        view = memoryview(array)
    except TypeError:
        return None
    import numpy

    wrapped = numpy.asarray(view)
    return describe_interface(wrapped, wrapped.__array_interface__, is_on_host=True)

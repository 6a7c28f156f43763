"""A typed array on a device, so that a first program needs no second GPU library."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any

import numpy

from .._context.current import context_for_stream, context_on, is_active, primary_context, within
from .._context.devices import device_at
from .._memory.allocator import allocator_of
from .._memory.buffer import Buffer
from .._native import cu
from .._stream.queueing import queue_call
from .._stream.stream import Stream, default_stream, stream_handle, tied_to
from .._stream.waiting import sync_context
from . import dtypes
from .description import Description, KnownArray
from .exporting import export, interface_stream
from .layout import byte_bounds, dense_strides
from .reader import describe

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from .._device.device import Device
    from .._native.resource import Handle
    from .._stream.protocol import IsStreamType


class Array(KnownArray):
    """A C-contiguous array on a device, from `to_device`, `empty` or `zeros`.

    Kernels take it for a pointer, and torch and CuPy take it with no copy. It has no arithmetic.
    """

    _buffer: Buffer
    _shape: tuple[int, ...]
    _dtype: numpy.dtype[Any]
    _stream: Stream

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get an Array from cudakit.to_device(), cudakit.empty() or cudakit.zeros().")

    @property
    def shape(self) -> tuple[int, ...]:
        """Its extent along each axis."""
        return self._shape

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The type of its elements."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """How many elements it has."""
        return prod(self._shape)

    @property
    def nbytes(self) -> int:
        """Its length in bytes."""
        return self.size * self._dtype.itemsize

    @property
    def buffer(self) -> Buffer:
        """Its bytes."""
        return self._buffer

    @property
    def device(self) -> Device:
        """The device that has it."""
        return device_at(context_for_stream(self._stream._use()).device)

    def to_numpy(self) -> NDArray[Any]:
        """Waits for all the work of its device, on any stream, and returns a copy on the host."""
        memory, host = self._use(), numpy.empty(self._shape, self._dtype)
        with within(self._finished_context()):
            cu.cuMemcpyAsync(host.ctypes.data, memory.value, self.nbytes, self._stream._value)
            self._stream.sync()
        return host

    def copy_from(self, values: Any) -> None:
        """Waits for all the work of its device, and sets its elements. The copy is complete on return.

        Args:
            values: A contiguous array on a device, of the same dtype and shape; or what NumPy can broadcast to its
                shape and convert to its dtype; or, for records with no fields, anything with as many bytes.

        Raises:
            TypeError, ValueError: The values do not fit. Nothing was copied.
        """
        self._use()
        given = None if isinstance(values, numpy.ndarray) else describe(values, self._stream._use())
        if not (given and given.device >= 0):
            values = _host_bytes(values, self._shape, self._dtype)
        elif (given.shape, given.dtype) != (self._shape, dtypes.key_of(self._dtype)):
            theirs = f"{dtypes.name_of(given.dtype)} of shape {given.shape}"
            raise ValueError(
                f"the array is {self._dtype} of shape {self._shape}, and the values are {theirs}"
            )
        with within(self._finished_context()):
            self._buffer.copy_from(values, stream=self._stream)
            self._stream.sync()

    def _finished_context(self) -> Handle:
        """Waits for all the work of its device, and returns its context."""
        own = context_for_stream(self._stream._use())
        # A green context's sync covers only itself, and the primary context's covers every green one.
        has_primary = is_active(own.device)
        for context in dict.fromkeys([own, primary_context(own.device) if has_primary else own]):
            sync_context(context)
        return own

    def close(self) -> None:
        """Frees the memory, as soon as no launch or other library's array uses it."""
        super().close()
        self._buffer.close()

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a zero-dimensional array has no length")
        return self._shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        raise TypeError("the array is on a device: copy it to the host with .to_numpy()")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "descr": self._dtype.descr,
            "strides": None,
            "data": (self._use().value, False),
            "stream": interface_stream(self),
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._buffer.__dlpack_device__()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return export(self, stream, max_version, dl_device, copy)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        where = "closed" if self.is_closed else f"device={self.device.device_id}"
        return f"<Array shape={self._shape} dtype={self._dtype} {where}>"


def _host_bytes(values: Any, shape: tuple[int, ...], dtype: numpy.dtype[Any]) -> bytes:
    host, size = numpy.asarray(values), prod(shape) * dtype.itemsize
    if dtype.type is numpy.void and not dtype.names and not host.dtype.hasobject:
        if host.nbytes != size:
            raise ValueError(f"the array has {size} bytes, and the values have {host.nbytes}")
        return host.tobytes()
    if (host.dtype.kind in "OSU" and host.dtype.kind != dtype.kind) or (
        host.dtype.kind == "c" and dtype.kind != "c"
    ):
        raise TypeError(f"the array is {dtype}, and the values are {host.dtype}")
    with numpy.errstate(invalid="ignore"):
        converted = host.astype(dtype)
    if dtype.kind in "biu" and not numpy.array_equal(converted, host):
        raise ValueError(f"the array is {dtype}, which cannot hold these values")
    try:
        return numpy.broadcast_to(converted if shape else converted.squeeze(), shape).tobytes()
    except ValueError:
        raise ValueError(f"the array has the shape {shape}, and the values have {host.shape}") from None


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, stream: IsStreamType | None = None
) -> Array:
    """An array whose elements are not set.

    It belongs to `stream` and that stream's device: kernels that are given no stream run there, and it is freed in
    that stream's order. The default is the current device's default stream.
    """
    if isinstance(shape, numpy.ndarray):
        shape = shape.tolist()
    extents = tuple(map(index, shape)) if isinstance(shape, Sequence) else (index(shape),)
    element = numpy.dtype(dtype)
    if min(extents, default=0) < 0:
        raise ValueError(f"the shape {extents} has a negative extent")
    if element.hasobject or element.subdtype or not element.isnative or not element.itemsize:
        raise TypeError(f"a device cannot hold elements of type {element}")
    if prod(extents) * element.itemsize > sys.maxsize:
        raise ValueError(f"an array of shape {extents} is too big to address")
    given = stream_handle(default_stream() if stream is None else stream)
    context = given.context or context_on(-1)
    home = tied_to(given, context)
    with within(context):
        buffer = allocator_of(context.device).allocate(prod(extents) * element.itemsize, home)
    return array_over(buffer, extents, element, home)


def array_over(buffer: Buffer, shape: tuple[int, ...], dtype: numpy.dtype[Any], stream: Stream) -> Array:
    """An array of a buffer's bytes. It belongs to `stream`, which must be tied to a context."""
    array, memory, home = Array.__new__(Array), buffer._use(), stream._use()
    array._buffer, array._shape, array._dtype, array._stream = buffer, shape, dtype, stream
    array._adopt(memory)
    strides = dense_strides(shape, dtype.itemsize)
    place = Description(memory.value, home.device, False, 0, None)
    array._declare(place.laid_out(shape, strides, dtypes.key_of(dtype), dtype.itemsize, dtype), home)
    return array


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, stream: IsStreamType | None = None
) -> Array:
    """An array of zeros. The arguments are those of `empty`."""
    array = empty(shape, dtype, stream=stream)
    array._buffer.fill(0, stream=array._stream)
    return array


def to_device(host_array: Any, *, stream: IsStreamType | None = None) -> Array:
    """A copy of any library's array, on the host or a device, or of anything that NumPy can make an array of.

    It is complete on return. `stream` is as in `empty`.
    """
    if (torch := sys.modules.get("torch")) and isinstance(host_array, torch.Tensor):
        return _copy_of(host_array.detach().resolve_conj().resolve_neg().contiguous(), stream)
    can_describe = any(hasattr(host_array, name) for name in ("__dlpack__", "__cuda_array_interface__"))
    if can_describe and not any(hasattr(host_array, name) for name in ("__array__", "__array_interface__")):
        return _copy_of(host_array, stream)
    try:
        host = numpy.asarray(host_array, order="C")
    except TypeError:  # CuPy's arrays, and ours, refuse to be copied to the host unasked.
        if not can_describe:
            raise
        return _copy_of(host_array, stream)
    host = host.astype(host.dtype.newbyteorder("="), copy=False)
    array = empty(host.shape, host.dtype, stream=stream)
    with within(array._stream._use().context):
        cu.cuMemcpyAsync(array._value, host.ctypes.data, array.nbytes, array._stream._value)
        array._stream.sync()
    return array


def _copy_of(values: object, stream: IsStreamType | None) -> Array:
    given = stream_handle(default_stream() if stream is None else stream)
    home = tied_to(given, given.context or context_on(-1))
    source = describe(values, home._use())
    assert source
    dtype = dtypes.numpy_dtype(source.dtype) if source.numpy_dtype is None else source.numpy_dtype
    if source.is_contiguous and dtype.isnative:
        array = empty(source.shape, dtype, stream=home)
        array._buffer.copy_from(source, stream=home)
        home.sync()
        return array
    # Gathering on the device would need a kernel. So the whole range of its bytes is copied, and the host gathers.
    low, high = byte_bounds(source.shape, source.strides, dtype.itemsize)
    span = numpy.empty(high - low, numpy.uint8)

    def copy() -> None:
        cu.cuMemcpyAsync(span.ctypes.data, source.address + low, span.nbytes, home._value)

    queue_call(home._use(), copy, {"src": source})
    home.sync()
    return to_device(numpy.ndarray(source.shape, dtype, span, -low, source.strides), stream=home)

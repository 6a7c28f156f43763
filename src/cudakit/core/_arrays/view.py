"""One description of any library's array, which other libraries and kernels take in turn."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .._context.devices import (
    ordinal_of,
)
from .._memory.buffer import Buffer
from .._stream.stream import default_stream, stream_handle, stream_of
from . import dlpack, dtypes
from .description import (
    HOST,
    LEGACY_STREAM,
    NO_ORDERING,
    Description,
    describe_host_buffer,
    describe_interface,
    order_streams,
)
from .layout import StridedLayout
from .reader import View, consumer_stream

if TYPE_CHECKING:
    import numpy
    from numpy.typing import DTypeLike

    from .._stream.protocol import IsStreamType
    from .._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions

Result = TypeVar("Result")
_CPU, _CUDA = 1, 2  # DLPack's device types.


class StridedMemoryView(View):
    """The address, layout and type of an array, which it keeps alive. It is an array itself, and a kernel argument.

    Make one with a `from_` method. Their `stream_ptr` is the stream that will use the array, which is made to wait
    for the array's own: a Stream or its address, or -1 to wait for nothing. A host array needs none.

    Attributes:
        ptr: The address of its first element.
        device_id: The ordinal of its device, or -1 if only the host can reach it.
        is_device_accessible: Whether kernels can use it.
        readonly: Whether it must not be written.
        exporting_obj: The array or Buffer that it describes.
    """

    __slots__ = ()
    __dlpack_c_exchange_api__ = dlpack.VIEW_EXCHANGE_API

    def __init__(self, obj: object, stream_ptr: object = None) -> None:
        warnings.warn("Use StridedMemoryView.from_any_interface() instead.", DeprecationWarning, stacklevel=2)
        self._become(self.from_any_interface(obj, stream_ptr))

    @classmethod
    def from_cuda_array_interface(cls, obj: Any, stream_ptr: object = None) -> Self:
        """Views an array through its `__cuda_array_interface__`."""
        consumer, interface = consumer_stream(stream_ptr), obj.__cuda_array_interface__
        array = describe_interface(obj, interface, is_on_host=False)
        if interface.get("version", 0) < 3:
            # Such an interface names no stream. Torch's is one, and its DLPack does the ordering.
            if not hasattr(obj, "__dlpack__"):
                raise BufferError(
                    "__cuda_array_interface__ before version 3 does not tell which stream to wait for"
                )
            cls.from_dlpack(obj, consumer)
        device = ordinal_of() if array.device == HOST else array.device
        if array.stream and consumer != NO_ORDERING:
            order_streams(consumer, array.stream, device)
        return cls._of(array, _CUDA, device, obj, _strides_in_elements(array))

    @classmethod
    def from_array_interface(cls, obj: Any) -> Self:
        """Views a host array through its `__array_interface__`."""
        interface = obj.__array_interface__
        if not isinstance(interface.get("data"), tuple):
            raise BufferError("this __array_interface__ gives no address: pass numpy.asarray() of it")
        array = describe_interface(obj, interface, is_on_host=True)
        return cls._of(array, _CPU, HOST, obj, _strides_in_elements(array))

    @classmethod
    def _from_other_interface(cls, obj: Any, stream_ptr: object, refusal: BufferError | None) -> Self:
        if hasattr(obj, "__cuda_array_interface__"):
            return cls.from_cuda_array_interface(obj, stream_ptr)
        if hasattr(obj, "__array_interface__"):
            return cls.from_array_interface(obj)
        if array := describe_host_buffer(obj):
            return cls._of(array, _CPU, HOST, obj, _strides_in_elements(array))
        raise refusal or BufferError(f"a {type(obj).__name__} supports no protocol for exchanging arrays")

    @classmethod
    def from_buffer(
        cls,
        buffer: Buffer,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        *,
        itemsize: int | None = None,
        dtype: DTypeLike | None = None,
        is_readonly: bool = False,
    ) -> Self:
        """Views the start of a Buffer as an array, with `strides` in elements. It waits for nothing.

        Raises:
            ValueError: The array does not fit in the buffer, or there is neither `dtype` nor `itemsize`.
        """
        if not isinstance(buffer, Buffer):
            raise TypeError(f"expected a Buffer, not a {type(buffer).__name__}")
        element = _element(dtype)
        if itemsize is None:
            if element is None:
                raise ValueError("give dtype or itemsize")
            itemsize = element.itemsize
        steps = None if strides is None else tuple(map(index, strides))
        layout = StridedLayout(tuple(map(index, shape)), steps, index(itemsize))
        memory, device_type, device = buffer._use(), buffer.__dlpack_device__()[0], buffer.device_id
        home = device if device_type == _CUDA else HOST
        array = _laid_out(memory.value, layout, element, (0, buffer.size), home, is_readonly, memory)
        return cls._of(array, device_type, device, buffer, steps)

    def view(self, layout: StridedLayout | None = None, dtype: DTypeLike | None = None) -> Self:
        """The same memory with elements of another type of the same size, or with another view's layout."""
        if layout is None and dtype is None:
            return self
        if not isinstance(layout, StridedLayout | None):
            raise TypeError(f"layout must be a view's layout, not {layout!r}: give a type as dtype=")
        source = self.exporting_obj
        is_of_buffer = isinstance(source, Buffer) and not source.is_closed
        room = (0, source.size) if is_of_buffer else self._layout.byte_bounds
        return self._recast(layout or self._layout, self.dtype if dtype is None else _element(dtype), room)

    def _recast(self, layout: StridedLayout, dtype: numpy.dtype[Any] | None, room: tuple[int, int]) -> Self:
        home = self.device_id if self._device_type == _CUDA else HOST
        array = _laid_out(self.ptr, layout, dtype, room, home, self.readonly, self._owner)
        return self._of(array, self._device_type, self.device_id, self.exporting_obj, layout.strides)

    def copy_from(
        self,
        other: StridedMemoryView,
        stream: IsStreamType | None,
        allocator: object = None,
        blocking: bool | None = None,
    ) -> None:
        """Copies another view's elements into this one, in the order of `stream` or else the default stream.

        It waits for the copy if `blocking`, or by default if either view is not on a device. It needs no `allocator`.

        Raises:
            ValueError: The shapes, types or orders of axes differ, or a view has gaps.
        """
        ours, theirs = self._layout, _view(other)._layout
        if (self.shape, self._key) != (other.shape, other._key):
            raise ValueError(f"cannot copy {other} to {self}: the shape or type differs")
        if not (ours.is_contiguous_any and ours.has_order_of(theirs)):
            raise ValueError("both views must be contiguous, with their axes in the same order")
        from .copying import copy_one

        on, flat = stream_handle(default_stream() if stream is None else stream), (self.size,)
        to, origin = (
            each._recast(StridedLayout(flat, None, ours.itemsize), None, ours.byte_bounds)
            for each in (self, other)
        )
        copy_one(to, origin, on, None)
        if not self._device_type == other._device_type == _CUDA if blocking is None else blocking:
            stream_of(on).sync()

    def copy_to(
        self,
        other: StridedMemoryView,
        stream: IsStreamType | None = None,
        allocator: object = None,
        blocking: bool | None = None,
    ) -> None:
        """Copies this view's elements into another. See `copy_from`."""
        _view(other).copy_from(self, stream, allocator, blocking)

    def as_tensor_map(
        self,
        box_dim: tuple[int, ...] | None = None,
        *,
        options: TensorMapDescriptorOptions | dict[str, Any] | None = None,
        element_strides: tuple[int, ...] | None = None,
        data_type: object = None,
        interleave: int | None = None,
        swizzle: int | None = None,
        l2_promotion: int | None = None,
        oob_fill: int | None = None,
    ) -> TensorMapDescriptor:
        """Describes it to the bulk copy engine. Give either TensorMapDescriptorOptions, or its fields.

        Raises:
            ValueError: It breaks one of the hardware's rules, which the message names.
        """
        from .._tensor_map import options_of, tensor_map_of

        chosen = options_of(
            options, box_dim, element_strides, data_type, interleave, swizzle, l2_promotion, oob_fill
        )
        layout = (self.shape, self._layout.strides_in_bytes, self._key, self._itemsize)
        return tensor_map_of(Description(self.ptr, *layout, self.device_id, self.readonly, 0, self), chosen)

    @property
    def size(self) -> int:
        """How many elements it has."""
        return prod(self.shape)

    @property
    def dtype(self) -> numpy.dtype[Any] | None:
        """The type of its elements, or None if only their size is known. bfloat16 and fp8 need ml_dtypes."""
        if self._dtype is None and not dtypes.is_opaque(self._key):
            self._dtype = dtypes.numpy_dtype(self._key)
        dtype: numpy.dtype[Any] | None = self._dtype
        return dtype

    @property
    def _layout(self) -> StridedLayout:
        # numba-cuda reads this.
        return StridedLayout(self.shape, self.strides, self._itemsize)

    def _pending_stream(self) -> int:
        """The stream that a consumer must follow, or 0."""
        source = self.exporting_obj
        return source._stream if isinstance(source, Buffer) else self._producer_stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device_type, self.device_id if self._device_type == _CUDA else 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dtypes.is_opaque(self._key):
            raise BufferError(f"DLPack has no type for {self.dtype or 'a view that was given no dtype'}")
        if stream != NO_ORDERING and self._device_type in dlpack.STREAM_ORDERED_DEVICES:
            consumer = consumer_stream(stream or LEGACY_STREAM)
            if producer := self._pending_stream():
                order_streams(consumer, producer, self.device_id)
        array = self._owner, self.ptr, self.shape, self._key, self.__dlpack_device__()
        return dlpack.make_capsule(*array, max_version, dl_device, copy, self.strides, self.readonly)

    def _lasting_capsule(self) -> object:
        """Storage for the shape and strides that the C exchange API lends."""
        if self._capsule is None:
            self._capsule = self.__dlpack__(stream=NO_ORDERING, max_version=dlpack.VERSION)
        return self._capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device_type not in dlpack.STREAM_ORDERED_DEVICES:
            raise AttributeError("a view of host memory has no __cuda_array_interface__")
        return self._interface() | {"stream": self._pending_stream() or None}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._device_type == _CUDA:
            raise AttributeError("a view of device memory has no __array_interface__")
        return self._interface()

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        # NumPy asks for this only if there is no interface, and would otherwise make an array of one object.
        raise TypeError("the array is on a device: copy it to a view of a host array with copy_to()")

    def _interface(self) -> dict[str, Any]:
        dtype = _element(f"V{self._itemsize}" if self.dtype is None else self.dtype)
        assert dtype is not None
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": dtype.str,
            "descr": dtype.descr,
            "strides": self._layout.strides_in_bytes,
            "data": (self.ptr, self.readonly),
        }

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a StridedMemoryView holds an address of this process, and cannot be pickled")

    def __repr__(self) -> str:
        return (
            f"StridedMemoryView(ptr={self.ptr:#x}, shape={self.shape}, strides={self.strides}, "
            f"dtype={dtypes.name_of(self._key)}, device_id={self.device_id}, readonly={self.readonly})"
        )


def _view(other: object) -> StridedMemoryView:
    if not isinstance(other, StridedMemoryView):
        raise TypeError(f"other must be a StridedMemoryView, not {type(other).__name__}")
    return other


def _laid_out(
    address: int,
    layout: StridedLayout,
    dtype: numpy.dtype[Any] | None,
    room: tuple[int, int],
    device: int,
    is_readonly: bool,
    owner: object,
) -> Description:
    """Describes memory as an array, which must lie within the offsets `room` from `address`."""
    shape, strides, itemsize = layout
    if min(shape, default=0) < 0 or itemsize <= 0 or (strides is not None and len(strides) != len(shape)):
        raise ValueError(
            f"no array has the shape {shape}, strides {strides} and elements of {itemsize} bytes"
        )
    if dtype is not None and dtype.itemsize != itemsize:
        raise ValueError(f"an element of {dtype} has {dtype.itemsize} bytes, not {itemsize}")
    low, high = layout.byte_bounds
    if low < room[0] or high > room[1]:
        raise ValueError(
            f"the layout covers bytes {low} to {high}, and the memory only {room[0]} to {room[1]}"
        )
    key = dtypes.opaque_key(itemsize) if dtype is None else dtypes.key_of(dtype)
    return Description(
        address, shape, layout.strides_in_bytes, key, itemsize, device, is_readonly, 0, owner, dtype
    )


def _element(dtype: DTypeLike | None) -> numpy.dtype[Any] | None:
    if dtype is None:
        return None
    import numpy

    element = numpy.dtype(dtype)
    if element.hasobject:
        raise TypeError("memory cannot be viewed as Python objects")
    return element


def _strides_in_elements(array: Description) -> tuple[int, ...] | None:
    if array.strides is None:
        return None
    if not array.itemsize or any(stride % array.itemsize for stride in array.strides):
        raise ValueError(
            f"the strides {array.strides} are not multiples of an element's {array.itemsize} bytes"
        )
    return tuple(stride // array.itemsize for stride in array.strides)


class ViewableArgument:
    """An argument that `args_viewable_as_strided_memory` has wrapped. `obj` is the array itself."""

    def __init__(self, obj: object) -> None:
        self.obj, self.has_dlpack = obj, hasattr(obj, "__dlpack__")

    def view(self, stream_ptr: object = None) -> StridedMemoryView:
        """Views the array, for use on a stream."""
        return StridedMemoryView.from_any_interface(self.obj, stream_ptr)


def args_viewable_as_strided_memory(
    arg_indices: Sequence[int],
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Decorates a function so that each positional argument at one of these indices has `.view(stream_ptr)`."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def wrapper(*args: object, **kwargs: object) -> Result:
            arguments = list(args)
            for position in arg_indices:
                arguments[position] = ViewableArgument(args[position])
            return function(*arguments, **kwargs)

        return wrapper

    return decorate

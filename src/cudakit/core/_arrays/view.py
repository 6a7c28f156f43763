"""One description of any library's array, which other libraries and kernels take in turn."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .._memory.buffer import Buffer
from .._native.arguments import in_range, wrong_type
from .._native.errors import ArgumentTypeError
from .._stream.stream import default_stream, stream_handle, stream_of
from . import dlpack, dtypes
from .description import Description
from .exporting import NO_ORDERING, export, interface_stream
from .interfaces import describe_interface
from .layout import StridedLayout
from .reader import describe_capsule, describe_for_consumer
from .view_base import ViewBase, consumer_stream

if TYPE_CHECKING:
    import numpy
    from numpy.typing import DTypeLike

    from .._stream.protocol import IsStreamType
    from .._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions

Result = TypeVar("Result")


class StridedMemoryView(ViewBase):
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
    __dlpack_c_exchange_api__ = dlpack.view_exchange_api(
        lambda capsule: StridedMemoryView._of(describe_capsule(capsule), None)
    )
    __c_dlpack_exchange_api__ = __dlpack_c_exchange_api__  # Its name before DLPack 1.3

    def __init__(self, obj: object = None, stream_ptr: object = None) -> None:
        warnings.warn("Use StridedMemoryView.from_any_interface() instead.", DeprecationWarning, stacklevel=2)
        self._become(self.from_any_interface(b"" if obj is None else obj, stream_ptr)._description, obj)

    @classmethod
    def from_cuda_array_interface(cls, obj: Any, stream_ptr: object = None) -> Self:
        """Views an array through its `__cuda_array_interface__`."""
        consumer = consumer_stream(stream_ptr)
        told = describe_interface(obj, obj.__cuda_array_interface__, is_on_host=False)
        # An interface before version 3 names no stream. Torch's and JAX's are such, and their DLPack orders.
        array = cls.from_any_interface(obj, consumer)._description
        array = array.laid_out(told.shape, told.strides, told.dtype, told.itemsize, told.numpy_dtype)
        array.device_type, array.device_id = told.device_type, told.device_id
        return cls._of(array, obj)

    @classmethod
    def from_array_interface(cls, obj: Any) -> Self:
        """Views a host array through its `__array_interface__`."""
        interface = obj.__array_interface__
        if not isinstance(interface.get("data"), tuple):
            raise BufferError("this __array_interface__ gives no address: pass numpy.asarray() of it")
        return cls._of(describe_interface(obj, interface, is_on_host=True), obj)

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
            raise TypeError(f"expected a Buffer, not {type(buffer).__name__}")
        element = _element(dtype)
        if itemsize is None:
            if element is None:
                raise ValueError("give dtype or itemsize")
            itemsize = element.itemsize
        else:
            itemsize = in_range(itemsize, "itemsize", 1)
        steps = None if strides is None else _numbers(strides, "strides")
        layout = StridedLayout(_numbers(shape, "shape"), steps, itemsize)
        memory = describe_for_consumer(buffer, NO_ORDERING)
        memory.device_type, memory.device_id = buffer.__dlpack_device__()[0], buffer.device_id
        return cls._of(_laid_out(memory, layout, element, (0, buffer.size), is_readonly), buffer)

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
        return self._of(_laid_out(self._description, layout, dtype, room), self.exporting_obj)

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
        if (self.shape, self._description.dtype) != (other.shape, other._description.dtype):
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
        if not self._device_type == other._device_type == dlpack.CUDA if blocking is None else blocking:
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
        return tensor_map_of(self._description, chosen)

    @property
    def size(self) -> int:
        """How many elements it has."""
        return prod(self.shape)

    @property
    def dtype(self) -> numpy.dtype[Any] | None:
        """The type of its elements, or None if only their size is known. bfloat16 and fp8 need ml_dtypes."""
        array = self._description
        if array.numpy_dtype is None and not dtypes.is_opaque(array.dtype):
            array.numpy_dtype = dtypes.numpy_dtype(array.dtype)
        dtype: numpy.dtype[Any] | None = array.numpy_dtype
        return dtype

    @property
    def _device_type(self) -> int:
        return self._description.device_type

    @property
    def _layout(self) -> StridedLayout:
        # numba-cuda reads this.
        return StridedLayout(self.shape, self.strides, self._description.itemsize)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device_type, self.device_id if self._device_type == dlpack.CUDA else 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return export(self, stream, max_version, dl_device, copy)

    def _lasting_capsule(self) -> object:
        """Storage for the shape and strides that the C exchange API lends."""
        if self._capsule is None:
            self._capsule = self.__dlpack__(stream=NO_ORDERING, max_version=dlpack.VERSION)
        return self._capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device_type not in dlpack.STREAM_ORDERED_DEVICES:
            raise AttributeError("a view of host memory has no __cuda_array_interface__")
        return self._interface() | {"stream": interface_stream(self)}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._device_type == dlpack.CUDA:
            raise AttributeError("a view of device memory has no __array_interface__")
        return self._interface()

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        # NumPy asks for this only if there is no interface, and would otherwise make an array of one object.
        raise TypeError("the array is on a device: copy it to a view of a host array with copy_to()")

    def _interface(self) -> dict[str, Any]:
        dtype = _element(f"V{self._description.itemsize}" if self.dtype is None else self.dtype)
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
            f"dtype={dtypes.name_of(self._description.dtype)}, device_id={self.device_id}, readonly={self.readonly})"
        )


def _numbers(given: Sequence[int], name: str) -> tuple[int, ...]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise wrong_type(name, "a tuple of ints", given)
    return tuple(in_range(number, name, -sys.maxsize, sys.maxsize) for number in given)


def _view(other: object) -> StridedMemoryView:
    if not isinstance(other, StridedMemoryView):
        raise TypeError(f"other must be a StridedMemoryView, not {type(other).__name__}")
    return other


def _laid_out(
    memory: Description,
    layout: StridedLayout,
    dtype: numpy.dtype[Any] | None,
    room: tuple[int, int],
    is_readonly: bool = False,
) -> Description:
    """Describes memory as an array, which must lie within the offsets `room` from its address."""
    shape, strides, itemsize = layout
    if min(shape, default=0) < 0 or itemsize <= 0 or (strides is not None and len(strides) != len(shape)):
        raise ArgumentTypeError(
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
    return memory.laid_out(shape, layout.strides_in_bytes, key, itemsize, dtype, is_readonly)


def _element(dtype: DTypeLike | None) -> numpy.dtype[Any] | None:
    if dtype is None:
        return None
    import numpy

    element = numpy.dtype(dtype)
    if element.hasobject:
        raise TypeError("memory cannot be viewed as Python objects")
    return element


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

"""Arrays whose layout only the GPU knows, alone or as the levels of a mipmap."""

from __future__ import annotations

from functools import partial
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any, Self, TypeVar

from cudakit.bindings import driver

from .._arrays import dtypes
from .._arrays.copying import region_of
from .._arrays.description import Description
from .._context.current import within
from .._context.devices import device_at, properties_of
from .._native import cu
from .._native.arguments import as_integer
from .._native.driver import call
from .._native.errors import ArrayArgumentError, CUDAError
from .._native.options import as_options
from .._native.resource import Handle, Resource
from .._stream.queueing import queue_call
from .._stream.stream import stream_handle
from .kinds import FORMAT_CODES, ArrayFormatType, Element, element_of
from .options import MipmappedArrayOptions, OpaqueArrayOptions

if TYPE_CHECKING:
    from .._device.device import Device
    from .._stream.protocol import IsStreamType

Destination = TypeVar("Destination")
_AXES = ("width", "height", "depth")


class _Texels(Resource):
    """What arrays and mipmaps have in common."""

    _shape: tuple[int, ...]
    _element: Element
    _is_surface: bool
    _device_id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Use Device.create_opaque_array() or Device.create_mipmapped_array().")

    @classmethod
    def _of(cls, handle: Handle, layout: driver.CUDA_ARRAY3D_DESCRIPTOR) -> Self:
        formats = {code: format for format, code in FORMAT_CODES.items()}
        texels = cls.__new__(cls)
        texels._shape = tuple(extent for extent in (layout.Width, layout.Height, layout.Depth) if extent)
        texels._element = element_of(formats.get(layout.Format, layout.Format.name), layout.NumChannels)
        texels._is_surface = bool(layout.Flags & driver.CUDA_ARRAY3D_SURFACE_LDST)
        texels._device_id = handle.device
        texels._adopt(handle)
        return texels

    @property
    def handle(self) -> int:
        """The driver's handle, or 0 once closed."""
        return self._value

    @property
    def shape(self) -> tuple[int, ...]:
        """Its width, then any height and depth, in elements. For a mipmap, those of level 0."""
        return self._shape

    @property
    def format(self) -> ArrayFormatType:
        """The type of each channel."""
        return self._element.format

    @property
    def num_channels(self) -> int:
        """The channels in each element."""
        return self._element.channels

    @property
    def is_surface_load_store(self) -> bool:
        """Whether kernels may write to it, through a SurfaceObject."""
        return self._is_surface

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return device_at(self._device_id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} shape={self.shape} format={self.format} channels={self.num_channels}>"


class OpaqueArray(_Texels):
    """Elements in one to three dimensions, from `Device.create_opaque_array`.

    It has no address: data goes in and out by copying, and kernels use a TextureObject or a SurfaceObject.
    """

    @property
    def element_bytes(self) -> int:
        """The bytes in each element, with all its channels."""
        return self._element.size

    @property
    def size_bytes(self) -> int:
        """The bytes that a copy moves."""
        return prod(self._shape) * self._element.size

    def copy_from(self, src: object, *, stream: IsStreamType) -> None:
        """Fills it, row by row, from a Buffer, a contiguous array or a host buffer, in the order of `stream`.

        Raises:
            ValueError: `src` has fewer than `size_bytes` bytes, or is not contiguous.
        """
        on = stream_handle(stream)
        self._copy(region_of(src, "source", on), "src", "dst", on)

    def copy_to(self, dst: Destination, *, stream: IsStreamType) -> Destination:
        """Copies it, row by row, to a Buffer, a contiguous array or a host buffer, and returns that.

        Raises:
            ValueError: `dst` has fewer than `size_bytes` bytes, is not contiguous, or is read-only.
        """
        on = stream_handle(stream)
        region = region_of(dst, "destination", on)
        if region.is_readonly:
            raise ArrayArgumentError(f"the destination ({type(dst).__name__}) is read-only")
        self._copy(region, "dst", "src", on)
        return dst

    def _copy(self, region: Description, its_side: str, own_side: str, stream: Handle) -> None:
        array = self._use()
        self._check_room(region, its_side)
        width, height, depth = (*self._shape, 1, 1)[:3]
        copy = driver.CUDA_MEMCPY3D()
        copy.WidthInBytes, copy.Height, copy.Depth = width * self._element.size, height, depth
        fields = {
            f"{own_side}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_ARRAY,
            f"{own_side}Array": array.value,
            f"{its_side}MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED,
            f"{its_side}Device": region.address,
            f"{its_side}Pitch": copy.WidthInBytes,
            f"{its_side}Height": height,
        }
        for field, value in fields.items():
            setattr(copy, field, value)
        queue_call(
            stream, partial(cu.cuMemcpy3DAsync, copy, stream.value), {own_side: array, its_side: region}
        )

    def _check_room(self, region: Description, name: str) -> None:
        if (size := region.nbytes) < self.size_bytes:
            raise ValueError(f"{name} has {size} bytes, but the array has {self.size_bytes}")
        # An array of NumPy's default 64-bit types is large enough, but its bytes would be misread.
        if region.size == prod(self._shape) * self.num_channels and region.itemsize == 8:
            raise ValueError(
                f"{name} holds {dtypes.name_of(region.dtype)}, but the array holds {self.format}"
            )


class MipmappedArray(_Texels):
    """An array and its ever smaller copies, from `Device.create_mipmapped_array`. Each level is filled by hand."""

    _levels: int

    @property
    def num_levels(self) -> int:
        """How many levels it has."""
        return self._levels

    def get_level(self, level: int) -> OpaqueArray:
        """One level, which keeps the mipmap's memory alive. ValueError if there is no such level."""
        mipmap = self._use()
        if not 0 <= (level := as_integer(level, "level")) < self._levels:
            raise ValueError(f"level must be within [0, {self._levels}), not {level}")
        with within(mipmap.context):
            array = cu.cuMipmappedArrayGetLevel(mipmap.value, level)
            handle = Handle(array, parent=mipmap, context=mipmap.context)
            return OpaqueArray._of(handle, cu.cuArray3DGetDescriptor(array))


def create_opaque_array(context: Handle, options: object) -> OpaqueArray:
    layout = _layout_of(as_options(OpaqueArrayOptions, options))
    array = _allocate(context, "cuArray3DCreate", layout)
    return OpaqueArray._of(Handle(array, "cuArrayDestroy", context=context), layout)


def create_mipmapped_array(context: Handle, options: object) -> MipmappedArray:
    chosen = as_options(MipmappedArrayOptions, options)
    layout = _layout_of(chosen)
    array = _allocate(context, "cuMipmappedArrayCreate", layout, chosen.num_levels)
    mipmap = MipmappedArray._of(Handle(array, "cuMipmappedArrayDestroy", context=context), layout)
    mipmap._levels = index(chosen.num_levels)
    return mipmap


def _layout_of(options: OpaqueArrayOptions | MipmappedArrayOptions) -> driver.CUDA_ARRAY3D_DESCRIPTOR:
    element = element_of(options.format, options.num_channels)
    layout = driver.CUDA_ARRAY3D_DESCRIPTOR()
    layout.Width, layout.Height, layout.Depth = (*options.shape, 0, 0)[:3]
    layout.Format, layout.NumChannels = FORMAT_CODES[element.format], element.channels
    layout.Flags = driver.CUDA_ARRAY3D_SURFACE_LDST if options.is_surface_load_store else 0
    return layout


def _allocate(context: Handle, function: str, layout: driver.CUDA_ARRAY3D_DESCRIPTOR, *levels: int) -> Any:
    try:
        with within(context):
            return call(function, layout, *levels)
    except CUDAError as error:
        # A device has several limits for each rank, so we leave the check to the driver and only explain its error.
        if error.status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
            shape = tuple(extent for extent in (layout.Width, layout.Height, layout.Depth) if extent)
            kind = f"{'surface' if layout.Flags else 'texture'}{len(shape)}d"
            kind += "_mipmapped" if levels and not layout.Flags and len(shape) < 3 else ""
            properties = properties_of(context.device)
            limits = tuple(getattr(properties, f"maximum_{kind}_{axis}") for axis in _AXES[: len(shape)])
            if any(extent > limit for extent, limit in zip(shape, limits, strict=True)):
                raise ValueError(f"the shape {shape} is past this device's limit of {limits}") from error
        raise

"""Texture and surface objects: what a kernel is given to reach an array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .._context.current import within
from .._context.devices import device_at, properties_of
from .._memory.buffer import Buffer
from .._native.driver import call
from .._native.options import as_options
from .._native.resource import Handle, Resource
from .arrays import OpaqueArray
from .descriptor import ResourceDescriptor
from .options import TextureObjectOptions, sampling_of

if TYPE_CHECKING:
    from .._device.device import Device


class _Accessor(Resource):
    """What textures and surfaces have in common. Each keeps its memory alive."""

    _resource: ResourceDescriptor
    _device_id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Use Device.create_texture_object() or Device.create_surface_object().")

    @classmethod
    def _create(cls, stem: str, context: Handle, resource: ResourceDescriptor, *more: object) -> Self:
        source = resource.source
        memory = source._use()
        if isinstance(source, Buffer) and not source.is_device_accessible:
            raise ValueError("the buffer is in host memory that the device cannot reach")
        is_shared = isinstance(source, Buffer) and source.is_host_accessible
        home = source.device_id if isinstance(source, Buffer) else memory.device
        if home != context.device and not is_shared:
            raise ValueError(f"the resource is on device {home}, not on device {context.device}")
        struct = resource._for_driver(memory.value, properties_of(context.device))
        with within(context):
            handle = Handle(call(f"{stem}Create", struct, *more), f"{stem}Destroy", memory, context)
        accessor = cls.__new__(cls)
        accessor._adopt(handle)
        accessor._resource, accessor._device_id = resource, context.device
        return accessor

    @property
    def handle(self) -> int:
        """The 64-bit value that a kernel is given, or 0 once closed."""
        return self._value

    @property
    def resource(self) -> ResourceDescriptor:
        """The memory that it stands for."""
        return self._resource

    @property
    def device(self) -> Device:
        """The device whose kernels can use it."""
        return device_at(self._device_id)

    def _as_kernel_argument(self) -> tuple[int, Handle]:
        handle = self._use()
        return handle.value, handle

    def __repr__(self) -> str:
        return f"<{type(self).__name__} handle={self._value:#x} of {self._resource.source!r}>"


class TextureObject(_Accessor):
    """Filtered reads, from `Device.create_texture_object`. Pass it for a `cudaTextureObject_t`."""

    _options: TextureObjectOptions

    @property
    def options(self) -> TextureObjectOptions:
        """How it samples."""
        return self._options


class SurfaceObject(_Accessor):
    """Reads and writes of single elements, from `Device.create_surface_object`. Pass it for a `cudaSurfaceObject_t`."""


def create_texture_object(context: Handle, resource: ResourceDescriptor, options: object) -> TextureObject:
    _check_type(resource)
    chosen = as_options(TextureObjectOptions, options)
    sampling = sampling_of(chosen, resource._element, can_filter=resource.kind != "linear")
    texture = TextureObject._create("cuTexObject", context, resource, sampling, None)
    texture._options = chosen
    return texture


def create_surface_object(context: Handle, resource: ResourceDescriptor) -> SurfaceObject:
    _check_type(resource)
    if not isinstance(resource.source, OpaqueArray):
        raise ValueError(
            f"a surface needs an OpaqueArray or one level of a mipmap, not a {resource.kind} resource"
        )
    if not resource.source.is_surface_load_store:
        raise ValueError("a surface needs an array that was created with is_surface_load_store=True")
    return SurfaceObject._create("cuSurfObject", context, resource)


def _check_type(resource: object) -> None:
    if not isinstance(resource, ResourceDescriptor):
        raise TypeError(f"resource must be a ResourceDescriptor, not {type(resource).__name__}")

"""Devices: where streams, events and memory come from."""

from __future__ import annotations

from _thread import _local
from functools import partial

from .._context import devices
from .._context.context import Context
from .._context.current import context_on, current_on, primary_context
from .._context.devices import ComputeCapability
from .._native import cu
from .._native.companions import same_while_held
from .._stream.stream import Stream, default_stream, tied_to
from .._stream.waiting import sync_context
from .device_base import DeviceBase, speed_up_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._context.device_resources import DeviceResources
    from .._context.green import ContextOptions
    from .._context.properties import DeviceProperties
    from .._graph.builder import GraphBuilder
    from .._stream.options import StreamOptions
    from .._stream.protocol import IsStreamType
    from .._texture.arrays import MipmappedArray, OpaqueArray
    from .._texture.descriptor import ResourceDescriptor
    from .._texture.objects import SurfaceObject, TextureObject
    from .._texture.options import MipmappedArrayOptions, OpaqueArrayOptions, TextureObjectOptions
    from ..system._device import Device as SystemDevice

_devices: dict[int, Device] = {}
# Keeps alive the context that `set_current` gave this thread.
_thread = _local()


class Device(DeviceBase, devices.HasOrdinal):
    """One GPU, by its ordinal; with none, the current one. There is one object for each device.

    Its methods work in the current context if that is on this device, and else in the device's primary context,
    which torch and CuPy share. `with device:` makes it current for a block.

    Raises:
        ValueError: There is no such device.
    """

    __slots__ = ("__weakref__",)  # With a dict, finding a method takes longer.

    def __new__(cls, device_id: Device | int | None = None) -> Device:
        ordinal = devices.ordinal_of(device_id)
        if ordinal not in _devices:
            device = super().__new__(cls)
            device._bind(ordinal)
            _devices.setdefault(ordinal, device)
        return _devices[ordinal]

    @classmethod
    def get_all_devices(cls) -> tuple[Device, ...]:
        """Every device that this process can see."""
        return tuple(map(cls, range(devices.device_count())))

    @property
    def device_id(self) -> int:
        """Its ordinal."""
        return self._id

    @property
    def name(self) -> str:
        """Its product name."""
        return devices.name_of(self._id)

    @property
    def pci_bus_id(self) -> str:
        """Its PCI address, as domain:bus:device.function."""
        return devices.pci_bus_id_of(self._id)

    @property
    def uuid(self) -> str:
        """Its UUID, which unlike the ordinal is the same in every process."""
        return devices.uuid_of(self._id)

    @property
    def properties(self) -> DeviceProperties:
        """Its limits and abilities."""
        return devices.properties_of(self._id)

    @property
    def compute_capability(self) -> ComputeCapability:
        """The version of its architecture, such as (9, 0)."""
        return devices.capability_of(self._id)

    @property
    def arch(self) -> str:
        """Its compute capability as the compiler writes it, such as "90"."""
        return devices.arch_of(self._id)

    @property
    def context(self) -> Context:
        """The context that its methods work in."""
        return Context._of(context_on(self._id))

    @property
    @same_while_held
    def resources(self) -> DeviceResources:
        """All its multiprocessors and work queues, to be split among green contexts."""
        from .._context.device_resources import DeviceResources

        return DeviceResources._of(lambda kind: cu.cuDeviceGetDevResource(self._id, kind), self._id)

    @property
    def default_stream(self) -> Stream:
        """The legacy default stream; the per-thread one under CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1.

        For the current device it is the shared object, which always means the current context's stream. For
        another device it stays on that device.
        """
        if self._id == devices.ordinal_of():
            return default_stream()
        return tied_to(default_stream()._use(), primary_context(self._id))

    def to_system_device(self) -> SystemDevice:
        """The same GPU in `core.system`, found by its UUID."""
        from ..system._device import Device as SystemDevice

        return SystemDevice(uuid=self.uuid)

    def can_access_peer(self, peer: Device | int) -> bool:
        """Whether its kernels can be given access to the memory of `peer`."""
        return devices.can_access(self._id, devices.ordinal_of(peer))

    def set_current(self, ctx: Context | None = None) -> Context | None:
        """Makes its primary context, or `ctx`, current on this thread. With `ctx`, returns the previous one."""
        if ctx is not None and not isinstance(ctx, Context):
            raise TypeError(f"ctx must be a Context, not {type(ctx).__name__}")
        previous = None if ctx is None else current_on(-1)
        context = primary_context(self._id) if ctx is None else ctx._use()
        cu.cuCtxSetCurrent(context.value)
        _thread.context = context
        return None if previous is None else Context._of(previous)

    def create_stream(
        self, obj: IsStreamType | None = None, options: StreamOptions | dict[str, Any] | None = None
    ) -> Stream:
        """Creates a stream, or wraps and keeps alive `obj`: another library's stream, with `__cuda_stream__`."""
        from .._stream.creation import create_stream, wrap_stream

        return create_stream(context_on(self._id), options) if obj is None else wrap_stream(obj, options)

    def create_context(self, options: ContextOptions | dict[str, Any] | None = None) -> Context:
        """Creates a green context, whose kernels use only the resources in `options`. It is not made current."""
        from .._context.green import create_green_context

        return create_green_context(self._id, options)

    def create_opaque_array(self, options: OpaqueArrayOptions | dict[str, Any]) -> OpaqueArray:
        """Allocates an array for textures and surfaces. ValueError if its shape is past the device's limit."""
        from .._texture.arrays import create_opaque_array

        return create_opaque_array(context_on(self._id), options)

    def create_mipmapped_array(self, options: MipmappedArrayOptions | dict[str, Any]) -> MipmappedArray:
        """Allocates the levels of a mipmap. ValueError if its shape is past the device's limit."""
        from .._texture.arrays import create_mipmapped_array

        return create_mipmapped_array(context_on(self._id), options)

    def create_texture_object(
        self, *, resource: ResourceDescriptor, options: TextureObjectOptions | dict[str, Any] | None = None
    ) -> TextureObject:
        """Creates a texture. ValueError if the resource is misaligned, on another device, or cannot be so sampled."""
        from .._texture.objects import create_texture_object

        return create_texture_object(context_on(self._id), resource, options)

    def create_surface_object(self, *, resource: ResourceDescriptor) -> SurfaceObject:
        """Creates a surface. ValueError unless the resource is an array made with `is_surface_load_store`."""
        from .._texture.objects import create_surface_object

        return create_surface_object(context_on(self._id), resource)

    def create_graph_builder(self) -> GraphBuilder:
        """Creates a GraphBuilder with a stream of its own."""
        return self.create_stream().create_graph_builder()

    def sync(self) -> None:
        """Waits until all the work of its context has finished. Raises CUDAError if a kernel has failed."""
        sync_context(context_on(self._id))

    def __enter__(self) -> Device:
        cu.cuCtxPushCurrent(context_on(self._id).value)
        return self

    def __exit__(self, *exception: object) -> None:
        cu.cuCtxPopCurrent()

    def __int__(self) -> int:
        return self._id

    def __repr__(self) -> str:
        return f"<Device {self._id} ({self.name})>"

    def __reduce__(self) -> tuple[object, ...]:
        return _device_with_uuid, (self.uuid,)


speed_up_calls(Device, partial(Device.__new__, Device))


def _device_with_uuid(uuid: str) -> Device:
    for device in Device.get_all_devices():
        if device.uuid == uuid:
            return device
    raise RuntimeError(f"the device with UUID {uuid} is not visible to this process")

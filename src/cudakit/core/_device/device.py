"""Devices: where streams, events and memory come from."""

from __future__ import annotations

from _thread import _local
from functools import partial
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple

from cudakit.bindings._environment import uses_per_thread_stream

from .._driver import ILLEGAL_IN_CAPTURE, call, error_for
from .._native.resource import Handle
from .._options import as_options
from .captures import has_open_capture
from .context import Context
from .current import context_on, current_on, primary_context, within
from .device_base import DeviceBase, speed_up_calls
from .holding import release_finished
from .stream import LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, Stream, stream_handle, stream_of

if TYPE_CHECKING:
    from .._graph.builder import GraphBuilder
    from .._texture.arrays import MipmappedArray, OpaqueArray
    from .._texture.descriptor import ResourceDescriptor
    from .._texture.objects import SurfaceObject, TextureObject
    from .._texture.options import MipmappedArrayOptions, OpaqueArrayOptions, TextureObjectOptions
    from ..system._device import Device as SystemDevice
    from .green import ContextOptions
    from .options import StreamOptions
    from .properties import DeviceProperties
    from .protocol import IsStreamType
    from .resources import DeviceResources

_devices: dict[int, Device] = {}
# Keeps alive the context that `set_current` gave this thread.
_thread = _local()


class ComputeCapability(NamedTuple):
    """The version of a GPU's architecture."""

    major: int
    minor: int


class Device(DeviceBase):
    """One GPU, by its ordinal; with none, the current one. There is one object for each device.

    Its methods work in the current context if that is on this device, and else in the device's primary context,
    which torch and CuPy share. `with device:` makes it current for a block.

    Raises:
        ValueError: There is no such device.
    """

    __slots__ = ("__weakref__", "_properties")  # With a dict, finding a method takes longer.
    _properties: DeviceProperties | None

    def __new__(cls, device_id: Device | int | None = None) -> Device:
        if isinstance(device_id, Device):
            return device_id
        if device_id is None:
            context = current_on(-1)
            device_id = 0 if context is None else context.device
        ordinal = index(device_id)
        if ordinal not in _devices:
            count = call("cuDeviceGetCount")
            if not 0 <= ordinal < count:
                raise ValueError(f"device_id must be within [0, {count}), got {ordinal}")
            device = super().__new__(cls)
            device._id, device._properties = ordinal, None
            _devices.setdefault(ordinal, device)
        return _devices[ordinal]

    @classmethod
    def get_all_devices(cls) -> tuple[Device, ...]:
        """Every device that this process can see."""
        return tuple(map(cls, range(call("cuDeviceGetCount"))))

    @property
    def device_id(self) -> int:
        """Its ordinal."""
        return self._id

    @property
    def name(self) -> str:
        """Its product name."""
        return _text(call("cuDeviceGetName", 256, self._id))

    @property
    def pci_bus_id(self) -> str:
        """Its PCI address, as domain:bus:device.function."""
        return _text(call("cuDeviceGetPCIBusId", 32, self._id))

    @property
    def uuid(self) -> str:
        """Its UUID, which unlike the ordinal is the same in every process."""
        from uuid import UUID

        return str(UUID(bytes=bytes(call("cuDeviceGetUuid", self._id).bytes)))

    @property
    def properties(self) -> DeviceProperties:
        """Its limits and abilities."""
        if self._properties is None:
            from .properties import DeviceProperties

            self._properties = DeviceProperties(self._id)
        return self._properties

    @property
    def compute_capability(self) -> ComputeCapability:
        """The version of its architecture, such as (9, 0)."""
        properties = self.properties
        return ComputeCapability(properties.compute_capability_major, properties.compute_capability_minor)

    @property
    def arch(self) -> str:
        """Its compute capability as the compiler writes it, such as "90"."""
        return "{}{}".format(*self.compute_capability)

    @property
    def context(self) -> Context:
        """The context that its methods work in."""
        return Context._of(context_on(self._id))

    @property
    def resources(self) -> DeviceResources:
        """All its multiprocessors and work queues, to be split among green contexts."""
        from .resources import DeviceResources

        return DeviceResources._of(lambda kind: call("cuDeviceGetDevResource", self._id, kind), self._id)

    @property
    def default_stream(self) -> Stream:
        """The legacy default stream; the per-thread one under CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1."""
        return PER_THREAD_DEFAULT_STREAM if uses_per_thread_stream() else LEGACY_DEFAULT_STREAM

    def to_system_device(self) -> SystemDevice:
        """The same GPU in `core.system`, found by its UUID."""
        from ..system._device import Device as SystemDevice

        return SystemDevice(uuid=self.uuid)

    def can_access_peer(self, peer: Device | int) -> bool:
        """Whether its kernels can be given access to the memory of `peer`."""
        other = Device(peer)
        return other is self or bool(call("cuDeviceCanAccessPeer", self._id, other._id))

    def set_current(self, ctx: Context | None = None) -> Context | None:
        """Makes its primary context, or `ctx`, current on this thread. With `ctx`, returns the previous one."""
        if ctx is not None and not isinstance(ctx, Context):
            raise TypeError(f"ctx must be a Context, not {type(ctx).__name__}")
        previous = None if ctx is None else current_on(-1)
        context = primary_context(self._id) if ctx is None else ctx._use()
        call("cuCtxSetCurrent", context.value)
        _thread.context = context
        return None if previous is None else Context._of(previous)

    def create_stream(
        self, obj: IsStreamType | None = None, options: StreamOptions | dict[str, Any] | None = None
    ) -> Stream:
        """Creates a stream, or wraps and keeps alive `obj`: another library's stream, with `__cuda_stream__`."""
        from .options import StreamOptions

        if obj is not None:
            if options is not None:
                raise ValueError("give either a stream to wrap or options for a new one, not both")
            if isinstance(obj, StreamOptions | dict):
                raise TypeError("the first argument is a stream to wrap: pass options as options=")
            return stream_of(stream_handle(obj))
        chosen, context = as_options(StreamOptions, options), context_on(self._id)
        priority = checked_priority(chosen.priority, context)
        with within(context):
            stream = call("cuStreamCreateWithPriority", int(bool(chosen.nonblocking)), priority)
            return stream_of(Handle(stream, "cuStreamDestroy", context=context), bool(chosen.nonblocking))

    def create_context(self, options: ContextOptions | dict[str, Any] | None = None) -> Context:
        """Creates a green context, whose kernels use only the resources in `options`. It is not made current."""
        from .green import create_green_context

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
        context = context_on(self._id)
        # The driver would refuse too, but would spoil the captures, other threads' among them.
        if has_open_capture(context):
            raise error_for(ILLEGAL_IN_CAPTURE, "cuCtxSynchronize")
        with within(context):
            call("cuCtxSynchronize")
        release_finished()

    def __enter__(self) -> Device:
        call("cuCtxPushCurrent", context_on(self._id).value)
        return self

    def __exit__(self, *exception: object) -> None:
        call("cuCtxPopCurrent")

    def __int__(self) -> int:
        return self._id

    def __repr__(self) -> str:
        return f"<Device {self._id} ({self.name})>"

    def __reduce__(self) -> tuple[object, ...]:
        return _device_with_uuid, (self.uuid,)


speed_up_calls(Device, partial(Device.__new__, Device))


def checked_priority(priority: int | None, context: Handle) -> int:
    """The priority of a stream or a launch. The driver would silently clamp one that is out of range."""
    if priority is None:
        return 0
    with within(context):
        lowest, highest = call("cuCtxGetStreamPriorityRange")
    if not highest <= index(priority) <= lowest:
        raise ValueError(f"priority={priority} is out of range [{highest}, {lowest}]")
    return index(priority)


def _device_with_uuid(uuid: str) -> Device:
    for device in Device.get_all_devices():
        if device.uuid == uuid:
            return device
    raise RuntimeError(f"the device with UUID {uuid} is not visible to this process")


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode()

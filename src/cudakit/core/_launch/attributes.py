"""A kernel's attributes on a device."""

from __future__ import annotations

from operator import index
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from cudakit.bindings.driver import CUfunction_attribute

from .._context.devices import ordinal_of
from .._native import cu
from .._native.driver import INVALID_VALUE
from .._native.errors import CUDAError, UsageError

if TYPE_CHECKING:
    from .._device.device import Device
    from .kernel import Kernel

Value = TypeVar("Value", int, bool)


class UnknownAttributeError(CUDAError, NotImplementedError):
    """The attribute is newer than the driver."""


class _Attribute(Generic[Value]):
    """A property for the `CU_FUNC_ATTRIBUTE_` constant that has its name."""

    def __init__(self, kind: type[Value], doc: str, *, is_settable: bool = False) -> None:
        self._kind: type[Value] = kind
        self.__doc__, self._is_settable = doc, is_settable

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @property
    def _constant(self) -> CUfunction_attribute:
        return CUfunction_attribute[f"CU_FUNC_ATTRIBUTE_{self._name.upper()}"]

    @overload
    def __get__(self, owner: None, kind: type) -> _Attribute[Value]: ...
    @overload
    def __get__(self, owner: KernelAttributes, kind: type) -> Value: ...
    def __get__(self, owner: KernelAttributes | None, kind: type) -> Any:
        if owner is None:
            return self
        try:
            return self._kind(cu.cuKernelGetAttribute(self._constant, *owner._target()))
        except CUDAError as error:
            if error.status != INVALID_VALUE:
                raise
            raise UnknownAttributeError(
                f"this driver is too old to tell {self._name}", error.status, error.call
            ) from None

    def __set__(self, owner: KernelAttributes, value: Value) -> None:
        if not self._is_settable:
            raise AttributeError(f"{self._name} is fixed when the kernel is compiled")
        cu.cuKernelSetAttribute(self._constant, index(value), *owner._target())
        owner._kernel._shared_room.clear()
        owner._kernel._routes.forget()


class KernelAttributes:
    """A kernel's attributes on the current device, or with `attributes[device]` on that one."""

    __slots__ = ("__weakref__", "_device", "_kernel")
    _kernel: Kernel
    _device: int | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise UsageError("Get KernelAttributes from Kernel.attributes.")

    @classmethod
    def _of(cls, kernel: Kernel, device: int | None) -> KernelAttributes:
        attributes = cls.__new__(cls)
        attributes._kernel, attributes._device = kernel, device
        return attributes

    def __getitem__(self, device: Device | int) -> KernelAttributes:
        return self._of(self._kernel, ordinal_of(device))

    def _target(self) -> tuple[int, int]:
        return self._kernel._handle.value, ordinal_of(self._device)

    max_threads_per_block = _Attribute(int, "The most threads that a block of it can have.")
    shared_size_bytes = _Attribute(int, "The bytes of static shared memory that a block uses.")
    const_size_bytes = _Attribute(int, "The bytes of constant memory that it uses.")
    local_size_bytes = _Attribute(int, "The bytes of local memory that a thread uses.")
    num_regs = _Attribute(int, "The registers that a thread uses.")
    ptx_version = _Attribute(int, "The virtual architecture that it was compiled for, such as 90.")
    binary_version = _Attribute(int, "The real architecture that it was compiled for, such as 90.")
    cache_mode_ca = _Attribute(bool, "Whether it was compiled to cache global loads at every level.")
    cluster_size_must_be_set = _Attribute(bool, "Whether a launch must give a cluster size.")
    device_node_update_supported = _Attribute(bool, "Whether a kernel can update a graph node that runs it.")
    max_dynamic_shared_size_bytes = _Attribute(
        int,
        "The most bytes of dynamic shared memory that it may have. A launch raises this.",
        is_settable=True,
    )
    preferred_shared_memory_carveout = _Attribute(
        int, "The percentage of the L1 cache to use as shared memory, or -1.", is_settable=True
    )
    required_cluster_width = _Attribute(int, "The blocks along x that a cluster must have.", is_settable=True)
    required_cluster_height = _Attribute(
        int, "The blocks along y that a cluster must have.", is_settable=True
    )
    required_cluster_depth = _Attribute(int, "The blocks along z that a cluster must have.", is_settable=True)
    non_portable_cluster_size_allowed = _Attribute(
        bool, "Whether its clusters may be larger than every device allows.", is_settable=True
    )
    cluster_scheduling_policy_preference = _Attribute(
        int, "How its clusters are spread over the device: a CUclusterSchedulingPolicy.", is_settable=True
    )

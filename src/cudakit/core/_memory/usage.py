"""The usage figures and settings of pools and of graph memory."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from cudakit.bindings.driver import CUgraphMem_attribute, CUmemPool_attribute

from .._native import cu
from .._native.driver import relaxed
from .._native.errors import UsageError
from .._native.resource import Handle, Resource

Value = TypeVar("Value", int, bool)


class _Attribute(Generic[Value]):
    def __init__(self, kind: type[Value], doc: str, *, is_settable: bool = True) -> None:
        self._kind: type[Value] = kind
        self._is_settable, self.__doc__ = is_settable, doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, usage: _Usage, owner: type | None = None) -> Value:
        return self if usage is None else self._kind(int(usage._call(self._name.upper())))

    def __set__(self, usage: _Usage, value: Value) -> None:
        if not self._is_settable:
            raise AttributeError(f"{self._name} cannot be set")
        if self._name.endswith("_high") and value != 0:
            raise ValueError(f"{self._name} can only be set to 0, which resets it")
        usage._call(self._name.upper(), value)


class _Usage:
    __slots__ = ("__weakref__",)

    reserved_mem_current = _Attribute(int, "The bytes taken from the system.", is_settable=False)
    reserved_mem_high = _Attribute(int, "The most bytes ever taken from the system. Assign 0 to reset it.")
    used_mem_current = _Attribute(int, "The bytes in allocations.", is_settable=False)
    used_mem_high = _Attribute(int, "The most bytes ever in allocations. Assign 0 to reset it.")

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise UsageError(f"Get {type(self).__name__} from a memory resource's attributes.")

    def _call(self, name: str, *value: int) -> Any:
        """Reads an attribute from the driver, or sets it to `value`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)}" for name in dir(self) if not name.startswith("_"))
        return f"{type(self).__name__}({shown})"


class PoolAttributes(_Usage):
    """A pool's usage and settings. A change is seen by every user of that pool."""

    __slots__ = ("_owner", "_pool")
    _owner: Resource
    _pool: Handle

    release_threshold = _Attribute(int, "The reserved bytes above which a sync returns memory to the system.")
    reuse_follow_event_dependencies = _Attribute(bool, "Whether a stream that waits for a free reuses it.")
    reuse_allow_opportunistic = _Attribute(bool, "Whether a free that has finished is reused by any stream.")
    reuse_allow_internal_dependencies = _Attribute(bool, "Whether a stream may be made to wait for a free.")

    @classmethod
    def _of(cls, pool: Resource) -> PoolAttributes:
        """They keep the driver's pool alive, even if the resource is closed."""
        attributes = cls.__new__(cls)
        attributes._owner, attributes._pool = pool, pool._use()
        return attributes

    def __reduce__(self) -> tuple[object, ...]:
        raise UsageError("a pool's attributes belong to its process, and cannot be pickled")

    def _call(self, name: str, *value: int) -> Any:
        pool, attribute = self._pool, getattr(CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")
        if value:
            return relaxed(cu.cuMemPoolSetAttribute, pool.value, attribute, *value)
        return relaxed(cu.cuMemPoolGetAttribute, pool.value, attribute)


class GraphMemoryResourceAttributes(_Usage):
    """How much of a device's memory graphs use."""

    __slots__ = ("_device",)

    _device: int

    @classmethod
    def _of(cls, device: int) -> GraphMemoryResourceAttributes:
        attributes = cls.__new__(cls)
        attributes._device = device
        return attributes

    def _call(self, name: str, *value: int) -> Any:
        attribute = getattr(CUgraphMem_attribute, f"CU_GRAPH_MEM_ATTR_{name}")
        if value:
            return relaxed(cu.cuDeviceSetGraphMemAttribute, self._device, attribute, *value)
        return relaxed(cu.cuDeviceGetGraphMemAttribute, self._device, attribute)

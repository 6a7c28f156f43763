"""Describes an array from its `__cuda_array_interface__`, its `__array_interface__` or the buffer protocol."""

from __future__ import annotations

from .._native.arguments import as_protocol_stream
from .._native.driver import HOST, INVALID_VALUE, error_for
from . import dlpack, dtypes
from .description import Description

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def describe_interface(array: Any, interface: dict[str, Any], *, is_on_host: bool) -> Description:
    import numpy

    if interface.get("mask") is not None:
        raise BufferError("masked arrays are not supported")
    # The interface has no way to write bfloat16 or the 8-bit floats.
    dtype = getattr(array, "dtype", None)
    if not isinstance(dtype, numpy.dtype):
        typestr, fields = interface["typestr"], interface.get("descr") or []
        is_record = typestr[1] == "V" and any(field[0] for field in fields)
        dtype = numpy.lib.format.descr_to_dtype(fields if is_record else typestr)
    if dtype.hasobject:
        raise BufferError("an array of Python objects means nothing to a device")
    address, is_readonly = interface["data"]
    address = int(address or 0)
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    stream = as_protocol_stream(interface.get("stream") or 0, "the interface's stream")
    if min(shape, default=0) < 0 or (strides is not None and len(strides) != len(shape)):
        raise BufferError(f"the interface gives the shape {shape} and strides {strides}, which no array has")
    if not address and all(shape) and dtype.itemsize:
        raise BufferError(f"this {type(array).__name__} has no memory behind it")
    home, device_id = (HOST, HOST) if is_on_host or not address else _devices_of(address)
    # The interface of a NumPy scalar holds a copy of it.
    memory = Description(address, home, bool(is_readonly), stream, (array, interface))
    memory.device_type, memory.device_id = dlpack.CPU if is_on_host else dlpack.CUDA, device_id
    return memory.laid_out(shape, strides, dtypes.key_of(dtype), dtype.itemsize, dtype)


def describe_host(array: Any) -> Description | None:
    interface = getattr(array, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        return describe_interface(array, interface, is_on_host=True)
    try:
        view = memoryview(array)
    except TypeError:
        return None
    import numpy

    wrapped = numpy.asarray(view)
    return describe_interface(wrapped, wrapped.__array_interface__, is_on_host=True)


def _devices_of(address: int) -> tuple[int, int]:
    """The device that owns some memory (HOST for managed and pinned memory), and the device that the driver reports."""
    from .._memory.placement import placement_of

    placement = placement_of(address)
    if not placement.is_device_accessible:
        raise error_for(INVALID_VALUE, "cuPointerGetAttribute")
    return HOST if placement.is_host_accessible else placement.device_id, placement.device_id

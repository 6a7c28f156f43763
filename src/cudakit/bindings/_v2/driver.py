"""The CUDA driver, with names in snake case and ints for handles. A failing call raises a kind of DriverError."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine, _errors, _library, _numbers
from cudakit.bindings import driver as _plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from numpy.typing import NDArray

    from cudakit.bindings._generated import driver_v2_api as _api
    from cudakit.bindings._generated.driver_v2_api import *  # noqa: F403

_MOST_GL_DEVICES = 64


class DriverError(_errors.StatusError):
    """A call of the driver failed. `status` is a value of Result, and each has a subclass: NotReadyError."""


_driver = _library.Library(globals(), "i32", DriverError._raise, name="driver_v2")
_driver.error, DriverError._library = DriverError, _driver
_driver.has_columns = False


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        DriverError._raise(result[0])
    return result[1] if len(result) > 1 else None


def coredump_get_attribute(attrib: int) -> Any:
    """A core dump setting of the current context: a bool, flags, or a path as bytes."""
    return _checked(_plain.cuCoredumpGetAttribute(attrib))


def coredump_get_attribute_global(attrib: int) -> Any:
    """A core dump setting of the process: a bool, flags, or a path as bytes."""
    return _checked(_plain.cuCoredumpGetAttributeGlobal(attrib))


def coredump_set_attribute(attrib: int, value: bool | int | bytes) -> None:
    """Changes a core dump setting of the current context."""
    _checked(_plain.cuCoredumpSetAttribute(attrib, value))


def coredump_set_attribute_global(attrib: int, value: bool | int | bytes) -> None:
    """Changes a core dump setting of the process."""
    _checked(_plain.cuCoredumpSetAttributeGlobal(attrib, value))


def _items(name: str, buffer: Any, size: int) -> tuple[bytes | None, int]:
    """The bytes and the length of a buffer of numbers that are each `size` bytes wide."""
    view = memoryview(buffer)
    if view.itemsize != size:
        raise ValueError(f"argument {name!r}: expected items of {size} bytes, not {view.itemsize}")
    return view.tobytes() or None, view.nbytes // size


def _array(items: Any, dtype: Any) -> NDArray[Any]:
    import numpy

    return numpy.array(items, dtype)


def device_get_host_atomic_capabilities(operations: Any, dev: int) -> NDArray[Any]:
    """A mask of AtomicOperationCapability for each AtomicOperation in a buffer of 32-bit ints."""
    return _array(
        _driver["_device_get_host_atomic_capabilities"](*_items("operations", operations, 4), dev), "u4"
    )


def device_get_nv_sci_sync_attributes(nv_sci_sync_attr_list: int, dev: int, flags: int) -> int:
    """Adds what the device supports to a list of NvSciSync attributes, and returns the list."""
    _driver["_device_get_nv_sci_sync_attributes"](nv_sci_sync_attr_list, dev, flags)
    return nv_sci_sync_attr_list


def egl_stream_producer_present_frame(conn: int, eglframe: int, p_stream: int) -> None:
    """Presents the CUeglFrame at the address `eglframe`."""
    _driver["_egl_stream_producer_present_frame"](
        conn, _driver["EglFrame_v1"].from_ptr(int(eglframe)), p_stream
    )


def gl_get_devices_v2(device_list: int) -> NDArray[Any]:
    """The devices that the current OpenGL context uses."""
    count, devices = _driver["_gl_get_devices_v2"](_MOST_GL_DEVICES, device_list)
    return _array(devices[:count], "i4")


def library_enumerate_kernels(lib: int) -> list[int]:
    """The kernels of a library."""
    count = _driver["library_get_kernel_count"](lib)
    return _numbers.Numbers(_driver["_library_enumerate_kernels"](count, lib) if count else (), "handle")


def module_enumerate_functions(mod: int) -> list[int]:
    """The functions of a module."""
    count = _driver["module_get_function_count"](mod)
    return _numbers.Numbers(_driver["_module_enumerate_functions"](count, mod) if count else (), "handle")


def link_complete(state: int) -> bytes:
    """Completes a link, and returns a copy of its cubin."""
    address, size = _driver["_link_complete"](state)
    return bytes(_engine.view(_engine.Struct, address, 0, size)) if size else b""


def logs_dump_to_file(iterator: int | None, path_to_file: bytes, flags: int) -> int:
    """Writes the driver's log from `iterator` on, or all of it for None. Returns the next iterator."""
    return _driver["_logs_dump_to_file"](iterator, path_to_file, flags) or 0


def mem_get_location_info(
    ptr: int, size: int, summary_granularity: int, sampling_granularity: int
) -> _api.MemLocation_v1:
    """Returns the location of the first `summary_granularity` bytes of a range.

    The locations of the remaining parts follow the returned struct in memory.
    """
    cls, count = _driver["MemLocation_v1"], -(-int(size) // max(int(summary_granularity), 1))
    room = _engine.block(max(count, 1) * cls._codec.size)
    _driver["_mem_get_location_info"](ptr, size, summary_granularity, sampling_granularity, room)
    first: _api.MemLocation_v1 = _engine.view(cls, room, 0, cls._codec.size)
    return first


def mem_range_get_attributes(
    data_sizes: Sequence[int], attributes: Sequence[int], dev_ptr: int, count: int
) -> list[Any]:
    """Reads several attributes of `count` bytes of managed memory. `data_sizes` has their sizes in bytes."""
    sizes, wanted = list(data_sizes), list(attributes)
    return list(_driver["_mem_range_get_attributes"](sizes, wanted, len(wanted), dev_ptr, count))


def pointer_get_attributes(attributes: Sequence[int], ptr: int) -> list[Any]:
    """Several attributes of an address."""
    wanted = list(attributes)
    return list(_driver["_pointer_get_attributes"](len(wanted), wanted, ptr))


def memcpy_batch_async(dsts: Any, srcs: Any, sizes: Any, attrs: Any, attrs_idxs: Any, h_stream: int) -> None:
    """Queues copies. Addresses, sizes and indices are buffers of 64-bit ints; `attrs` holds structs."""
    named = {"dsts": dsts, "srcs": srcs, "sizes": sizes}
    buffers, lengths = zip(*(_items(name, buffer, 8) for name, buffer in named.items()), strict=True)
    if len(set(lengths)) > 1:
        raise _engine.LengthError(f"dsts, srcs and sizes must have one length, not {lengths}")
    starts, count = (None, 0) if attrs_idxs is None else _items("attrs_idxs", attrs_idxs, 8)
    _driver["memcpy_batch_async_v2"](*buffers, lengths[0], attrs, starts, count, h_stream)


def _copy_of(address: int, count: int, dtype: Any) -> NDArray[Any]:
    import numpy

    size = count * numpy.dtype(dtype).itemsize if address else 0
    return numpy.frombuffer(bytearray(_engine.view(_engine.Struct, address, 0, size) if size else b""), dtype)


def stream_get_capture_info_v2(h_stream: int) -> tuple[int, int, int, NDArray[Any]]:
    """Returns (status, id, graph, dependencies of the next node) for a stream's capture."""
    status, number, graph, nodes, count = _driver["_stream_get_capture_info_v3"](h_stream, None)
    return status, number, graph, _copy_of(nodes, count, "intp")


def stream_get_capture_info_v3(h_stream: int) -> tuple[int, int, int, NDArray[Any], NDArray[Any]]:
    """Like stream_get_capture_info_v2, but also returns the edge data of each dependency."""
    cell = _engine.block(_codecs.POINTER_SIZE)
    status, number, graph, nodes, count = _driver["_stream_get_capture_info_v3"](h_stream, cell)
    edges = _copy_of(_driver.codec("address").load(cell), count, _driver["graph_edge_data_dtype"])
    return status, number, graph, _copy_of(nodes, count, "intp"), edges

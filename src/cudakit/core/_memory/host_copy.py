"""The arguments of a copy that runs on the host, in a stream's order."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy

from .._native.arguments import in_range
from .._stream.host_functions import HOST_COPY_ARGUMENTS
from .buffer import Buffer

_ADDRESSES = range(2 * (sys.maxsize + 1))


def pack_host_copy_args(dst: Any, src: Any, nbytes: int) -> bytes:
    """The `user_data` with which HOST_COPY_FN copies `nbytes` bytes: `struct.pack("@PPN", dst, src, nbytes)`.

    Each side is a host address, a Buffer that the host can reach, or a contiguous host buffer such as a bytearray.
    Keep both alive, and at their size, until the copy has run. This makes no call to CUDA.

    Raises:
        ValueError: A side is null, too short or on a device, or the two overlap.
    """
    size = in_range(nbytes, "nbytes")
    to, origin = _address(dst, "dst", size), _address(src, "src", size)
    if abs(to - origin) < size:
        raise ValueError("dst and src overlap")
    return HOST_COPY_ARGUMENTS.pack(to, origin, size)


def _address(side: Any, name: str, size: int) -> int:
    # These have the buffer protocol, but whoever passes one means the address that it holds.
    if isinstance(side, bool | numpy.integer | ctypes._SimpleCData | ctypes._Pointer):
        raise TypeError(f"{name} has the type {type(side).__name__}: pass an address as an int")
    if isinstance(side, int):
        if side not in _ADDRESSES:
            raise OverflowError(f"{name}={side} is not an address")
        address, room = side, size
    elif isinstance(side, Buffer):
        address, room = side._use().value, side.size
        if side.memory_resource is not None and not side.memory_resource.is_host_accessible:
            raise ValueError(f"{name} is a Buffer that the host cannot reach")
    else:
        array = numpy.frombuffer(side, numpy.uint8)
        if name == "dst" and not array.flags.writeable:
            raise BufferError(f"dst ({type(side).__name__}) is read-only")
        address, room = array.ctypes.data, array.size
    if size > room:
        raise ValueError(f"nbytes={size} is more than the {room} bytes of {name}")
    if size and not address:
        raise ValueError(f"{name} is null")
    return address

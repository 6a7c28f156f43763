"""Functions that run on the host in a stream's order, for `host_launch` and for graphs."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from .._context.current import within
from .._native import cu
from . import callbacks
from .callbacks import HostFunction
from .open_captures import is_stream_capturing, is_stream_watched, keep_in_capture
from .protocol import IsStreamType
from .stream import stream_handle

HOST_COPY_ARGUMENTS = struct.Struct("@PPN")

HOST_COPY_FN = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(callbacks.COPY_ON_HOST)
"""A host function that copies host memory with no GIL. Its `user_data` comes from `pack_host_copy_args`."""


def host_launch(stream: IsStreamType, fn: Callable[..., object], *, user_data: Any = None) -> None:
    """Queues a function, which a thread of the driver's runs after the stream's earlier work and before its later.

    The function must not call CUDA. An exception goes to `sys.unraisablehook`, and the stream carries on. One that
    has not started when the interpreter exits is skipped.

    Args:
        stream: A stream, or a GraphBuilder to add the function to.
        fn: A callable with no parameters, or a `ctypes.CFUNCTYPE(None, ctypes.c_void_p)`. It is kept alive.
        user_data: What a ctypes function is given: an address, or the address of a copy of these bytes.

    Raises:
        RuntimeError: Other code than cudakit is capturing the stream.
    """
    if hasattr(type(stream), "_is_graph_builder"):
        stream.callback(fn, user_data=user_data)  # type: ignore[attr-defined]
        return
    on, function = stream_handle(stream), host_function(fn, user_data)
    with within(on.context):
        if is_stream_watched(on.value):
            cu.cuLaunchHostFunc(on.value, function.function, function.argument)
            keep_in_capture(on.value, {"function": function})
        elif is_stream_capturing(on.value):
            raise RuntimeError(
                "the stream is capturing a graph that would not keep the function alive: use Stream.capture()"
            )
        else:
            callbacks.lend(function, lambda lent: cu.cuLaunchHostFunc(on.value, callbacks.RUN_ONCE, lent))


def host_function(fn: Any, user_data: Any = None) -> HostFunction:
    """Checks a user's function and data, and gives them the form that the driver takes."""
    if not isinstance(fn, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        if not callable(fn):
            raise TypeError(f"fn must be callable, not {type(fn).__name__}")
        if user_data is not None:
            raise ValueError(
                "user_data is only for ctypes functions: use functools.partial for a Python callable"
            )
        return HostFunction(fn)
    if fn.restype is not None or tuple(fn.argtypes or ()) != (ctypes.c_void_p,):
        raise TypeError(
            "a ctypes fn must have the prototype of CUhostFn: ctypes.CFUNCTYPE(None, ctypes.c_void_p)"
        )
    address = ctypes.cast(fn, ctypes.c_void_p).value
    if not address:
        raise ValueError("fn is a null function pointer")
    data, copy = 0, None
    if isinstance(user_data, int):
        data = user_data
    elif user_data is not None and (content := bytes(memoryview(user_data))):
        copy = ctypes.create_string_buffer(content, len(content))
        data = ctypes.addressof(copy)
    if address == callbacks.COPY_ON_HOST and (not data or (copy and len(copy) != HOST_COPY_ARGUMENTS.size)):
        raise ValueError(
            "the user_data of HOST_COPY_FN must be a record from pack_host_copy_args(), or its address"
        )
    return HostFunction(fn, address, data, copy)

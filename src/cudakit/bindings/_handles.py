"""The classes of handles in the libraries that keep their C names."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudakit.bindings._library import Library


def make_handle(library: Library, name: str) -> type:
    kind, base = library.tables.HANDLES[name]
    basic = "ptr" if kind == "function" else kind
    doc = f"{name}(init_value=0, _ptr=0)\n--\n\nThe C type {name}. int() gives its value."
    cls: Any = _engine.make_class(f"{library.module}.{name}", doc, library[base] if base else _engine.Handle)
    cls._codec = _codecs.integer(_codecs.HANDLE, f"a {name} or an int", basic, python_class=cls)
    cls.__repr__ = _show_pointer if basic == "ptr" else _show_number
    if name == "CUstream":
        cls.__cuda_stream__ = lambda stream: (0, int(stream))
    if kind == "function":
        cls.__new__ = _new_function_pointer
    return _engine.seal(cls)


def _new_function_pointer(cls: Any, init_value: Any = 0, _ptr: Any = 0) -> Any:
    """Programs give as `_ptr` either the address of a function pointer, or that of the function itself."""
    made = _engine.Handle.__new__(cls, init_value, _ptr)
    if not _ptr or not made._is_code():
        return made
    with_no_storage = type(cls.__name__, (cls,), {"__module__": cls.__module__, "getPtr": cls.__int__})
    return _engine.Handle.__new__(with_no_storage, made.getPtr())


def _show_pointer(handle: _engine.Handle) -> str:
    return f"<{type(handle).__name__} {int(handle):#x}>"


def _show_number(handle: _engine.Handle) -> str:
    return f"<{type(handle).__name__} {int(handle)}>"


def get_cuda_native_handle(obj: object) -> int:
    """The address that a handle such as a CUstream holds. Raises TypeError for anything else."""
    if not isinstance(obj, _engine.Handle) or type(obj).__repr__ is not _show_pointer:
        raise TypeError(f"a {type(obj).__name__} is not a handle that holds an address")
    return int(obj)

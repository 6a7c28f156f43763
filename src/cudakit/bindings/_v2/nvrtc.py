"""NVRTC, with names in snake case and ints for programs. A failing call raises a kind of NvrtcError."""

from __future__ import annotations

from cudakit.bindings import _engine, _errors, _library, _numbers
from cudakit.bindings import nvrtc as _plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from cudakit.bindings._generated.nvrtc_v2_api import *  # noqa: F403


class NvrtcError(_errors.StatusError):
    """A call of NVRTC failed. `status` is a value of Result, and each has a subclass: CompilationError."""


_nvrtc = _library.Library(globals(), "i32", NvrtcError._raise, name="nvrtc_v2")
_nvrtc.error, NvrtcError._library = NvrtcError, _nvrtc


def create_program(
    src: bytes,
    name: bytes | None,
    headers: Sequence[bytes] | None = None,
    include_names: Sequence[bytes] | None = None,
) -> int:
    """Creates a program, which destroy_program frees. `include_names` has the name of each header."""
    texts, names = headers or (), include_names or ()
    if len(texts) != len(names):
        raise ValueError(f"there are {len(texts)} headers, but {len(names)} names")
    return int(_nvrtc["_create_program"](src, b"" if name is None else name, len(texts), texts, names))


def compile_program(prog: int, options: Sequence[bytes] | None = None) -> None:
    """Compiles a program. After a CompilationError, get_program_log says what is wrong."""
    _nvrtc["_compile_program"](prog, len(options or ()), options)


def _output(kind: str, prog: int) -> bytes:
    room = _engine.block(size := _nvrtc[f"get_{kind}_size"](prog))
    if size:
        _nvrtc[f"_get_{kind}"](prog, room)
    return bytes(room)


def get_ptx(prog: int) -> bytes:
    """The PTX of the last compile, with its closing NUL."""
    return _output("ptx", prog)


def get_cubin(prog: int) -> bytes:
    """The cubin of the last compile. It is empty for a virtual architecture."""
    return _output("cubin", prog)


def get_ltoir(prog: int) -> bytes:
    """The LTO IR of the last compile, if that had -dlto."""
    return _output("ltoir", prog)


def get_optix_ir(prog: int) -> bytes:
    """The OptiX IR of the last compile, if that had --optix-ir."""
    return _output("optix_ir", prog)


def get_tile_ir(prog: int) -> bytes:
    """The Tile IR of the last compile, if that made any."""
    return _output("tile_ir", prog)


def get_program_log(prog: int) -> bytes:
    """The log of the last compile, with its closing NUL."""
    return _output("program_log", prog)


def get_pch_create_status(prog: int) -> int:
    """Whether the last compile made a precompiled header, as a value of Result. It does not raise."""
    return int(_plain.nvrtcGetPCHCreateStatus(prog)[0])


def get_supported_archs() -> list[int]:
    """The architectures that this NVRTC compiles for, such as 90 for sm_90."""
    return _numbers.Numbers(_plain.nvrtcGetSupportedArchs()[1], "i32")

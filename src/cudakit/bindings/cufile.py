"""cuFile, which moves data between files and GPU memory. A failing call raises cuFileError."""

from __future__ import annotations

import os

from cudakit.bindings import _engine, _errors, _library, driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from cudakit.bindings._generated import cufile_api as _api
    from cudakit.bindings._generated.cufile_api import *  # noqa: F403


class cuFileError(_errors.StatusError):
    """A call of cuFile failed. `status` is a value of OpError; `cuda_error` is the driver's status."""

    _statuses = "OpError"

    def __init__(self, status: int, cu_err: int | None = None) -> None:
        self.cuda_error = cu_err
        super().__init__(status)

    def _explain(self) -> str:
        text = f"{super()._explain()}: {op_status_error(self.status)}"
        if self.cuda_error:
            text += f"; CUDA status: {driver.CUresult._by_value[self.cuda_error].name} ({self.cuda_error})"
        return text

    @classmethod
    def _raise(cls, status: int) -> NoReturn:
        """C returns a struct of two 32-bit statuses, cuFile's and the driver's."""
        raise cls(status & 0xFFFFFFFF, status >> 32)


_cufile = _library.Library(globals(), "u64", cuFileError._raise)


def op_status_error(status: int) -> str:
    """A status in words."""
    return str(_cufile["OpError"]._by_value[status].name.lower().replace("_", " "))


def _transfer(function: str, *arguments: Any) -> int:
    size: int = _cufile[function](*arguments)
    if size == -1:
        raise OSError(number := _engine.last_errno(), os.strerror(number))
    if size < 0:
        raise cuFileError(-size)
    return size


def read(fh: int, buf_ptr_base: int, size: int, file_offset: int, buf_ptr_offset: int) -> int:
    """Reads up to `size` bytes, and returns the number read. Raises OSError for a file system error."""
    return _transfer("_read", fh, buf_ptr_base, size, file_offset, buf_ptr_offset)


def write(fh: int, buf_ptr_base: int, size: int, file_offset: int, buf_ptr_offset: int) -> int:
    """Writes up to `size` bytes, and returns the number written. Raises OSError for a file system error."""
    return _transfer("_write", fh, buf_ptr_base, size, file_offset, buf_ptr_offset)


def readv(fh: int, iov: _api.IOVec, file_offset: int, flags: int = 0) -> int:
    """Like read, into each of several buffers in turn."""
    return _transfer("_readv", fh, iov, len(iov), file_offset, flags)


def writev(fh: int, iov: _api.IOVec, file_offset: int, flags: int = 0) -> int:
    """Like write, from each of several buffers in turn."""
    return _transfer("_writev", fh, iov, len(iov), file_offset, flags)

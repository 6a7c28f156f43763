"""The reports of kernels that were compiled with bounds checks.

Each checked tensor parameter has a page of host memory, in which the first thread with a wrong index describes it.
So a wrong index is no fault, and the context stays usable.
"""

from __future__ import annotations

import ctypes
import threading
from typing import NamedTuple

from .._context.current import context_on, within
from .._native import cu
from .._native.driver import relaxed
from .._native.errors import BoundsError
from .._native.platform import private_pages
from .._stream import waiting

_PAGE = 4096
_COMPLETE = 2
_PAGES_AT_ONCE = 64
_PORTABLE_AND_MAPPED = 3


class _Report(ctypes.Structure):
    """The start of `report` in include/cudakit/tensor.h."""

    _fields_ = (
        ("state", ctypes.c_uint32),
        ("line", ctypes.c_uint32),
        ("thread", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("index", ctypes.c_int64 * 64),
        ("shape", ctypes.c_int64 * 64),
        ("file", ctypes.c_char * 992),
    )


class _Watched(NamedTuple):
    report: _Report
    kernel: str
    tensor: str
    ndim: int


_lock = threading.Lock()
_watched: list[_Watched] = []
# Pages are never reused, since a graph may still launch the kernel that has one.
_unused: list[tuple[_Report, int]] = []


def _more_pages() -> None:
    memory = private_pages(_PAGE * _PAGES_AT_ONCE)
    reports = [_Report.from_buffer(memory, page * _PAGE) for page in range(_PAGES_AT_ONCE)]
    with within(context_on(-1)):  # A kernel's first launch may be inside a capture.
        relaxed(cu.cuMemHostRegister, ctypes.addressof(reports[0]), len(memory), _PORTABLE_AND_MAPPED)
        start = int(relaxed(cu.cuMemHostGetDevicePointer, ctypes.addressof(reports[0]), 0))
    _unused.extend((report, start + page * _PAGE) for page, report in enumerate(reports))


def watch(kernel: str, tensor: str, ndim: int) -> int:
    """Returns the device's address of a new report, which every wait looks at from now on."""
    with _lock:
        if not _unused:
            _more_pages()
        report, address = _unused.pop()
        _watched.append(_Watched(report, kernel, tensor, ndim))
    waiting.after_each_wait(raise_reports)
    return address


def raise_reports() -> None:
    """Raises BoundsError for the wrong indices that kernels have reported, and forgets them."""
    with _lock:
        problems = [_take(each) for each in _watched if each.report.state == _COMPLETE]
    if problems:
        raise BoundsError("\n".join(problems))


def _take(watched: _Watched) -> str:
    report, kernel, tensor, ndim = watched
    place = f"at {report.file.decode(errors='replace')}:{report.line} " if report.line else ""
    if report.shape[0] < 0:
        mistake = f"{tensor} has no axis {report.index[0]}, since it is a tensor of rank {ndim}"
    else:
        index, shape = tuple(report.index[:ndim]), tuple(report.shape[:ndim])
        mistake = f"the index {index} is outside {tensor}, whose shape is {shape}"
    problem = (
        f"{kernel}: {mistake}, {place}in thread {tuple(report.thread)} of block {tuple(report.block)}. "
        "No memory was accessed through it."
    )
    ctypes.memset(ctypes.addressof(report), 0, _PAGE)
    return problem

"""NVVM, which compiles NVVM IR. A failing call raises nvvmError."""

from cudakit.bindings import _errors, _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudakit.bindings._generated.nvvm_api import *  # noqa: F403


class nvvmError(_errors.StatusError):
    """A call of NVVM failed. `status` is a value of Result."""


_library.Library(globals(), "i32", nvvmError._raise)

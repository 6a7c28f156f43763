"""nvJitLink, which links PTX, cubins and LTO IR. A failing call raises nvJitLinkError."""

from cudakit.bindings import _errors, _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudakit.bindings._generated.nvjitlink_api import *  # noqa: F403


class nvJitLinkError(_errors.StatusError):
    """A call of nvJitLink failed. `status` is a value of Result."""


_library.Library(globals(), "i32", nvJitLinkError._raise)

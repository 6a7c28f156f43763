"""nvFatbin, which packs code for several GPUs into one fatbin. A failing call raises nvFatbinError."""

from cudakit.bindings import _errors, _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudakit.bindings._generated.nvfatbin_api import *  # noqa: F403


class nvFatbinError(_errors.StatusError):
    """A call of nvFatbin failed. `status` is a value of Result."""


_library.Library(globals(), "i32", nvFatbinError._raise)

"""Opens the display driver's libraries, which only the system's loader can supply."""

from cudakit.pathfinder import _platform
from cudakit.pathfinder._catalogue import MAJORS
from cudakit.pathfinder._floors import Version, as_version
from cudakit.pathfinder._installs import ALREADY_LOADED, library_files
from cudakit.pathfinder._results import LoadedDL

_opened: dict[str, LoadedDL] = {}


def open_driver_library(name: str) -> LoadedDL | None:
    """Opens the library by name, because the system's loader also searches places that we cannot list."""
    if name not in _opened:
        (filename,) = library_files(name, MAJORS[0])  # The name is the same for every major.
        try:
            earlier = _platform.host.loaded_path(filename)
            handle = _platform.host.open(earlier or filename)
        except OSError:
            return None
        path = _platform.host.loaded_path(filename) or filename
        _opened[name] = LoadedDL(path, bool(earlier), handle, ALREADY_LOADED if earlier else "system-search")
    return _opened[name]


def driver_version() -> Version | None:
    """The CUDA version of the installed driver, or None without one. The driver is not initialised."""
    if not (driver := open_driver_library("cuda")):
        return None
    import ctypes

    library, version = ctypes.CDLL(driver.abs_path, handle=driver._handle_uint), ctypes.c_int()
    status = library.cuDriverGetVersion(ctypes.byref(version))
    return as_version(version.value) if status == 0 else None

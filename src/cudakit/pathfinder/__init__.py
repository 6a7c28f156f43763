"""Finds and loads NVIDIA's libraries, headers and tools, all from one toolkit that suits the driver.

`CUDAKIT_TOOLKIT` (12, 13 or a folder) overrides the choice of toolkit.
"""

from ._catalogue import (
    SUPPORTED_BINARY_UTILITIES,
    SUPPORTED_BITCODE_LIBS,
    SUPPORTED_HEADERS_CTK,
    SUPPORTED_NVIDIA_LIBNAMES,
    SUPPORTED_STATIC_LIBS,
)
from ._errors import (
    BitcodeLibNotFoundError,
    DynamicLibNotAvailableError,
    DynamicLibNotFoundError,
    DynamicLibUnknownError,
    StaticLibNotFoundError,
    ToolkitError,
    UnsupportedArchError,
    VersionError,
)
from ._files import (
    find_bitcode_lib,
    find_nvidia_binary_utility,
    find_static_lib,
    locate_bitcode_lib,
    locate_static_lib,
)
from ._headers import find_nvidia_header_directory, locate_nvidia_header_directory
from ._installs import get_cuda_path_or_home
from ._libraries import load_nvidia_dynamic_lib, locate_nvidia_dynamic_lib
from ._results import LoadedDL, LocatedBitcodeLib, LocatedDynamicLib, LocatedHeaderDir, LocatedStaticLib

__all__ = [
    "SUPPORTED_BINARY_UTILITIES",
    "SUPPORTED_BITCODE_LIBS",
    "SUPPORTED_HEADERS_CTK",
    "SUPPORTED_NVIDIA_LIBNAMES",
    "SUPPORTED_STATIC_LIBS",
    "BitcodeLibNotFoundError",
    "DynamicLibNotAvailableError",
    "DynamicLibNotFoundError",
    "DynamicLibUnknownError",
    "LoadedDL",
    "LocatedBitcodeLib",
    "LocatedDynamicLib",
    "LocatedHeaderDir",
    "LocatedStaticLib",
    "StaticLibNotFoundError",
    "ToolkitError",
    "UnsupportedArchError",
    "VersionError",
    "find_bitcode_lib",
    "find_nvidia_binary_utility",
    "find_nvidia_header_directory",
    "find_static_lib",
    "get_cuda_path_or_home",
    "load_nvidia_dynamic_lib",
    "locate_bitcode_lib",
    "locate_nvidia_dynamic_lib",
    "locate_nvidia_header_directory",
    "locate_static_lib",
]

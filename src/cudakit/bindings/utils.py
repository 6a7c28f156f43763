"""Small aids for programs that use the bindings."""

from cudakit._environment import envvar_bool
from cudakit.bindings._driver_version import warn_if_cuda_major_version_mismatch
from cudakit.bindings._handles import get_cuda_native_handle
from cudakit.bindings._nvvm_options import check_nvvm_compiler_options
from cudakit.bindings._ptx_versions import get_minimal_required_cuda_ver_from_ptx_ver, get_ptx_ver

__all__ = [
    "check_nvvm_compiler_options",
    "envvar_bool",
    "get_cuda_native_handle",
    "get_minimal_required_cuda_ver_from_ptx_ver",
    "get_ptx_ver",
    "warn_if_cuda_major_version_mismatch",
]

from cudakit import bindings as bindings
from cudakit import core as core
from cudakit import dropin as dropin
from cudakit import pathfinder as pathfinder
from cudakit._kernels.module import module as module
from cudakit._kernels.source_kernel import kernel as kernel
from cudakit._tuning.bench import bench as bench
from cudakit._tuning.tune import tune as tune
from cudakit.core._arrays.array import Array as Array
from cudakit.core._arrays.array import empty as empty
from cudakit.core._arrays.array import to_device as to_device
from cudakit.core._arrays.array import zeros as zeros
from cudakit.core._native.errors import KernelArgumentError as KernelArgumentError
from cudakit.core._native.errors import KernelArgumentWarning as KernelArgumentWarning

__version__: str

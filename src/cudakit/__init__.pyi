from cudakit import bindings as bindings
from cudakit import core as core
from cudakit import dropin as dropin
from cudakit import pathfinder as pathfinder
from cudakit.core._errors import KernelArgumentError as KernelArgumentError
from cudakit.core._launch.source_kernel import kernel as kernel
from cudakit.core._memory.array import Array as Array
from cudakit.core._memory.array import empty as empty
from cudakit.core._memory.array import to_device as to_device
from cudakit.core._memory.array import zeros as zeros

__version__: str

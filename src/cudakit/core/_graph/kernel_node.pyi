from cudakit.core._launch.config import LaunchConfig
from cudakit.core._launch.kernel import Kernel
from cudakit.core._launch.packer import Arguments
from cudakit.core._native.resource import Handle

def add_launch(
    graph: Handle, after: int, config: LaunchConfig, kernel: Kernel, values: tuple[object, ...]
) -> tuple[int, tuple[object, ...]]: ...
def write_launch(
    params: int, context: Handle, config: LaunchConfig, kernel: Kernel, values: tuple[object, ...] | None
) -> Arguments | None: ...
def set_attributes(node: int, config: LaunchConfig) -> int: ...

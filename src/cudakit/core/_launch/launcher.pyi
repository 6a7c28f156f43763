from typing_extensions import disjoint_base

from cudakit.core._launch.config import LaunchConfig
from cudakit.core._launch.kernel import Kernel
from cudakit.core._launch.packer import Arguments, Plan
from cudakit.core._native.resource import Handle
from cudakit.core._stream.protocol import IsStreamType

@disjoint_base
class Launchable:
    _roomy_device: int
    _shared_room: int
    @property
    def _handle(self) -> Handle: ...
    def _adopt(self, handle: Handle) -> None: ...

def launch(stream: IsStreamType, config: LaunchConfig, kernel: Kernel, *kernel_args: object) -> None: ...
def plan_of(kernel: Kernel, context: Handle) -> Plan: ...
def query_clusters(kernel: Kernel, config: LaunchConfig, stream: IsStreamType, for_size: bool) -> int: ...
def pack_for_node(
    kernel: Kernel, config: LaunchConfig, values: tuple[object, ...] | None, context: Handle
) -> Arguments | None: ...

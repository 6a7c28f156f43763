from collections.abc import Sequence

from cudakit.core._launch.config import LaunchConfig
from cudakit.core._launch.kernel import Kernel

def handler(lend: int, take_back: int) -> object: ...
def add_launch(
    key: int,
    kernel: Kernel,
    config: LaunchConfig,
    parameters: Sequence[bytes],
    bindings: Sequence[tuple[int, int, int, bool, bool, str]],
    reports: Sequence[int],
    context: int,
) -> None: ...

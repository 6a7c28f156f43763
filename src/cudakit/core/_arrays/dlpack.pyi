from collections.abc import Callable
from typing import final

VERSION: tuple[int, int]
CPU: int
CUDA: int
PINNED: int
MANAGED: int
STREAM_ORDERED_DEVICES: tuple[int, ...]

@final
class Export: ...

def make_capsule(
    owner: object,
    address: int,
    shape: tuple[int, ...],
    dtype: int,
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
    strides: tuple[int, ...] | None = None,
    is_readonly: bool = False,
) -> object: ...
def view_exchange_api(of_capsule: Callable[[object], object]) -> object: ...

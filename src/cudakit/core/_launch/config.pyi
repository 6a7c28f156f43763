from collections.abc import Sequence
from typing import SupportsIndex, TypeAlias

from typing_extensions import disjoint_base

_Extents: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

@disjoint_base
class LaunchConfig:
    grid: tuple[int, int, int]
    cluster: tuple[int, int, int] | None
    block: tuple[int, int, int]
    shmem_size: int
    is_cooperative: bool
    programmatic_stream_serialization: bool
    cluster_scheduling_policy_preference: str | None
    priority: int
    def __init__(
        self,
        grid: _Extents | None = None,
        cluster: _Extents | None = None,
        block: _Extents | None = None,
        shmem_size: SupportsIndex | None = None,
        is_cooperative: bool = False,
        programmatic_stream_serialization: bool = False,
        cluster_scheduling_policy_preference: str | None = None,
        priority: int | None = None,
    ) -> None: ...
    def __hash__(self) -> int: ...

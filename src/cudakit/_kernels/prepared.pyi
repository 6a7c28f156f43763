from typing import SupportsIndex, final

from typing_extensions import disjoint_base

@disjoint_base
class Subscriptable:
    def _forget(self) -> None: ...
    def over(
        self,
        x: SupportsIndex,
        y: SupportsIndex = 1,
        z: SupportsIndex = 1,
        *,
        block: object = None,
        stream: object = None,
        shmem_size: int = 0,
    ) -> PreparedLaunch: ...
    def __getitem__(self, key: object, /) -> PreparedLaunch: ...

@final
class PreparedLaunch:
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> None: ...
    @property
    def _source(self) -> Subscriptable: ...

from typing import final

from typing_extensions import disjoint_base

@disjoint_base
class Subscriptable:
    def __getitem__(self, key: object, /) -> PreparedLaunch: ...

@final
class PreparedLaunch:
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> None: ...

from typing_extensions import disjoint_base

from cudakit.core._memory.description import Description
from cudakit.core._native.resource import Resource

@disjoint_base
class KnownArray(Resource):
    def _declare(self, description: Description) -> None: ...

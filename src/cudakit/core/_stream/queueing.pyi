from collections.abc import Callable, Mapping

from typing_extensions import disjoint_base

from cudakit.core._native.resource import Handle

@disjoint_base
class HasOperand: ...

def queue_call(
    stream: Handle, work: Callable[[], object], operands: Mapping[str, Handle | HasOperand]
) -> None: ...

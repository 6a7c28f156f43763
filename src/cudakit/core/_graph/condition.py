"""The variables through which kernels steer conditional nodes."""

from __future__ import annotations

from .._native import cu
from .._native.arguments import in_range
from .._native.resource import Handle

_ASSIGN_DEFAULT = 1


class GraphCondition:
    """The unsigned variable of one conditional node, from `create_condition`.

    Pass it as it is to a kernel's `cudaGraphConditionalHandle` parameter. The kernel sets it with
    `cudaGraphSetConditional`.
    """

    _value: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(
            "Get a GraphCondition from create_condition() of a GraphBuilder or GraphDefinition."
        )

    @classmethod
    def _of(cls, value: int) -> GraphCondition:
        condition = cls.__new__(cls)
        condition._value = value
        return condition

    @property
    def handle(self) -> int:
        """The driver's `CUgraphConditionalHandle`."""
        return self._value

    def _as_kernel_argument(self) -> tuple[int, None]:
        return self._value, None

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, GraphCondition) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        return f"<GraphCondition handle={self._value:#x}>"

    def __copy__(self) -> GraphCondition:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a GraphCondition belongs to its process, and cannot be pickled")


def new_condition(graph: int, context: Handle, default_value: int | None) -> GraphCondition:
    value, flags = (0, 0) if default_value is None else (default_value, _ASSIGN_DEFAULT)
    value = in_range(value, "default_value", 0, 2**32 - 1)
    return GraphCondition._of(int(cu.cuGraphConditionalHandleCreate(graph, context.value, value, flags)))

"""What every node has: its place in a graph, and its edges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, MutableSet, Sequence
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from cudakit.bindings import driver
from cudakit.pathfinder._errors import VersionError
from cudakit.pathfinder._floors import require

from .._native import cu
from .._native.driver import call, driver_version
from .._native.errors import ArgumentRangeError
from .origin import Origin
from .work import Uses, Work, expect

if TYPE_CHECKING:
    from .._native.resource import Handle
    from .definition import GraphDefinition

Fact = TypeVar("Fact")
_LASTING: set[str] = set()


def listed(function: Callable[[int, int], Any], subject: int) -> Any:
    """The outputs of a driver function that is asked for a count, and then for that many nodes or edges."""
    counted = function(subject, 0)
    return function(subject, counted[-1]) if counted[-1] else counted


class NoIdentifierError(VersionError, NotImplementedError):
    """The driver is too old to number graphs and nodes."""


def identifier(function: Callable[[int], int], subject: int) -> int:
    try:
        require("the ID of a graph or node", driver_version())
    except VersionError as error:
        raise NoIdentifierError(*error.args) from None
    return function(subject)


def lasting(read: Callable[[Any], Fact]) -> Callable[[Any], Fact]:
    """Marks a property of a node that keeps its value once the node is destroyed."""

    @wraps(read)
    def get(node: GraphNode) -> Fact:
        is_kept = not node._address and read.__name__ in node._last_facts
        fact: Fact = node._last_facts[read.__name__] if is_kept else read(node)
        return fact

    _LASTING.add(read.__name__)
    return get


class GraphNode(Origin):
    """A step of a GraphDefinition. The nodes that its methods add follow it. There is one object for each node."""

    __slots__ = ("__weakref__", "_address", "_definition", "_last_facts", "_last_params")
    _address: int
    _definition: GraphDefinition
    _last_params: Any
    _last_facts: dict[str, Any]

    # The driver's function that reads this kind of node, and the properties that `repr` shows.
    _READER = ""
    _SHOWN: tuple[str, ...] = ()

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get a node from the methods of a GraphDefinition or of another node.")

    def _use(self) -> int:
        self._definition._use()
        if not self._address:
            raise RuntimeError("GraphNode has been destroyed")
        return self._address

    def _place(self) -> tuple[GraphDefinition, int]:
        return self._definition, self._address or self._use()

    @property
    def _uses(self) -> Uses:
        uses = self._definition._uses.get(self._use(), {})
        if isinstance(uses, tuple):  # A launch.
            return {"context": uses[0], "kernel": uses[1], "arguments": uses[2:]}
        return dict(uses)

    @property
    def _context(self) -> Handle:
        context: Handle = self._uses.get("context") or self._definition._context()
        return context

    @property
    def _params(self) -> Any:
        return self._last_params if not self._address else call(self._READER, self._use())

    def _replace(self, task: Work) -> None:
        self._definition._replace(self._use(), task)

    @property
    def graph(self) -> GraphDefinition:
        """The graph that it is in."""
        return self._definition

    @property
    def is_valid(self) -> bool:
        """False once it, or a node that its graph is inside, has been destroyed."""
        return bool(self._address) and self._definition.is_valid

    @property
    def handle(self) -> driver.CUgraphNode | None:
        """The driver's handle, or None once destroyed."""
        return driver.CUgraphNode(self._address) if self.is_valid else None

    @property
    def type(self) -> driver.CUgraphNodeType | None:
        """The driver's name for its kind, or None once destroyed."""
        return cu.cuGraphNodeGetType(self._address) if self.is_valid else None

    @property
    def local_id(self) -> int:
        """Its number within its graph. Needs CUDA 13.1."""
        return identifier(cu.cuGraphNodeGetLocalId, self._use())

    @property
    def tools_id(self) -> int:
        """The number by which profilers know it. Needs CUDA 13.1."""
        return identifier(cu.cuGraphNodeGetToolsId, self._use())

    @property
    def pred(self) -> Neighbours:
        """The nodes that it follows directly. Changing or assigning this set changes the graph's edges."""
        return Neighbours(self, is_after=False)

    @pred.setter
    def pred(self, nodes: Iterable[GraphNode]) -> None:
        self.pred._become(nodes)

    @property
    def succ(self) -> Neighbours:
        """The nodes that follow it directly. Changing or assigning this set changes the graph's edges."""
        return Neighbours(self, is_after=True)

    @succ.setter
    def succ(self, nodes: Iterable[GraphNode]) -> None:
        self.succ._become(nodes)

    def destroy(self) -> None:
        """Takes it and its edges out of the graph, which lets go of what it used. A second call does nothing.

        Raises:
            CUDAError: The graph has memory nodes, so the driver lets nothing be removed.
        """
        if self.is_valid:
            self._last_params = self._params if self._READER else None
            facts = (name for name in _LASTING if isinstance(getattr(type(self), name, None), property))
            self._last_facts = {}
            for name in facts:
                with suppress(RuntimeError):  # Other code added the node, and the driver does not tell.
                    self._last_facts[name] = getattr(self, name)
            self._definition._remove(self._address)
            self._address = 0

    def __repr__(self) -> str:
        if not self.is_valid:
            return f"<{type(self).__name__} destroyed>"
        shown = [f"handle={self._address:#x}"]
        for name in self._SHOWN:
            form = "#x" if name in ("dptr", "dst", "src") else ""
            shown.append(f"{name.lstrip('_')}={getattr(self, name):{form}}")
        return f"<{type(self).__name__} {' '.join(shown)}>"

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError(f"this {type(self).__name__} belongs to its process, and cannot be pickled")


class Neighbours(MutableSet[GraphNode]):
    """The nodes directly before or after one node, as a live set."""

    def __init__(self, node: GraphNode, *, is_after: bool) -> None:
        self._node, self._is_after = node, is_after

    @classmethod
    def _from_iterable(cls, nodes: Iterable[Any]) -> set[Any]:
        return set(nodes)

    def _edges(self) -> dict[int, object]:
        """The data of the edge to each neighbour, by the neighbour's address."""
        if not self._node.is_valid:
            return {}
        function = cu.cuGraphNodeGetDependentNodes if self._is_after else cu.cuGraphNodeGetDependencies
        others, data, _ = listed(function, self._node._address)
        return dict(zip(map(int, others), data, strict=True))

    def _edit(
        self, function: Callable[..., None], others: Sequence[int], data: Sequence[object] | None
    ) -> None:
        if others:
            own = [self._node._use()] * len(others)
            ends = (own, others) if self._is_after else (others, own)
            function(self._node.graph._use().value, *ends, data, len(others))

    def _addresses(self, nodes: Iterable[GraphNode]) -> list[int]:
        addresses = self._node.graph._addresses(nodes)
        if self._node._use() in addresses:
            raise ArgumentRangeError("a node cannot follow itself")
        return addresses

    def _become(self, nodes: Iterable[GraphNode]) -> None:
        wanted = list(nodes)
        self.update(wanted)
        for unwanted in set(self).difference(wanted):
            self.discard(unwanted)

    def add(self, value: GraphNode) -> None:
        """Adds an edge, unless it is there. Raises ValueError for a node of another graph."""
        expect("a node", value, GraphNode)
        self.update(value)

    def update(self, *others: GraphNode | Iterable[GraphNode]) -> None:
        """Adds an edge for each node of each argument."""
        nodes = [node for other in others for node in (other if isinstance(other, Iterable) else [other])]
        present = self._edges()
        added = [address for address in self._addresses(nodes) if address not in present]
        self._edit(cu.cuGraphAddDependencies, added, None)

    def discard(self, value: GraphNode) -> None:
        """Removes an edge, if it is there."""
        if value in self:
            self._edit(cu.cuGraphRemoveDependencies, [value._address], [self._edges()[value._address]])

    def clear(self) -> None:
        """Removes all these edges."""
        edges = self._edges()
        self._edit(cu.cuGraphRemoveDependencies, list(edges), list(edges.values()))

    def __contains__(self, value: object) -> bool:
        return isinstance(value, GraphNode) and value.is_valid and value._address in self._edges()

    def __iter__(self) -> Iterator[GraphNode]:
        return iter([self._node.graph._node(address) for address in self._edges()])

    def __len__(self) -> int:
        return len(self._edges())

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}"

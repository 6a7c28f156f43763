"""Graphs that can be read and edited, and the record of what their nodes use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsInt
from weakref import ref

from cudakit.bindings import driver
from cudakit.pathfinder._floors import supports

from .._context.current import context_on, within
from .._native import cu
from .._native.driver import driver_version
from .._native.errors import ArgumentRangeError, UsageError
from .._native.options import as_options
from .._native.platform import encode_path
from .._native.resource import Handle
from .._stream.open_captures import keep_with_graph
from .condition import GraphCondition, new_condition
from .graph import Graph
from .kinds import GraphConditionalType
from .node import GraphNode, identifier, listed
from .nodes import CLASSES, CONDITIONAL_CLASSES, ConditionalNode, EmptyNode
from .options import GraphCompleteOptions, GraphDebugPrintOptions, dot_flags
from .origin import Origin
from .work import NodeType, Work

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

# `_uses` has this key once the graph's handle has been given to the user.
_LENT = 0


class GraphDefinition(Origin):
    """A graph that is built node by node, and made executable by `instantiate`.

    Only one thread at a time may edit a graph and the graphs inside it.
    """

    _handle: Handle | None
    # What each node uses, by its address; `GraphNode._uses` reads an entry. A graph and all those inside it share
    # one dict, so that an executable takes one copy. An entry that belongs to no node has its own id() as its key.
    _uses: dict[int, Any]
    # The graphs inside each child graph node and conditional node.
    _bodies: dict[int, tuple[GraphDefinition, ...]]
    # The object that each node last had, by its address. It refers to the graph, so it is held weakly.
    _nodes: dict[int, ref[GraphNode]]
    _is_lent = False

    def __init__(self) -> None:
        self._handle = Handle(cu.cuGraphCreate(0), "cuGraphDestroy")
        self._uses, self._bodies, self._nodes = {}, {}, {}

    @classmethod
    def _of(cls, handle: Handle, uses: dict[int, Any]) -> GraphDefinition:
        definition = cls.__new__(cls)
        definition._handle, definition._uses, definition._bodies, definition._nodes = handle, uses, {}, {}
        return definition

    def empty(self) -> EmptyNode:
        """Adds a node that does nothing."""
        return self.join()

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """Creates the variable for one conditional node.

        Each launch starts it at `default_value`. With None, a kernel must set it before the node runs.
        """
        return new_condition(self._use().value, context_on(-1), default_value)

    def nodes(self) -> set[GraphNode]:
        """Its nodes, without those of the graphs inside them."""
        return set(map(self._node, self._node_addresses()))

    def edges(self) -> set[tuple[GraphNode, GraphNode]]:
        """Each pair of a node and one that follows it directly."""
        starts, ends, _, _ = listed(cu.cuGraphGetEdges, self._use().value)
        return {
            (self._node(int(start)), self._node(int(end))) for start, end in zip(starts, ends, strict=True)
        }

    def instantiate(self, options: GraphCompleteOptions | dict[str, Any] | None = None) -> Graph:
        """Makes an executable of the graph as it is now. Raises CUDAError, with the reason, if it cannot run."""
        graph = Graph._pending()
        graph._instantiate(self, options)
        return graph

    def debug_dot_print(
        self, path: StrOrBytesPath, options: GraphDebugPrintOptions | dict[str, bool] | None = None
    ) -> None:
        """Writes the graph to a file in Graphviz's DOT language. Raises OSError if the file cannot be written."""
        graph, flags = self._use(), dot_flags(as_options(GraphDebugPrintOptions, options))
        path = os.fspath(path)
        open(path, "ab").close()  # The driver would not say what is wrong with the path.
        cu.cuGraphDebugDotPrint(graph.value, encode_path(path), flags)

    @property
    def is_valid(self) -> bool:
        """False once the node that it is inside has been destroyed or given another graph."""
        return self._handle is not None

    @property
    def id(self) -> int:
        """The number that it has in DOT files and profilers. Needs CUDA 13.1."""
        return identifier(cu.cuGraphGetId, self._use().value)

    @property
    def handle(self) -> driver.CUgraph:
        """The driver's handle, which is null once it is not valid.

        Clones and executables that are made from the handle also keep alive what the nodes use. So from now on,
        changing a node releases nothing until they and this graph have gone, and the driver takes about 2 µs
        longer over each launch of a new executable.
        """
        if self._handle is None:
            return driver.CUgraph(0)
        if not self._is_lent:
            keep_with_graph(self._handle.value, self._uses)
            self._is_lent, self._uses[_LENT] = True, {}
        return driver.CUgraph(self._handle.value)

    def _repr_svg_(self) -> str:
        from .drawing import draw

        return draw(self)

    def __repr__(self) -> str:
        return f"<GraphDefinition handle={self._handle.value if self._handle else 0:#x}>"

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a GraphDefinition belongs to its process, and cannot be pickled")

    def _use(self) -> Handle:
        if self._handle is None:
            raise RuntimeError("GraphDefinition is no longer valid: its node or its capture has gone")
        return self._handle

    def _context(self) -> Handle:
        """The context that it was captured in, or else the current one."""
        return self._use().context or context_on(-1)

    def _node_addresses(self) -> list[int]:
        return list(map(int, listed(cu.cuGraphGetNodes, self._use().value)[0]))

    def _node(self, address: int) -> GraphNode:
        known = self._nodes[address]() if address in self._nodes else None
        return known or self._wrap(address, cu.cuGraphNodeGetType(address))

    def _wrap(self, address: int, node_type: int) -> Any:
        kind = CLASSES.get(node_type, GraphNode)
        if kind is ConditionalNode:
            has_several = len(self._bodies_of(address)) > 1
            kind = CONDITIONAL_CLASSES.get((self._uses.get(address, {}).get("kind"), has_several), kind)
        node = object.__new__(kind)
        node._definition, node._address, self._nodes[address] = self, address, ref(node)
        return node

    def _addresses(self, nodes: Iterable[GraphNode]) -> list[int]:
        """The addresses of nodes that must be its own, each once."""
        addresses: dict[int, None] = {}
        for node in nodes:
            if not isinstance(node, GraphNode):
                raise UsageError(f"a node must be of type GraphNode, not {type(node).__name__}")
            addresses[node._use()] = None
            if node._definition is not self:
                raise ArgumentRangeError("Graph nodes must belong to the same GraphDefinition")
        return list(addresses)

    def _place(self) -> tuple[GraphDefinition, int]:
        return self, 0

    def _add(
        self,
        task: Work,
        after: Sequence[SupportsInt],
        edge_data: Sequence[driver.CUgraphEdgeData] | None = None,
    ) -> int:
        graph = self._use()
        if task.child and self._is_within(task.child._use().value):
            raise ArgumentRangeError("a graph cannot be embedded in itself")  # The driver would crash.
        with within(task.uses.get("context") or self._context()):
            address = int(cu.cuGraphAddNode(graph.value, after, edge_data, len(after), task.params))
        self._uses[address] = task.uses
        if task.child:
            self._note_clone(address, task.child)
        elif "condition" in task.uses:
            self._enclose(address, task.params.conditional.phGraph_out)
        return address

    def _is_within(self, graph: int) -> bool:
        handle: Handle | None = self._use()
        while handle is not None and handle.value != graph:
            handle = handle.parent
        return handle is not None

    def _replace(self, address: int, task: Work) -> None:
        inside = self._inside(address)
        with within(task.uses.get("context") or self._context()):
            cu.cuGraphNodeSetParams(address, task.params)
        self._forget(address, inside)
        self._uses[address] = task.uses
        if task.child:
            self._note_clone(address, task.child)

    def _remove(self, address: int) -> None:
        inside = self._inside(address)
        cu.cuGraphDestroyNode(address)
        del self._nodes[address]
        self._forget(address, inside)

    def _inside(self, address: int) -> list[int]:
        """The nodes that are inside one, at any depth."""
        bodies = self._bodies.get(address, ())
        inner = [(body, node) for body in bodies for node in body._node_addresses()]
        return [each for body, node in inner for each in (node, *body._inside(node))]

    def _forget(self, address: int, inside: list[int]) -> None:
        for body in self._bodies.pop(address, ()):
            body._invalidate()
        for node in (address, *inside):
            uses = self._uses.pop(node, None)
            if uses and _LENT in self._uses:
                self._uses[id(uses)] = uses

    def _invalidate(self) -> None:
        self._handle = None
        for bodies in self._bodies.values():
            for body in bodies:
                body._invalidate()

    def _enclose(self, address: int, graphs: Iterable[Any]) -> None:
        """Notes the graphs inside a node. The node owns them, so each keeps this graph alive."""
        outer = self._use()
        handles = (Handle(graph, parent=outer, context=outer.context) for graph in graphs)
        self._bodies[address] = tuple(GraphDefinition._of(handle, self._uses) for handle in handles)

    def _bodies_of(self, address: int) -> tuple[GraphDefinition, ...]:
        """The graphs inside a node. The driver is asked about a node that other code added."""
        if address not in self._bodies:
            if cu.cuGraphNodeGetType(address) == NodeType.CU_GRAPH_NODE_TYPE_GRAPH:
                self._enclose(address, [cu.cuGraphChildGraphNodeGetGraph(address)])
            elif supports("reading a conditional node that other code added", driver_version()):
                node = cu.cuGraphNodeGetParams(address).conditional
                condition, kind = GraphCondition._of(int(node.handle)), list(GraphConditionalType)[node.type]
                self._uses[address] = {"condition": condition, "kind": kind}
                self._enclose(address, node.phGraph_out)
        return self._bodies.get(address, ())

    def _note_clone(self, address: int, original: GraphDefinition) -> None:
        """Gives each node of an embedded copy what its original uses, so that updating the node can release that."""
        self._bodies_of(address)[0]._inherit(original)
        self._uses[address] = {"child": [uses for key, uses in original._uses.items() if key == id(uses)]}

    def _inherit(self, original: GraphDefinition) -> None:
        for node in original._node_addresses():
            if node in original._uses or node in original._bodies:
                twin = int(cu.cuGraphNodeFindInClone(node, self._use().value))
                self._uses[twin] = original._uses.get(node, {})
                if node in original._bodies:
                    self._bodies_of(twin)[0]._inherit(original._bodies[node][0])

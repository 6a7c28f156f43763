"""The nodes of an executable graph, which can be changed with no new instantiation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._native import cu
from . import nodes, work
from .node import GraphNode

if TYPE_CHECKING:
    from .._launch.config import LaunchConfig
    from .._launch.kernel import Kernel
    from .._stream.event import Event
    from .definition import GraphDefinition
    from .graph import Graph


class ExecutableGraphNode:
    """One node of a Graph, from `graph[node]`. A change reaches later launches only, and not the definition."""

    _graph: Graph
    _node: GraphNode

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Get an executable node from graph[node].")

    def _replace(self, task: work.Work) -> None:
        self._graph._replace(self._node._use(), task)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} graph={self._graph._value:#x} node={self._node._address:#x}>"


class _Switchable(ExecutableGraphNode):
    def enable(self) -> None:
        """Makes later launches run it."""
        cu.cuGraphNodeSetEnabled(self._graph._use().value, self._node._use(), 1)

    def disable(self) -> None:
        """Makes later launches skip it. The nodes before and after it keep their order."""
        cu.cuGraphNodeSetEnabled(self._graph._use().value, self._node._use(), 0)

    @property
    def is_enabled(self) -> bool:
        """Whether launches run it."""
        return bool(cu.cuGraphNodeGetEnabled(self._graph._use().value, self._node._use()))


class ExecutableKernelNode(_Switchable):
    """A kernel of an executable graph."""

    _node: nodes.KernelNode

    def update(self, *, config: LaunchConfig, kernel: Kernel, args: Sequence[object]) -> None:
        """Replaces the launch's shape, kernel and arguments. Its priority stays.

        Raises:
            NotImplementedError: The launch is cooperative or has clusters. Use `Graph.update` for those.
        """
        task = work.launch(self._node._context, config, kernel, tuple(args))
        if config.cluster or config.is_cooperative:
            raise NotImplementedError(
                "update a clustered or cooperative node in its definition, then Graph.update()"
            )
        self._replace(task)


class ExecutableMemcpyNode(_Switchable):
    """A copy of an executable graph."""

    def update(self, *, dst: Any, src: Any, size: int) -> None:
        """Replaces the copy. Each end must stay on its device, or on the host."""
        ends = work.operand("dst", dst), work.operand("src", src)
        self._replace(work.memcpy(self._node._context, *ends, size))


class ExecutableMemsetNode(_Switchable):
    """A fill of an executable graph."""

    def update(self, *, dst: Any, value: Any, width: int, height: int = 1, pitch: int = 0) -> None:
        """Replaces the fill. One of several rows must keep its shape."""
        self._replace(work.memset(self._node._context, work.operand("dst", dst), value, width, height, pitch))


class ExecutableHostCallbackNode(ExecutableGraphNode):
    """A host function of an executable graph."""

    def update(self, fn: Callable[..., object], *, user_data: Any = None) -> None:
        """Replaces the function. The arguments are those of `host_launch`."""
        self._replace(work.callback(fn, user_data))


class ExecutableEventRecordNode(ExecutableGraphNode):
    """A node of an executable graph that records an event."""

    def update(self, event: Event) -> None:
        """Replaces the event."""
        self._replace(work.record(event))


class ExecutableEventWaitNode(ExecutableGraphNode):
    """A node of an executable graph that waits for an event."""

    def update(self, event: Event) -> None:
        """Replaces the event."""
        self._replace(work.wait(event))


class ExecutableChildGraphNode(ExecutableGraphNode):
    """A child graph of an executable graph."""

    def update(self, child: GraphDefinition) -> None:
        """Takes the parameters of another graph of the same shape."""
        self._replace(work.embed(child))


_VIEWS: dict[type[GraphNode], type[ExecutableGraphNode]] = {
    nodes.KernelNode: ExecutableKernelNode,
    nodes.MemcpyNode: ExecutableMemcpyNode,
    nodes.MemsetNode: ExecutableMemsetNode,
    nodes.HostCallbackNode: ExecutableHostCallbackNode,
    nodes.EventRecordNode: ExecutableEventRecordNode,
    nodes.EventWaitNode: ExecutableEventWaitNode,
    nodes.ChildGraphNode: ExecutableChildGraphNode,
}


def view_of(graph: Graph, node: GraphNode) -> ExecutableGraphNode:
    work.expect("node", node, GraphNode)
    node._use()
    if type(node) not in _VIEWS:
        raise TypeError(f"{type(node).__name__} does not support executable updates")
    view = object.__new__(_VIEWS[type(node)])
    view._graph, view._node = graph, node
    return view

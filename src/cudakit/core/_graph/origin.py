"""The methods that add nodes, which a definition and its nodes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from .._context.current import context_on
from .._context.devices import ordinal_of
from . import work
from .kernel_node import add_launch
from .kinds import GraphConditionalType, GraphMemoryType

if TYPE_CHECKING:
    from .._device.device import Device
    from .._launch.config import LaunchConfig
    from .._launch.kernel import Kernel
    from .._stream.event import Event
    from . import nodes
    from .condition import GraphCondition
    from .definition import GraphDefinition
    from .node import GraphNode
    from .nodes import EmptyNode

_KERNEL = work.NodeType.CU_GRAPH_NODE_TYPE_KERNEL


class Origin:
    """Something that new nodes can follow. A node added from a definition waits for nothing.

    A node runs on the device that is current when it is added. The graph keeps alive all that a node is given.
    """

    __slots__ = ()

    def _place(self) -> tuple[GraphDefinition, int]:
        """The graph that new nodes go in, and the address of the node that they follow, or 0."""
        raise NotImplementedError

    def _follow(self, task: work.Work, others: Sequence[GraphNode] = ()) -> Any:
        """Adds a node that follows this one and `others`."""
        graph, own = self._place()
        after = [address for address in dict.fromkeys([own, *graph._addresses(others)]) if address]
        return graph._wrap(graph._add(task, after), task.params.type)

    def launch(self, config: LaunchConfig, kernel: Kernel, *args: object) -> nodes.KernelNode:
        """Adds a kernel. Its arguments are checked and converted as in `cudakit.core.launch`."""
        graph, after = self._place()
        address, graph._uses[address] = add_launch(graph._use(), after, config, kernel, args)
        node: nodes.KernelNode = graph._wrap(address, _KERNEL)
        return node

    def memcpy(
        self, dst: Any, src: Any, size: int, *, dst_owner: object = None, src_owner: object = None
    ) -> nodes.MemcpyNode:
        """Adds a copy of `size` bytes.

        Each end is a Buffer, a contiguous array or an address. With an address, its owner is what to keep alive.
        Raises ValueError if an end is known to be too small.
        """
        ends = work.operand("dst", dst, dst_owner), work.operand("src", src, src_owner)
        return cast("nodes.MemcpyNode", self._follow(work.memcpy(context_on(-1), *ends, size)))

    def memset(
        self, dst: Any, value: Any, width: int, height: int = 1, pitch: int = 0, *, dst_owner: object = None
    ) -> nodes.MemsetNode:
        """Adds a fill of `height` rows, `pitch` bytes apart, each of `width` elements.

        `value` is an int for one byte, or 1, 2 or 4 bytes such as `numpy.float32(1)`. `dst` is as in `memcpy`.
        """
        task = work.memset(context_on(-1), work.operand("dst", dst, dst_owner), value, width, height, pitch)
        return cast("nodes.MemsetNode", self._follow(task))

    def callback(self, fn: Callable[..., object], *, user_data: Any = None) -> nodes.HostCallbackNode:
        """Adds a function to run on the host. It must not call CUDA. The arguments are those of `host_launch`."""
        return cast("nodes.HostCallbackNode", self._follow(work.callback(fn, user_data)))

    def record(self, event: Event) -> nodes.EventRecordNode:
        """Adds a node that records an event."""
        return cast("nodes.EventRecordNode", self._follow(work.record(event)))

    def wait(self, event: Event) -> nodes.EventWaitNode:
        """Adds a node that waits for an event."""
        return cast("nodes.EventWaitNode", self._follow(work.wait(event)))

    def join(self, *nodes: GraphNode) -> EmptyNode:
        """Adds an empty node that also follows all of `nodes`."""
        return cast("EmptyNode", self._follow(work.Work(work.NodeType.CU_GRAPH_NODE_TYPE_EMPTY, {}), nodes))

    def embed(self, child: GraphDefinition) -> nodes.ChildGraphNode:
        """Adds a copy of another graph as one node. That graph can have no memory or conditional nodes."""
        return cast("nodes.ChildGraphNode", self._follow(work.embed(child)))

    def allocate(
        self,
        size: int,
        *,
        device: Device | int | None = None,
        memory_type: GraphMemoryType | str = GraphMemoryType.DEVICE,
        peer_access: Iterable[Device | int] | None = None,
    ) -> nodes.AllocNode:
        """Adds an allocation of `size` bytes on `device`, by default the current one.

        Its `dptr` is the same in every launch, and valid in the nodes that follow it. The devices of `peer_access`
        can read and write it too.
        """
        task = work.allocate(size, ordinal_of(device), memory_type, peer_access)
        return cast("nodes.AllocNode", self._follow(task))

    def deallocate(self, dptr: int) -> nodes.FreeNode:
        """Adds a node that frees what an allocation node gave."""
        return cast("nodes.FreeNode", self._follow(work.deallocate(dptr)))

    def if_then(self, condition: GraphCondition) -> nodes.IfNode:
        """Adds a node whose `then` graph runs if the condition is not zero."""
        return cast("nodes.IfNode", self._branch(condition, GraphConditionalType.IF, 1))

    def if_else(self, condition: GraphCondition) -> nodes.IfElseNode:
        """Adds a node that runs `then` if the condition is not zero, and else `else_`. Needs CUDA 12.8."""
        return cast("nodes.IfElseNode", self._branch(condition, GraphConditionalType.IF, 2))

    def while_loop(self, condition: GraphCondition) -> nodes.WhileNode:
        """Adds a node whose `body` runs for as long as the condition is not zero."""
        return cast("nodes.WhileNode", self._branch(condition, GraphConditionalType.WHILE, 1))

    def switch(self, condition: GraphCondition, count: int) -> nodes.SwitchNode:
        """Adds a node with `count` branches, which runs `branches[condition]` if there is one. Needs CUDA 12.8."""
        return cast("nodes.SwitchNode", self._branch(condition, GraphConditionalType.SWITCH, count))

    def _branch(self, condition: GraphCondition, kind: GraphConditionalType, count: int) -> Any:
        return self._follow(work.conditional(context_on(-1), condition, kind, count))

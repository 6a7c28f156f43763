"""Each kind of node, with its properties and the ways to change it.

Properties are read from the driver, so they are also right for nodes that were captured or made through `bindings`.
A change reaches an executable Graph through `Graph.update`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from cudakit.bindings import driver

from .._launch.config import LaunchConfig
from .._launch.kernel import Kernel
from .._native import cu
from .._native.driver import started
from .._stream.event import Event, borrow_event
from . import work
from .kernel_node import set_attributes
from .kinds import GraphConditionalType
from .node import GraphNode, lasting
from .work import NodeType, Operand

if TYPE_CHECKING:
    from .condition import GraphCondition
    from .definition import GraphDefinition


def _field(name: str, doc: str) -> Any:
    return property(lambda node: int(getattr(node._params, name)), doc=doc)


def _operand(node: GraphNode, role: str, address: int, given: Any, owner: object) -> Operand:
    """One end of a copy or fill after an update: the one given, or else the present one."""
    if given is not None:
        return work.operand(role, given, owner)
    if owner is not None:
        raise ValueError(f"{role}_owner needs {role}")
    present = node._uses.get(role)
    return present if isinstance(present, Operand) else Operand(address, None, present)


class EmptyNode(GraphNode):
    """Does nothing, and so only orders other nodes."""


class KernelNode(GraphNode):
    """Runs a kernel."""

    _READER = "cuGraphKernelNodeGetParams"
    _SHOWN = ("_name", "grid", "block")

    shmem_size: int = _field("sharedMemBytes", "The bytes of dynamic shared memory that each block gets.")

    @property
    def grid(self) -> tuple[int, int, int]:
        """How many blocks there are along x, y and z."""
        params = self._params
        return params.gridDimX, params.gridDimY, params.gridDimZ

    @property
    def block(self) -> tuple[int, int, int]:
        """How many threads a block has along x, y and z."""
        params = self._params
        return params.blockDimX, params.blockDimY, params.blockDimZ

    @property
    @lasting
    def kernel(self) -> Kernel:
        """The kernel. Raises RuntimeError if other code added the node as a function of a module."""
        known: Kernel | None = self._uses.get("kernel")
        if known is None and not int(self._params.kern):
            raise RuntimeError("other code added this node as a CUfunction, which has no Kernel")
        return known or Kernel.from_handle(self._params.kern)

    @property
    @lasting
    def config(self) -> LaunchConfig:
        """The shape and options of the launch, without a cluster scheduling policy: the driver fills in its own."""
        cluster = self._cluster
        grid = tuple(blocks // each for blocks, each in zip(self.grid, cluster or (1, 1, 1), strict=True))
        is_cooperative = bool(self._attribute("COOPERATIVE").cooperative)
        priority = self._attribute("PRIORITY").priority
        return LaunchConfig(grid, cluster, self.block, self.shmem_size, is_cooperative, priority=priority)

    def update(
        self,
        *,
        config: LaunchConfig | None = None,
        kernel: Kernel | None = None,
        args: Sequence[object] | None = None,
    ) -> None:
        """Changes what is given, and keeps the rest.

        Raises:
            ValueError: A new kernel has no `args`, or `config` has another `cluster` or `is_cooperative`.
        """
        if kernel is not None and args is None:
            raise ValueError("changing kernel requires args; give args=() if it takes none")
        self._use()
        present = self.config
        config = present if config is None else config
        task = work.launch(self._context, config, self.kernel if kernel is None else kernel, args)
        if (config.cluster, config.is_cooperative) != (present.cluster, present.is_cooperative):
            raise ValueError("a node's cluster and is_cooperative cannot change: add a new node instead")
        if args is None:
            old, new = self._params, task.params.kernel
            new.kernelParams, new.extra = old.kernelParams, old.extra
            task.uses["arguments"] = self._uses.get("arguments")
        self._replace(task)
        if present.priority and not config.priority:
            zero = driver.CUlaunchAttributeValue()
            cu.cuGraphKernelNodeSetAttribute(self._address, _attribute_id("PRIORITY"), zero)
        set_attributes(self._address, config)

    @property
    def _name(self) -> str:
        if "kernel" in self._uses or int(self._params.kern):
            return self.kernel._name
        return bytes(cu.cuFuncGetName(self._params.func)).decode()

    @property
    def _cluster(self) -> tuple[int, int, int] | None:
        size = self._attribute("CLUSTER_DIMENSION").clusterDim
        return (size.x, size.y, size.z) if size.x else None

    def _attribute(self, name: str) -> Any:
        status, value = started().cuGraphKernelNodeGetAttribute(self._use(), _attribute_id(name))
        # An older GPU has no clusters to ask about.
        return driver.CUlaunchAttributeValue() if status else value


def _attribute_id(name: str) -> driver.CUlaunchAttributeID:
    return driver.CUlaunchAttributeID[f"CU_LAUNCH_ATTRIBUTE_{name}"]


class MemcpyNode(GraphNode):
    """Copies memory."""

    _READER = "cuGraphMemcpyNodeGetParams"
    _SHOWN = ("dst", "src", "size")

    size: int = _field("WidthInBytes", "How many bytes it copies.")

    @property
    def dst(self) -> int:
        """The address that it copies to."""
        return self._end("dst")

    @property
    def src(self) -> int:
        """The address that it copies from."""
        return self._end("src")

    def update(
        self,
        *,
        dst: Any = None,
        src: Any = None,
        size: int | None = None,
        dst_owner: object = None,
        src_owner: object = None,
    ) -> None:
        """Changes what is given, and keeps the rest. The arguments are those of `memcpy`.

        Raises:
            NotImplementedError: Other code made it a copy of rows, or of a CUDA array.
        """
        copy = self._params
        offsets = (getattr(copy, end + axis) for end in ("dst", "src") for axis in ("XInBytes", "Y", "Z"))
        has_array = driver.CUmemorytype.CU_MEMORYTYPE_ARRAY in (copy.dstMemoryType, copy.srcMemoryType)
        if copy.Height > 1 or copy.Depth > 1 or has_array or any(offsets):
            raise NotImplementedError("only a copy of one run of bytes can be updated")
        to = _operand(self, "dst", self.dst, dst, dst_owner)
        origin = _operand(self, "src", self.src, src, src_owner)
        self._replace(work.memcpy(self._context, to, origin, self.size if size is None else size))

    def _end(self, end: str) -> int:
        copy = self._params
        is_on_host = getattr(copy, f"{end}MemoryType") == driver.CUmemorytype.CU_MEMORYTYPE_HOST
        return int(getattr(copy, f"{end}Host" if is_on_host else f"{end}Device"))


class MemsetNode(GraphNode):
    """Fills memory."""

    _READER = "cuGraphMemsetNodeGetParams"
    _SHOWN = ("dptr", "value")

    dptr: int = _field("dst", "The address that it fills from.")
    value: int = _field("value", "The bits of each element.")
    element_size: int = _field("elementSize", "The bytes of an element: 1, 2 or 4.")
    width: int = _field("width", "How many elements a row has.")
    height: int = _field("height", "How many rows there are.")
    pitch: int = _field("pitch", "The bytes from the start of one row to the next.")

    def update(
        self,
        *,
        dst: Any = None,
        value: Any = None,
        width: int | None = None,
        height: int | None = None,
        pitch: int | None = None,
        dst_owner: object = None,
    ) -> None:
        """Changes what is given, and keeps the rest. The arguments are those of `memset`."""
        present = self.value.to_bytes(4, "little")[: self.element_size], self.width, self.height, self.pitch
        given = value, width, height, pitch
        chosen: list[Any] = [old if new is None else new for old, new in zip(present, given, strict=True)]
        self._replace(work.memset(self._context, _operand(self, "dst", self.dptr, dst, dst_owner), *chosen))


class HostCallbackNode(GraphNode):
    """Runs a function on the host."""

    @property
    @lasting
    def callback(self) -> Callable[..., object] | None:  # type: ignore[override]
        """The Python callable, or None if it is a C function."""
        function = getattr(self._uses.get("function"), "callable", None)
        return None if isinstance(function, ctypes._CFuncPtr) else function  # type: ignore[attr-defined]

    def update(self, fn: Callable[..., object], *, user_data: Any = None) -> None:
        """Changes the function. The arguments are those of `host_launch`."""
        self._replace(work.callback(fn, user_data))


class _EventNode(GraphNode):
    _SHOWN = ("event",)

    @property
    @lasting
    def event(self) -> Event:
        """The event."""
        known: Event | None = self._uses.get("event")
        return borrow_event(int(self._params), self._context) if known is None else known._share()


class EventRecordNode(_EventNode):
    """Records an event."""

    _READER = "cuGraphEventRecordNodeGetEvent"

    def update(self, event: Event) -> None:
        """Changes the event."""
        self._replace(work.record(event))


class EventWaitNode(_EventNode):
    """Waits for an event."""

    _READER = "cuGraphEventWaitNodeGetEvent"

    def update(self, event: Event) -> None:
        """Changes the event."""
        self._replace(work.wait(event))


class AllocNode(GraphNode):
    """Allocates memory, at the same address in every launch."""

    _READER = "cuGraphMemAllocNodeGetParams"
    _SHOWN = ("dptr", "bytesize")

    dptr: int = _field("dptr", "The address of the memory.")
    bytesize: int = _field("bytesize", "Its length in bytes.")

    @property
    def device_id(self) -> int:
        """The ordinal of the device that has it."""
        return int(self._params.poolProps.location.id)

    @property
    def memory_type(self) -> str:
        """A `GraphMemoryType`: where it is."""
        pool = self._params.poolProps
        kinds = {place: kind for kind, place in work.MEMORY_PLACES.items()}
        return kinds.get((pool.allocType, pool.location.type), "host")

    @property
    def peer_access(self) -> tuple[int, ...]:
        """The ordinals of the devices that were given access to it."""
        return tuple(grant.location.id for grant in self._params.accessDescs or ())


class FreeNode(GraphNode):
    """Frees what an allocation node gave."""

    _READER = "cuGraphMemFreeNodeGetParams"
    _SHOWN = ("dptr",)

    @property
    def dptr(self) -> int:
        """The address of the memory."""
        return int(self._params)


class ChildGraphNode(GraphNode):
    """Runs its own copy of another graph."""

    @property
    @lasting
    def child_graph(self) -> GraphDefinition:
        """The copy, which can be changed in place."""
        return self._definition._bodies_of(self._use())[0]

    def update(self, child: GraphDefinition) -> None:
        """Takes a copy of another graph instead. The last `child_graph` and its nodes stop being valid."""
        task = work.embed(child)
        if child._uses is self._definition._uses:
            raise ValueError("child must be a separate graph, not a part of the one that this node is in")
        self._replace(task)


class ConditionalNode(GraphNode):
    """Runs graphs of its own as a condition says.

    Before CUDA 13.2 the driver tells nothing about one that other code added: its properties are None or empty.
    """

    _SHOWN = ("condition",)

    @property
    @lasting
    def condition(self) -> GraphCondition | None:
        """The variable that steers it."""
        return self._uses.get("condition")

    @property
    @lasting
    def cond_type(self) -> GraphConditionalType | None:
        """What it does with the condition."""
        return self._uses.get("kind")

    @property
    @lasting
    def branches(self) -> tuple[GraphDefinition, ...]:
        """Its graphs. They can hold kernels, copies, fills, child graphs, and empty and conditional nodes."""
        return self._definition._bodies_of(self._use())


def _branch(position: int, doc: str) -> Any:
    return property(lambda node: node.branches[position], doc=doc)


class IfNode(ConditionalNode):
    """Runs a graph, or skips it."""

    then: GraphDefinition = _branch(0, "The graph that runs if the condition is not zero.")


class IfElseNode(ConditionalNode):
    """Runs one of two graphs."""

    then: GraphDefinition = _branch(0, "The graph that runs if the condition is not zero.")
    else_: GraphDefinition = _branch(1, "The graph that runs if the condition is zero.")


class WhileNode(ConditionalNode):
    """Runs a graph until its condition is zero."""

    body: GraphDefinition = _branch(0, "The graph that is repeated.")


class SwitchNode(ConditionalNode):
    """Runs the branch whose position is the condition, or none."""


CLASSES: dict[int, type[GraphNode]] = {
    NodeType.CU_GRAPH_NODE_TYPE_KERNEL: KernelNode,
    NodeType.CU_GRAPH_NODE_TYPE_MEMCPY: MemcpyNode,
    NodeType.CU_GRAPH_NODE_TYPE_MEMSET: MemsetNode,
    NodeType.CU_GRAPH_NODE_TYPE_HOST: HostCallbackNode,
    NodeType.CU_GRAPH_NODE_TYPE_GRAPH: ChildGraphNode,
    NodeType.CU_GRAPH_NODE_TYPE_EMPTY: EmptyNode,
    NodeType.CU_GRAPH_NODE_TYPE_WAIT_EVENT: EventWaitNode,
    NodeType.CU_GRAPH_NODE_TYPE_EVENT_RECORD: EventRecordNode,
    NodeType.CU_GRAPH_NODE_TYPE_MEM_ALLOC: AllocNode,
    NodeType.CU_GRAPH_NODE_TYPE_MEM_FREE: FreeNode,
    NodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL: ConditionalNode,
}

# By kind, and by whether there are several branches.
CONDITIONAL_CLASSES: dict[tuple[GraphConditionalType | None, bool], type[GraphNode]] = {
    (GraphConditionalType.IF, False): IfNode,
    (GraphConditionalType.IF, True): IfElseNode,
    (GraphConditionalType.WHILE, False): WhileNode,
    (GraphConditionalType.SWITCH, False): SwitchNode,
    (GraphConditionalType.SWITCH, True): SwitchNode,
}

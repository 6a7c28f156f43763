"""Checks what a node is to do, and puts it in the one form that adds a node, changes it, or changes an executable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from cudakit.bindings import driver
from cudakit.pathfinder._floors import require

from .._arrays.copying import region_of
from .._context.devices import device_at
from .._launch.config import LaunchConfig
from .._launch.kernel import Kernel
from .._memory import locations
from .._memory.buffer import fill_pattern
from .._native.arguments import as_address, in_range
from .._native.driver import driver_version
from .._native.errors import ArgumentRangeError, ArgumentTypeError
from .._native.options import as_member
from .._native.resource import Handle, Resource
from .._stream.event import Event
from .condition import GraphCondition
from .kernel_node import write_launch
from .kinds import GraphConditionalType, GraphMemoryType

if TYPE_CHECKING:
    from .._device.device import Device
    from .definition import GraphDefinition

NodeType = driver.CUgraphNodeType
# What a node needs alive, by role: "kernel", "arguments", "dst", "src" and so on. It is replaced, never changed.
Uses = dict[str, Any]

MOST_BRANCHES = 1 << 16  # Each is a graph, or a stream, that is made at once.
_UNIFIED = driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED

MEMORY_PLACES = {
    GraphMemoryType.DEVICE: (locations.PINNED, locations.DEVICE),
    GraphMemoryType.HOST: (locations.PINNED, locations.HOST),
    GraphMemoryType.MANAGED: (locations.MANAGED, locations.DEVICE),
}


class Work:
    """A node's `CUgraphNodeParams`, and what they point to."""

    # The graph that a child graph node is to copy.
    child: GraphDefinition | None = None

    def __init__(self, node_type: int, uses: Uses) -> None:
        self.params: Any = driver.CUgraphNodeParams()
        self.params.type, self.uses = node_type, uses


class Operand(NamedTuple):
    """The memory at one end of a copy or a fill. Its size is None if only the address is known."""

    address: int
    size: int | None
    owner: object


def expect(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")


def launch(context: Handle, config: LaunchConfig, kernel: Kernel, values: Sequence[object] | None) -> Work:
    """With None for `values`, the caller fills in the arguments."""
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_KERNEL, {"context": context, "kernel": kernel})
    given = None if values is None else tuple(values)
    work.uses["arguments"] = write_launch(work.params.getPtr(), context, config, kernel, given)
    return work


def operand(role: str, given: Any, owner: object = None) -> Operand:
    """Reads the argument `role`, which is "dst" or "src": a Buffer, an array, or an address with its owner."""
    if isinstance(given, Real) or hasattr(given, "getPtr"):
        # Holding a Buffer or an Array would not stop its close() from freeing the memory.
        return Operand(
            as_address(given, role), None, (owner, owner._use()) if isinstance(owner, Resource) else owner
        )
    region = region_of(given, role, None)
    if role == "dst" and region.is_readonly:
        raise ArgumentTypeError(f"dst ({type(given).__name__}) is read-only")
    if owner is not None:
        raise ValueError(
            f"{role}_owner is only for an address: the graph keeps this {type(given).__name__} alive by itself"
        )
    return Operand(region.address, region.nbytes, region.owner)


def _check_room(role: str, memory: Operand, size: int) -> None:
    if memory.size is not None and size > memory.size:
        raise ArgumentRangeError(f"the node would use {size} bytes of {role}, which has {memory.size}")


def memcpy(context: Handle, dst: Operand, src: Operand, size: int) -> Work:
    size = in_range(size, "size", 1)
    _check_room("dst", dst, size)
    _check_room("src", src, size)
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_MEMCPY, {"context": context, "dst": dst, "src": src})
    work.params.memcpy.copyCtx = context.value
    copy = work.params.memcpy.copyParams
    # The driver finds out where each address is, as it does for a captured copy.
    copy.dstMemoryType = copy.srcMemoryType = _UNIFIED
    copy.dstDevice, copy.srcDevice = dst.address, src.address
    copy.WidthInBytes, copy.Height, copy.Depth = size, 1, 1
    return work


def memset(context: Handle, dst: Operand, value: Any, width: int, height: int, pitch: int) -> Work:
    bits, element_size = fill_pattern(value)
    width, height, pitch = (
        in_range(width, "width", 1),
        in_range(height, "height", 1),
        in_range(pitch, "pitch"),
    )
    row = width * element_size
    if height > 1 and pitch < row:
        raise ArgumentRangeError(f"pitch={pitch} is less than a row's {row} bytes")
    _check_room("dst", dst, (height - 1) * pitch + row)
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_MEMSET, {"context": context, "dst": dst})
    fill = work.params.memset
    fill.dst, fill.value, fill.elementSize = dst.address, bits, element_size
    fill.width, fill.height, fill.pitch, fill.ctx = width, height, pitch, context.value
    return work


def callback(fn: Callable[..., object], user_data: Any) -> Work:
    from .._stream.host_functions import host_function

    function = host_function(fn, user_data)
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_HOST, {"function": function})
    work.params.host.fn, work.params.host.userData = function.function, function.argument
    return work


def record(event: Event) -> Work:
    expect("event", event, Event)
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_EVENT_RECORD, {"event": event._share()})
    work.params.eventRecord.event = event._value
    return work


def wait(event: Event) -> Work:
    expect("event", event, Event)
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_WAIT_EVENT, {"event": event._share()})
    work.params.eventWait.event = event._value
    return work


def embed(child: GraphDefinition) -> Work:
    from .definition import GraphDefinition

    expect("child", child, GraphDefinition)
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_GRAPH, {"child": child._uses.copy()})
    work.params.graph.graph, work.child = child._use().value, child
    return work


def allocate(size: int, device: int, memory_type: str | None, peers: Iterable[Device | int] | None) -> Work:
    memory_type = GraphMemoryType.DEVICE if memory_type is None else memory_type
    memory_type = as_member(GraphMemoryType, memory_type, "memory_type")
    if memory_type == GraphMemoryType.MANAGED:
        require("a graph node that allocates managed memory", driver_version())
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_MEM_ALLOC, {})
    node, pool = work.params.alloc, work.params.alloc.poolProps
    pool.allocType, pool.location.type = MEMORY_PLACES[memory_type]
    pool.location.id = 0 if memory_type == GraphMemoryType.HOST else device
    peers = () if peers is None else peers
    grants = [locations.access(device_at(peer), locations.READ_WRITE) for peer in peers]
    node.bytesize, node.accessDescs, node.accessDescCount = in_range(size, "size", 1), grants, len(grants)
    return work


def deallocate(address: int) -> Work:
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_MEM_FREE, {})
    work.params.free.dptr = as_address(address, "dptr")
    return work


def conditional(context: Handle, condition: GraphCondition, kind: GraphConditionalType, count: int) -> Work:
    expect("condition", condition, GraphCondition)
    if kind == GraphConditionalType.SWITCH:
        require("a graph's switch node", driver_version())
    elif count > 1:
        require("a graph's if-else node", driver_version())
    work = Work(NodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL, {"condition": condition, "kind": kind})
    node = work.params.conditional
    node.handle, node.type = condition.handle, list(GraphConditionalType).index(kind)
    node.size, node.ctx = in_range(count, "count", 1, MOST_BRANCHES), context.value
    return work

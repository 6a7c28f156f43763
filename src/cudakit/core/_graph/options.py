"""The options for making a graph executable and for printing it, and the driver's flags for them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from cudakit.bindings import driver

if TYPE_CHECKING:
    from .._stream.protocol import IsStreamType


@dataclass
class GraphCompleteOptions:
    """How to make a graph executable.

    Attributes:
        auto_free_on_launch: Whether a launch first frees what the last one allocated and left.
        upload_stream: A stream on which to send the graph to the device, ahead of its first launch.
        device_launch: Whether kernels can launch it. This excludes `auto_free_on_launch`.
        use_node_priority: Whether each kernel runs at its own priority, and not at the stream's.
    """

    auto_free_on_launch: bool = False
    upload_stream: IsStreamType | None = None
    device_launch: bool = False
    use_node_priority: bool = False


@dataclass
class GraphDebugPrintOptions:
    """Which details go into a DOT file.

    Each `*_node_params` field adds the parameters of that kind of node.

    Attributes:
        verbose: Every detail.
        runtime_types: Parameters are shown as the CUDA runtime's structs, not the driver's.
        kernel_node_attributes: Each kernel's launch attributes.
        handles: The handles of nodes and kernels.
        extra_topo_info: The numbers of the edges.
    """

    verbose: bool = False
    runtime_types: bool = False
    kernel_node_params: bool = False
    memcpy_node_params: bool = False
    memset_node_params: bool = False
    host_node_params: bool = False
    event_node_params: bool = False
    ext_semas_signal_node_params: bool = False
    ext_semas_wait_node_params: bool = False
    kernel_node_attributes: bool = False
    handles: bool = False
    mem_alloc_node_params: bool = False
    mem_free_node_params: bool = False
    batch_mem_op_node_params: bool = False
    extra_topo_info: bool = False
    conditional_node_params: bool = False


def instantiate_flags(options: GraphCompleteOptions) -> int:
    if options.device_launch and options.auto_free_on_launch:
        raise ValueError("a graph cannot have both device_launch and auto_free_on_launch")
    chosen = {
        "AUTO_FREE_ON_LAUNCH": options.auto_free_on_launch,
        "UPLOAD": options.upload_stream is not None,
        "DEVICE_LAUNCH": options.device_launch,
        "USE_NODE_PRIORITY": options.use_node_priority,
    }
    flags = driver.CUgraphInstantiate_flags
    return sum(flags[f"CUDA_GRAPH_INSTANTIATE_FLAG_{name}"] for name, is_on in chosen.items() if is_on)


def dot_flags(options: GraphDebugPrintOptions) -> int:
    chosen = (field.name for field in fields(GraphDebugPrintOptions) if getattr(options, field.name))
    return sum(driver.CUgraphDebugDot_flags[f"CU_GRAPH_DEBUG_DOT_FLAGS_{name.upper()}"] for name in chosen)

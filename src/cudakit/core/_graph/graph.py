"""Executable graphs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cudakit.bindings import driver

from .._context.current import within
from .._native import cu
from .._native.driver import NOT_SUPPORTED, error_for
from .._native.errors import CUDAError
from .._native.options import as_options
from .._native.resource import Handle
from .._stream.stream import stream_handle
from .executable_nodes import view_of
from .node import GraphNode, identifier
from .options import GraphCompleteOptions, instantiate_flags
from .replay import Ledger, Replay, try_update
from .work import Work

if TYPE_CHECKING:
    from .._stream.protocol import IsStreamType
    from .builder import GraphBuilder
    from .definition import GraphDefinition


# By CUgraphInstantiateResult.
_WHY_NOT_EXECUTABLE = {
    2: "Its structure is not valid: its edges may make a cycle",
    3: "A conditional node's body, or a graph for device_launch, can only hold work that runs on the device",
    4: "A conditional node's body, or a graph for device_launch, must keep to one device",
    5: "Each condition from create_condition() needs a conditional node",
}
_ONLY_ONE = "A graph with memory or conditional nodes can have only one executable at a time: close the other"

# By CUgraphExecUpdateResult.
_WHY_NOT_UPDATED = {
    2: "the topology changed: the two graphs must have the same nodes and edges, added in the same order",
    3: "a node is of another kind",
    4: "a node's kernel changed",
    5: "a node's parameters changed in a way that needs a new executable",
    6: "a node of this kind cannot be updated",
    7: "a node's kernel changed to one that cannot take its place",
    8: "a kernel's launch attributes changed",
}


class Graph(Replay):
    """An executable graph, from `Stream.capture`, `GraphBuilder.complete` or `GraphDefinition.instantiate`.

    It keeps alive what its nodes use. Once it is closed, those are released at the first sync after its last launch.
    """

    __slots__ = ("_is_pending", "_source")  # With a dict, each call of `launch` would take longer.
    _is_pending: bool
    # What it draws in a notebook.
    _source: GraphDefinition | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(
            "Get a Graph from Stream.capture(), GraphBuilder.complete() or GraphDefinition.instantiate()."
        )

    @classmethod
    def _pending(cls) -> Graph:
        graph = cls.__new__(cls)
        graph._source, graph._is_pending = None, True
        return graph

    def _use(self) -> Handle:
        if self._is_pending:
            raise RuntimeError("the graph is still being captured: use it after its `with` block")
        return super()._use()

    def _instantiate(self, source: GraphDefinition, options: object) -> None:
        graph, context, params = source._use(), source._context(), driver.CUDA_GRAPH_INSTANTIATE_PARAMS()
        if options is not None:
            chosen = as_options(GraphCompleteOptions, options)
            params.flags = instantiate_flags(chosen)
            if chosen.upload_stream is not None:
                params.hUploadStream = stream_handle(chosen.upload_stream).value
        try:
            with within(context):
                executable = cu.cuGraphInstantiateWithParams(graph.value, params)
        except CUDAError as error:
            fallback = _ONLY_ONE if error.status == NOT_SUPPORTED and not graph.parent else None
            if reason := _WHY_NOT_EXECUTABLE.get(params.result_out, fallback):
                error.args = (f"{error}. The graph cannot run. {reason}.",)
            raise
        ledger = Ledger(context, source._uses.copy())
        self._adopt(Handle(executable, ledger.destroy, ledger, context))
        self._source, self._is_pending = source, False

    def upload(self, stream: IsStreamType) -> None:
        """Sends the graph to the device without running it, so that its first launch starts sooner."""
        graph, on = self._use(), stream_handle(stream)
        with within(on.context):
            cu.cuGraphUpload(graph.value, on.value)

    def update(self, source: GraphBuilder | GraphDefinition) -> None:
        """Gives later launches the parameters of another graph of the same shape.

        Raises:
            CUDAError: The graphs differ too much. It says how, and the executable stays as it was.
        """
        from .builder import GraphBuilder
        from .definition import GraphDefinition

        executable = self._use()
        if not isinstance(source, GraphBuilder | GraphDefinition):
            raise TypeError(f"expected GraphBuilder or GraphDefinition, not {type(source).__name__}")
        definition = source._finished(ValueError) if isinstance(source, GraphBuilder) else source
        with within(executable.context):
            status, result = try_update(executable.value, definition._use().value)
        if status:
            error = error_for(status, "cuGraphExecUpdate")
            if result in _WHY_NOT_UPDATED:
                reason = f"{_WHY_NOT_UPDATED[result]} ({driver.CUgraphExecUpdateResult(result).name})"
                error.args = (f"Graph update failed: {reason}. {error}",)
            raise error
        ledger: Ledger = executable.parent
        earlier, ledger.kept, self._source = ledger.kept, definition._uses.copy(), definition
        ledger.retire(earlier)

    def __getitem__(self, node: GraphNode) -> Any:
        """The ExecutableGraphNode for a node of the definition that it was made from."""
        self._use()
        return view_of(self, node)

    def _replace(self, node: int, task: Work) -> None:
        executable = self._use()
        with within(task.uses.get("context") or executable.context):
            cu.cuGraphExecNodeSetParams(executable.value, node, task.params)
        ledger: Ledger = executable.parent
        earlier, ledger.kept[node] = ledger.kept.get(node), task.uses
        ledger.retire(earlier)

    def close(self) -> None:
        """Releases the graph. Launches that are queued still run."""
        super().close()
        self._source, self._is_pending = None, False

    @property
    def handle(self) -> driver.CUgraphExec:
        """The driver's handle, which is null once closed. Wait for launches made through it before closing."""
        return driver.CUgraphExec(self._value)

    @property
    def id(self) -> int:
        """The number that it has in DOT files and profilers. Needs CUDA 13.1."""
        return identifier(cu.cuGraphExecGetId, self._use().value)

    def _repr_svg_(self) -> str | None:
        return self._source._repr_svg_() if self._source and self._source.is_valid else None

    def __hash__(self) -> int:
        return object.__hash__(self)  # It has no handle yet inside a capture.

    def __repr__(self) -> str:
        return f"<Graph handle={self._value:#x}>"

"""Builds graphs by capturing the work that is queued on streams."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cudakit.bindings.driver import CUstreamUpdateCaptureDependencies_flags

from .._context.current import context_for_stream
from .._native import cu
from .._native.arguments import as_integer
from .._native.driver import CAPTURE_INVALIDATED, error_for
from .._native.errors import ArgumentRangeError, UsageError
from .._native.resource import Handle, Resource
from .._stream.creation import create_stream
from .._stream.open_captures import swap_thread_capture
from .._stream.stream import Stream
from . import work
from .capture import Capture
from .condition import GraphCondition, new_condition
from .definition import GraphDefinition
from .graph import Graph
from .kinds import GraphConditionalType

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

    from .options import GraphCompleteOptions, GraphDebugPrintOptions

_SET_DEPENDENCIES = CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES


@contextmanager
def capturing(stream: Handle, options: object) -> Iterator[Graph]:
    """The context manager of `Stream.capture`."""
    graph, capture = Graph._pending(), Capture(stream)
    previous = swap_thread_capture(stream)
    try:
        try:
            yield graph
        finally:
            swap_thread_capture(previous)
        capture.end()
        graph._instantiate(capture.definition, options)
    except BaseException:
        capture.abandon()
        graph.close()
        raise


class GraphBuilder(Resource):
    """Records work into a graph, from `Device.create_graph_builder` or `Stream.create_graph_builder`.

    Between `begin_building` and `end_building`, pass it wherever a stream goes: the work is recorded and not run.
    The graph keeps alive the buffers, arrays, kernels and callbacks of that work. Outside those two calls it is
    an ordinary stream.
    """

    _is_graph_builder = True

    _stream: Stream | None
    _capture: Capture | None = None
    # Ends the capture if the builder is dropped. A fork has none: the capture is not its own.
    _ending: Handle | None = None
    _is_fork = False
    # For the body of a conditional node: its graph, and the capture that added the node.
    _body: GraphDefinition | None = None
    _outer: Capture | None = None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(
            "Get a GraphBuilder from Device.create_graph_builder() or Stream.create_graph_builder()."
        )

    @classmethod
    def _on(cls, stream: Stream) -> GraphBuilder:
        builder = cls.__new__(cls)
        builder._adopt(stream._use())
        builder._stream = stream
        return builder

    @property
    def stream(self) -> Stream:
        """The stream that it captures."""
        self._use()
        assert self._stream is not None
        return self._stream

    @property
    def is_building(self) -> bool:
        """Whether it is recording."""
        self._use()
        return self._capture is not None and self._capture.is_open

    @property
    def is_join_required(self) -> bool:
        """Whether it came from `split`, and so must go through `join` before the building ends."""
        return self._is_fork

    @property
    def graph_definition(self) -> GraphDefinition:
        """The graph, to read or to add nodes to. It stays valid after the builder is closed.

        It is there after `end_building`, and for a conditional's body also before `begin_building`. At other
        times, and for a builder from `split`, this raises RuntimeError.
        """
        self._use()
        if self._is_fork:
            raise RuntimeError("A forked graph builder has no graph of its own: ask the one that was split.")
        return self._body if self._body is not None and self._capture is None else self._finished()

    def begin_building(self, mode: str | None = "relaxed") -> GraphBuilder:
        """Starts recording, and returns the builder. A builder records once.

        Args:
            mode: Where the driver refuses calls that a capture would miss, such as `cuMemAlloc`: on all threads
                ("global"), on this one ("thread_local"), or nowhere ("relaxed").
        """
        stream = self._use()
        if self._capture is not None:
            if self._capture.is_open:
                raise RuntimeError("Graph builder is already building.")
            raise RuntimeError("Cannot resume building after building has ended.")
        self._capture = Capture(stream, mode, self._body, self._outer)
        self._ending = Handle(stream.value, self._capture.abandon)
        return self

    def end_building(self) -> GraphBuilder:
        """Stops recording, and returns the builder.

        Raises:
            CUDAError: An illegal call spoiled the capture, or a fork was not joined. There is then no graph.
        """
        capture = self._open("end building")
        if self._is_fork:
            raise RuntimeError("A forked graph builder is ended by GraphBuilder.join(), not end_building().")
        capture.end()
        return self

    def complete(self, options: GraphCompleteOptions | dict[str, Any] | None = None) -> Graph:
        """Makes an executable of the graph, after `end_building`."""
        return self._finished().instantiate(options)

    def debug_dot_print(
        self, path: StrOrBytesPath, options: GraphDebugPrintOptions | dict[str, bool] | None = None
    ) -> None:
        """Writes the graph to a file in Graphviz's DOT language, after `end_building`."""
        self._finished().debug_dot_print(path, options)

    def split(self, count: int) -> tuple[GraphBuilder, ...]:
        """Returns this builder and `count - 1` forks. Each follows the work so far, but not the others' later work."""
        if not 2 <= (count := as_integer(count, "count")) <= work.MOST_BRANCHES:
            raise ArgumentRangeError(
                f"Invalid split count: expecting >= 2 and <= {work.MOST_BRANCHES}, got {count}"
            )
        capture, here = self._open("split"), self.stream.record()
        forks = [self._sibling() for _ in range(count - 1)]
        for fork in forks:
            fork._capture, fork._is_fork = capture, True
            fork.stream.wait(here)
        return self, *forks

    @staticmethod
    def join(*graph_builders: GraphBuilder) -> GraphBuilder:
        """Returns one of the builders, which now follows the work of all, and closes the others.

        It is the one that is not a fork, or else the first.
        """
        if not all(isinstance(builder, GraphBuilder) for builder in graph_builders):
            raise TypeError("All arguments must be GraphBuilder instances")
        if len(graph_builders) < 2:
            raise ValueError("Must join with at least two graph builders")
        if len({builder._open("join") for builder in graph_builders}) > 1:
            raise ValueError("only builders that were split from the same one can be joined")
        survivor = min(graph_builders, key=lambda builder: builder._is_fork)
        others = [builder for builder in graph_builders if builder is not survivor]
        try:
            for builder in others:
                survivor.stream.wait(builder)
        finally:
            for builder in others:
                builder.close()
        return survivor

    def callback(self, fn: Callable[..., object], *, user_data: Any = None) -> None:
        """Records a function to run on the host. It must not call CUDA. The arguments are those of `host_launch`."""
        self._append(self._open("add a callback"), work.callback(fn, user_data))

    def embed(self, child: GraphBuilder) -> None:
        """Records a copy of another builder's finished graph, as one node."""
        capture = self._open("embed a graph")
        work.expect("child", child, GraphBuilder)
        self._append(capture, work.embed(child._finished(ValueError)))

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """Creates the variable for one conditional node.

        Each launch starts it at `default_value`. With None, a kernel must set it before the node runs.
        """
        graph = self._open("create a condition").definition._use()
        return new_condition(graph.value, context_for_stream(self._use()), default_value)

    def if_then(self, condition: GraphCondition) -> GraphBuilder:
        """Records a branch that runs if the condition is not zero. Returns its builder, which has yet to begin."""
        return self._branch(condition, GraphConditionalType.IF, 1)[0]

    def if_else(self, condition: GraphCondition) -> tuple[GraphBuilder, GraphBuilder]:
        """Like `if_then`, with a second builder for when the condition is zero. Needs CUDA 12.8."""
        then, otherwise = self._branch(condition, GraphConditionalType.IF, 2)
        return then, otherwise

    def switch(self, condition: GraphCondition, count: int) -> tuple[GraphBuilder, ...]:
        """Like `if_then`, with `count` builders. The one at the condition's value runs, if any. Needs CUDA 12.8."""
        return self._branch(condition, GraphConditionalType.SWITCH, count)

    def while_loop(self, condition: GraphCondition) -> GraphBuilder:
        """Like `if_then`, but the body runs again and again until the condition is zero."""
        return self._branch(condition, GraphConditionalType.WHILE, 1)[0]

    def close(self) -> None:
        """Releases the builder, and first ends its capture. Its graphs and its `graph_definition` stay valid.

        Raises:
            CUDAError: The capture had failed. The builder is closed all the same.
        """
        try:
            if self._capture is not None and not self._is_fork:
                self._capture.end()
        finally:
            self._stream = self._capture = self._ending = self._body = self._outer = None
            super().close()

    def __exit__(self, exc_type: object, exc_value: object, traceback: object, /) -> None:
        if exc_type is not None:
            self._ending = None  # The block's exception says more than the failed capture's would.
        self.close()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._use().value

    def __eq__(self, other: object) -> bool:
        return self is other  # Several builders can share a stream.

    def __hash__(self) -> int:
        return object.__hash__(self)

    def _repr_svg_(self) -> str | None:
        capture = self._capture
        return capture.definition._repr_svg_() if capture and capture.definition.is_valid else None

    def __repr__(self) -> str:
        return f"<GraphBuilder stream={self._value:#x}>"

    def _open(self, action: str) -> Capture:
        self._use()
        if self._capture is None or not self._capture.is_open:
            raise UsageError(f"Graph builder is not building, so it cannot {action}.")
        return self._capture

    def _finished(self, if_unfinished: type[Exception] = RuntimeError) -> GraphDefinition:
        self._use()
        if self._capture is None or self._capture.is_open or self._is_fork:
            raise if_unfinished(
                "Graph has not finished building: call begin_building() and end_building() first."
            )
        if self._capture.definition._handle is None:
            raise RuntimeError("The capture was invalidated, so this graph builder has no graph.")
        return self._capture.definition

    def _sibling(self) -> GraphBuilder:
        return self._on(create_stream(context_for_stream(self._use()), None))

    def _append(self, capture: Capture, task: work.Work) -> int:
        """Adds a node after the work so far, and makes later work follow it."""
        stream = self._use().value
        _, _, graph, after, edge_data, _ = cu.cuStreamGetCaptureInfo(stream)
        if not int(graph):
            raise error_for(CAPTURE_INVALIDATED, "cuStreamGetCaptureInfo")
        node = capture.definition._add(task, after, edge_data or None)
        cu.cuStreamUpdateCaptureDependencies(stream, [node], None, 1, _SET_DEPENDENCIES)
        return node

    def _branch(
        self, condition: GraphCondition, kind: GraphConditionalType, count: int
    ) -> tuple[GraphBuilder, ...]:
        capture = self._open("add a conditional node")
        task = work.conditional(context_for_stream(self._use()), condition, kind, count)
        node = self._append(capture, task)
        builders = tuple(self._sibling() for _ in range(task.params.conditional.size))
        for builder, body in zip(builders, capture.definition._bodies[node], strict=True):
            builder._body, builder._outer = body, capture
        return builders

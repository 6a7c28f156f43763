"""Begins and ends stream captures, and cleans up after those that fail.

The driver destroys the graph of a capture that fails. If that is a conditional node's body, the outer graph is left
pointing at it, and destroying the outer graph then crashes or hangs the process. So that graph is leaked.
"""

from __future__ import annotations

from contextlib import suppress

from cudakit.bindings import driver

from .._context.current import context_for_stream
from .._native import cu
from .._native.driver import CAPTURE_INVALIDATED, ILLEGAL_IN_CAPTURE, LEGACY_STREAM, started
from .._native.errors import CUDAError
from .._native.resource import Handle
from .._stream.holding import release_finished
from .._stream.open_captures import unwatch_capture, watch_capture
from .definition import GraphDefinition

_MODES = {
    "global": driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL,
    "thread_local": driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
    "relaxed": driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED,
}
_SPOILED = driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_INVALIDATED

# Streams that are leaked, because ending their capture would crash the driver, and destroying them would end it.
_stranded: list[Handle] = []


class Capture:
    """One capture on a stream: into a new graph, or into `body`, which is inside the graph of `outer`."""

    is_open = True
    _open_inner: tuple[Capture, ...] = ()
    _is_graph_lost = _has_lost_body = False

    def __init__(
        self,
        stream: Handle,
        mode: str | None = "relaxed",
        body: GraphDefinition | None = None,
        outer: Capture | None = None,
    ) -> None:
        if not isinstance(mode, str | None) or mode not in _MODES:
            raise ValueError(
                f"Unsupported build mode: {mode}. It must be 'global', 'thread_local' or 'relaxed'."
            )
        if stream.value <= LEGACY_STREAM:
            raise CUDAError(
                "The legacy default stream cannot be captured: use Device().create_stream().",
                ILLEGAL_IN_CAPTURE,
            )
        context = context_for_stream(stream)
        self._stream, self._outer = stream, outer
        if body is None:
            cu.cuStreamBeginCapture(stream.value, _MODES[mode])
            try:
                self._graph = Handle(cu.cuStreamGetCaptureInfo(stream.value)[2], None, None, context)
            except CUDAError:
                cu.cuGraphDestroy(cu.cuStreamEndCapture(stream.value))
                raise
            self.definition = GraphDefinition._of(self._graph, {})
        else:
            self.definition, self._graph = body, body._use()
            cu.cuStreamBeginCaptureToGraph(stream.value, self._graph.value, None, None, 0, _MODES[mode])
        if outer is not None:
            outer._open_inner += (self,)
        watch_capture(self._graph.value, self.definition._uses, context)

    def end(self) -> None:
        """Ends it, if it is open. Raises CUDAError if it has failed, and then its graph is no longer valid."""
        if not self.is_open:
            return
        self.is_open = False
        unwatch_capture(self._graph.value)
        if self._outer or self._open_inner or self._has_lost_body:
            self._untangle()
        try:
            cu.cuStreamEndCapture(self._stream.value)
        except CUDAError:
            self._lose_graph()
            raise
        finally:
            release_finished()
        if self._outer is None and not self._has_lost_body:
            self._graph.destroy = "cuGraphDestroy"

    def abandon(self, stream: int = 0) -> None:
        """Ends it, and ignores a failure. This also serves as a Handle's `destroy`."""
        with suppress(CUDAError):
            self.end()

    def _untangle(self) -> None:
        """Detaches it from nested and enclosing captures. Raises CUDAError if ending it would crash the driver."""
        has_inner = bool(self._open_inner) or self._has_lost_body
        is_spoiled = has_inner and started().cuStreamIsCapturing(self._stream.value)[1] == _SPOILED
        for inner in self._open_inner if is_spoiled else ():
            inner.abandon()  # While their graphs still exist.
        if self._outer is not None:
            self._outer._open_inner = tuple(inner for inner in self._outer._open_inner if inner is not self)
        if (is_spoiled and self._has_lost_body) or any(outer._is_graph_lost for outer in self._lineage()):
            _stranded.append(self._stream)
            raise CUDAError(
                "The captures of a graph and of its conditional body both failed. The driver cannot end both, so "
                "one stream stays in its capture, and the device as a whole can no longer be synchronised.",
                CAPTURE_INVALIDATED,
            )

    def _lineage(self) -> list[Capture]:
        """The captures that it is inside, from the nearest."""
        return [] if self._outer is None else [self._outer, *self._outer._lineage()]

    def _lose_graph(self) -> None:
        self._is_graph_lost = True
        self.definition._invalidate()
        for outer in self._lineage():
            outer._has_lost_body, outer._graph.destroy = True, None
            outer.definition._invalidate()

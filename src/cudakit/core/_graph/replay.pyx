"""Launches an executable graph, and knows when its launches have ended.

A user object would tell that too, but makes each launch 1.6 times as slow. A graph's launches run one after another,
so it is enough to remember the last.
"""

cimport cython
from libc.stdint cimport uintptr_t

from cudakit.core._context.current cimport context_for_stream
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport Handle, Resource, check, enter_if_default, leave
from cudakit.core._stream.holding cimport hold, hold_until_done
from cudakit.core._stream.marks cimport Mark, count_finished, mark
from cudakit.core._stream.stream cimport stream_handle

from cudakit.core._native.driver import call


@cython.final
cdef class Ledger:
    """What an executable's nodes use, by node, and where its last launch went.

    That is `stream` if the stream is sure to be there later. Otherwise `last` is marked after each launch.
    """

    cdef public dict kept
    cdef Handle context, stream
    cdef Mark last
    cdef size_t launches

    def __init__(self, Handle context not None, dict kept not None):
        self.context, self.kept = context, kept

    def retire(self, objects):
        """Keeps `objects` until the launches so far have ended."""
        cdef Handle context = self.context
        if self.stream is not None:
            # This Handle is dropped at once. Its destructor is postponed during a capture or a host function.
            Handle(0, lambda _, stream: hold_if_busy(stream, context, objects), None, context, self.stream)
        elif self.last is not None and not count_finished([[self.last.event]])[0]:
            hold(object(), self.last, objects)  # Its stream may be gone, so it has a queue of its own.

    def destroy(self, executable):
        """The `destroy` of the executable's Handle."""
        try:
            call("cuGraphExecDestroy", executable)
        finally:
            self.retire(self.kept)

    cdef int note_launch(self, Handle stream) except -1:
        cdef Handle context = context_for_stream(stream)
        _old = self.stream, self.last  # See resource.pxd.
        # Another library may destroy its own stream at will.
        if context is self.context if stream.value <= cu.LEGACY_STREAM else stream.destroy is not None:
            self.stream, self.last = stream, None
        else:
            self.stream, self.last = None, mark(stream.value, context)
        return 0


cdef object hold_if_busy(Handle stream, Handle context, objects):
    with nogil:
        status = cu.cuStreamQuery(<cu.CUstream>stream.value)
    if status != cu.CUDA_SUCCESS:
        hold_until_done(stream.value, context if stream.context is None else stream.context, objects)


cdef class Replay(Resource):
    """The per-call part of a Graph. The parent of its Handle is its Ledger."""

    def launch(self, stream):
        """Queues the graph on a stream. It runs after that stream's work, and after its own earlier launches."""
        cdef Handle graph = self._handle if self._handle is not None else self._use()
        cdef Handle on = stream_handle(stream)
        cdef Ledger ledger = graph.parent
        ledger.launches += 1
        cdef size_t number = ledger.launches
        cdef bint pushed = enter_if_default(on)
        with nogil:
            status = cu.cuGraphLaunch(<cu.CUgraphExec>graph.value, <cu.CUstream>on.value)
        leave(pushed)
        check(status, "cuGraphLaunch")
        if number != ledger.launches:  # Another thread has launched it meanwhile, and either launch may be the last.
            hold_until_done(on.value, context_for_stream(on), ledger.kept.copy())
        elif on is not ledger.stream or on.context is None:
            ledger.note_launch(on)


def try_update(uintptr_t executable, uintptr_t graph):
    """Returns the status of `cuGraphExecUpdate`, and its reason, which the bindings drop when it fails."""
    cdef cu.CUgraphExecUpdateResultInfo report
    report.result = cu.CU_GRAPH_EXEC_UPDATE_ERROR
    with nogil:
        status = cu.cuGraphExecUpdate(<cu.CUgraphExec>executable, <cu.CUgraph>graph, &report)
    return status, report.result

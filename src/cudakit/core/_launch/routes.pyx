"""The driver's two routes for a launch: the plain call, and a kept graph of one node whose arguments are set anew.

The graph takes about half the host time. A launch that would behave differently in a graph takes the plain route.
"""

cimport cython
from libc.stdint cimport uintptr_t
from libc.string cimport memcmp

from cudakit.core._native.resource cimport check, enter, leave
from cudakit.core._stream.holding cimport id_of

import os

from cudakit.core._native import driver
from cudakit.core._native.driver import call, relaxed
from cudakit.core._native.errors import CUDAError
from cudakit.core._stream import stream as streams

cdef extern from "cudakit/core/_launch/route_trial.h" nogil:
    cppclass RouteTrial:
        @staticmethod
        long long now()
        bint is_graphs_turn()
        void note(bint is_graph, long long time)
        bint is_over()
        bint is_graph_slower()

cdef enum State:
    UNREAD
    ON_TRIAL
    GRAPH_WON
    PLAIN
    FORCED_GRAPH

cdef enum:
    # Each kept graph takes 170 KiB of device memory. After this many other launches, a graph has also left the CPU's
    # caches, and is slower than a plain launch.
    MOST_KEPT = 128
    # Making and destroying a graph costs as much as 25 launches. So that no program is slowed by 5%, a kernel pays
    # for each graph with credit: a plain launch earns 1, and a launch through a graph earns KEPT_LAUNCH_EARNS.
    PRICE = 640
    KEPT_LAUNCH_EARNS = 8
    WARM_UP = 4

cdef State state = UNREAD
cdef RouteTrial trial
cdef set reasons_for_plain = driver.reasons_for_plain_launches
cdef size_t launches = 0, in_flight = 0
# For each Kept in the process, the `Routes.kept` that it is in.
cdef dict all_kept = {}


@cython.final
@cython.no_gc
cdef class Kept:
    """One kernel's executable for one stream. The driver runs an executable's launches one after another."""

    cdef Handle handle
    cdef cu.CUgraphExec executable
    cdef cu.CUgraphNode node
    cdef cu.CUDA_KERNEL_NODE_PARAMS params
    cdef object stream_id
    cdef uintptr_t stream
    cdef size_t last_launch, trial_launches
    cdef bint is_busy


@cython.final
@cython.no_gc
cdef class Routes:
    """Launches one kernel."""

    def __init__(self, Handle kernel not None):
        self.kernel, self.kept = kernel, {}

    def __dealloc__(self):
        if self.kept and all_kept is not None:
            drop(list(self.kept.values()))

    cpdef forget(self):
        """Drops its graphs, which do not follow a change to the kernel's attributes."""
        drop(list(self.kept.values()))

    cdef int launch(
        self, const cu.CUlaunchConfig* config, void** arguments, Handle context, bint is_captured
    ) except -1:
        """Returns the driver's status. For a default stream, `context` is current."""
        global in_flight
        cdef Kept kept = None
        if state == UNREAD:
            choose(None)
        # A graph would keep a context that is not a primary one alive.
        if state != PLAIN and context.life and not (is_captured or config.numAttrs or reasons_for_plain):
            # Threads that launch at once are quicker with the plain call.
            if not in_flight or state == FORCED_GRAPH:
                kept = self.kept_for(config, arguments, context)
        if kept is None:
            in_flight += 1
            with nogil:
                status = cu.cuLaunchKernelEx(config, <cu.CUfunction>self.kernel.value, arguments, NULL)
            in_flight -= 1
            return status
        cdef bint is_same_shape = set_launch(&kept.params, config, arguments)
        cdef bint is_graph = True, is_timed = False
        if state == ON_TRIAL:
            # A graph's first launches, and those of a new shape, are no fair sample.
            kept.trial_launches += 1
            is_timed = is_same_shape and kept.trial_launches > WARM_UP
            is_graph = trial.is_graphs_turn() if is_timed else is_same_shape
        cdef long long start = 0, end = 0
        cdef bint pushed = enter(context)  # With no current context, setting the arguments crashes the driver.
        kept.is_busy, in_flight = True, in_flight + 1
        with nogil:
            start = RouteTrial.now() if is_timed else 0
            # If the node refuses a configuration, the plain call gives the usual error.
            if is_graph and not cu.cuGraphExecKernelNodeSetParams(kept.executable, kept.node, &kept.params):
                status = cu.cuGraphLaunch(kept.executable, config.hStream)
            else:
                status = cu.cuLaunchKernelEx(config, <cu.CUfunction>self.kernel.value, arguments, NULL)
            end = RouteTrial.now() if is_timed else 0
        kept.is_busy, in_flight = False, in_flight - 1
        if pushed:
            leave(True)
        if is_timed and state == ON_TRIAL and not status:
            note_time(is_graph, end - start)
        return status

    cdef object kept_for(self, const cu.CUlaunchConfig* config, void** arguments, Handle context):
        """The graph for this launch, or None."""
        global launches
        launches += 1
        cdef bint is_forced = state == FORCED_GRAPH, is_repeated = launches - self.last_launch <= MOST_KEPT
        self.last_launch = launches
        self.credit += is_repeated
        if not (is_forced or is_repeated and (self.kept or self.credit >= PRICE)):
            return None
        stream_id = id_of(<uintptr_t>config.hStream)
        cdef Kept kept = self.kept.get(stream_id)
        if kept is None:
            if not (is_forced or self.credit >= PRICE):
                return None
            self.credit = min(self.credit, MOST_KEPT * PRICE) - PRICE
            kept = new_kept(self.kernel, config, arguments, context)
            if kept is None or self.kept.setdefault(stream_id, kept) is not kept:
                return None
            kept.stream_id, kept.last_launch, all_kept[kept] = stream_id, launches, self.kept
            if len(all_kept) > MOST_KEPT:
                drop([min(all_kept, key=_last_launch_of)])
        is_repeated, kept.last_launch = launches - kept.last_launch <= MOST_KEPT, launches
        if kept.is_busy or not (is_repeated or is_forced):
            return None
        self.credit += KEPT_LAUNCH_EARNS - 1
        return kept


cdef inline bint set_launch(
    cu.CUDA_KERNEL_NODE_PARAMS* node, const cu.CUlaunchConfig* config, void** arguments
) noexcept:
    """Returns whether the shape is as it was."""
    cdef bint is_same_shape = not memcmp(&node.gridDimX, &config.gridDimX, 7 * sizeof(unsigned int))
    node.gridDimX, node.gridDimY, node.gridDimZ = config.gridDimX, config.gridDimY, config.gridDimZ
    node.blockDimX, node.blockDimY, node.blockDimZ = config.blockDimX, config.blockDimY, config.blockDimZ
    node.sharedMemBytes, node.kernelParams = config.sharedMemBytes, arguments
    return is_same_shape


cdef Kept new_kept(Handle kernel, const cu.CUlaunchConfig* config, void** arguments, Handle context):
    """None if the driver refuses. The launch is then plain, and raises if the configuration is at fault."""
    cdef Kept kept = Kept.__new__(Kept)
    cdef Handle graph
    kept.stream = <uintptr_t>config.hStream
    set_launch(&kept.params, config, arguments)
    cdef bint pushed = enter(context)
    try:
        kept.params.func = <cu.CUfunction><uintptr_t>int(relaxed(call, "cuKernelGetFunction", kernel.value))
        graph = Handle(call("cuGraphCreate", 0), "cuGraphDestroy", kernel, context)
        with nogil:
            status = cu.cuGraphAddKernelNode(&kept.node, <cu.CUgraph>graph.value, NULL, 0, &kept.params)
        check(status, "cuGraphAddKernelNode")
        kept.handle = Handle(relaxed(call, "cuGraphInstantiate", graph.value, 0), "cuGraphExecDestroy", graph, context)
        kept.executable = <cu.CUgraphExec>kept.handle.value
        return kept
    except CUDAError:
        return None
    finally:
        leave(pushed)


def _last_launch_of(Kept kept):
    return kept.last_launch


cdef int drop(list graphs) except -1:
    """Forgets some graphs, which are destroyed when the list is. Their queued launches still run."""
    cdef Kept kept
    for kept in graphs:
        del all_kept.pop(kept)[kept.stream_id]
    return 0


@streams.before_destroying.append
def _forget_stream(uintptr_t stream):
    drop([kept for kept in list(all_kept) if (<Kept>kept).stream == stream])


cdef int note_time(bint is_graph, long long time) except -1:
    global state
    trial.note(is_graph, time)
    if trial.is_over():
        state = PLAIN if trial.is_graph_slower() else GRAPH_WON
        return drop(list(all_kept)) if state == PLAIN else 0
    return 0


def choose(route):
    """Reads CUDAKIT_LAUNCH; or for a test or a benchmark, starts afresh as if it were `route`."""
    global state
    if route is None:
        route = os.environ.get("CUDAKIT_LAUNCH", "").strip()
    else:
        reasons_for_plain.clear()
    if route not in ("", "plain", "graph"):
        raise ValueError(f"CUDAKIT_LAUNCH must be 'plain', 'graph' or blank, not {route!r}")
    # The driver does not make a graph's launch wait.
    is_blocking = os.environ.get("CUDA_LAUNCH_BLOCKING", "").strip() not in ("", "0")
    if route == "plain" or is_blocking:
        state = PLAIN
    elif route == "graph":
        state = FORCED_GRAPH
    else:
        state = ON_TRIAL if not trial.is_over() else PLAIN if trial.is_graph_slower() else GRAPH_WON


def chosen():
    """The route of repeated launches, or blank while that is still open."""
    return "plain" if state == PLAIN else "graph" if state in (GRAPH_WON, FORCED_GRAPH) else ""


def kept_count():
    return len(all_kept)

"""Graphs through the driver's own interface, on either device."""

import ctypes
import threading

import pytest
from cpu.driver_scene import Mode, Scene, filled, node_params, ok

from cudakit.bindings import driver as cu

pytestmark = pytest.mark.device


@pytest.fixture
def s():
    with Scene() as scene:
        ok(cu.cuMemsetD32(scene.memory, 0, 4))
        ok(cu.cuCtxSynchronize())
        scene.function(b"add")
        yield scene


def add(s, stream, amount, offset=0):
    arguments = (s.memory + offset, amount), (ctypes.c_void_p, ctypes.c_int)
    ok(cu.cuLaunchKernel(s.function(b"add"), 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0))


def finish(s, stream):
    return s.own(cu.cuStreamEndCapture(stream), cu.cuGraphDestroy)


def graph_that_adds(s, *amounts):
    stream = s.capture()
    for amount in amounts:
        add(s, stream, amount)
    return finish(s, stream)


def nodes_of(graph):
    return ok(cu.cuGraphGetNodes(graph, ok(cu.cuGraphGetNodes(graph, 0))[1]))[0]


def run(s, executable):
    ok(cu.cuGraphLaunch(executable, s.stream))
    return s.read(s.memory)[0]


def test_captured_work_runs_at_each_launch_and_not_before(s):
    executable = s.instantiate(graph_that_adds(s, 1, 10))
    assert [s.read(s.memory)[0], run(s, executable), run(s, executable)] == [0, 11, 22]


def test_a_fork_and_a_join_make_a_diamond(s):
    add(s, s.capturing, 1)
    branch = s.fork(s.capturing)
    add(s, s.capturing, 2)
    add(s, branch, 4, offset=4)
    ok(cu.cuStreamWaitEvent(s.capturing, s.recorded(branch), 0))
    add(s, s.capturing, 8)
    graph = finish(s, s.capturing)
    counts = [ok(cu.cuGraphNodeGetDependencies(node, 0))[-1] for node in nodes_of(graph)]
    assert sorted(counts) == [0, 1, 1, 2]
    run(s, s.instantiate(graph))
    assert s.read(s.memory, 2) == [11, 4]


def test_edges_and_not_the_order_of_adding_decide_what_runs_last(s):
    last, first = s.add_fill(1), s.add_fill(2)
    ok(cu.cuGraphAddDependencies(s.graph, [first], [last], None, 1))
    assert run(s, s.instantiate()) == 1
    ok(cu.cuGraphDestroyNode(last))
    assert run(s, s.instantiate()) == 2


def test_a_child_and_a_clone_do_not_follow_their_original(s):
    child = graph_that_adds(s, 5)
    ok(s.add("GRAPH", [s.add_fill(100)], graph__graph=child))
    clone = s.own(cu.cuGraphClone(s.graph), cu.cuGraphDestroy)
    for node in (*nodes_of(child), *nodes_of(s.graph)):
        ok(cu.cuGraphDestroyNode(node))
    assert run(s, s.instantiate(clone)) == 105


def test_an_executable_takes_new_parameters_and_switches_nodes_off(s):
    graph = graph_that_adds(s, 1, 10)
    executable = s.instantiate(graph)
    ok(cu.cuGraphExecUpdate(executable, graph_that_adds(s, 100, 1000)))
    assert run(s, executable) == 1100
    root = ok(cu.cuGraphGetRootNodes(graph, 1))[0][0]
    ok(cu.cuGraphExecKernelNodeSetParams(executable, root, ok(cu.cuGraphKernelNodeGetParams(root))))
    assert run(s, executable) == 2101
    ok(cu.cuGraphNodeSetEnabled(executable, root, 0))
    assert run(s, executable) == 3101


def test_each_kind_of_node_has_functions_of_its_own(s):
    def fill(value):
        members = {"dst": s.memory + 4, "value": value, "elementSize": 4, "width": 1, "height": 1}
        return filled(cu.CUDA_MEMSET_NODE_PARAMS(), **members)

    def copy(offset):
        kinds = dict.fromkeys(("srcMemoryType", "dstMemoryType"), cu.CUmemorytype.CU_MEMORYTYPE_DEVICE)
        sides = {"srcDevice": s.memory + 4, "dstDevice": s.memory + offset}
        return filled(cu.CUDA_MEMCPY3D(), WidthInBytes=4, Height=1, Depth=1, **sides, **kinds)

    def host(word):
        return filled(cu.CUDA_HOST_NODE_PARAMS(), fn=s.host_function(lambda: calls.append(word)))

    calls, event, children = [], s.new_event(), [graph_that_adds(s, amount) for amount in (1, 20)]
    filling = ok(cu.cuGraphAddMemsetNode(s.graph, [], 0, fill(1), s.context))
    copying = ok(cu.cuGraphAddMemcpyNode(s.graph, [filling], 1, copy(8), s.context))
    calling = ok(cu.cuGraphAddHostNode(s.graph, [copying], 1, host("old")))
    child = ok(cu.cuGraphAddChildGraphNode(s.graph, [calling], 1, children[0]))
    empty = ok(cu.cuGraphAddEmptyNode(s.graph, [child], 1))
    recording = ok(cu.cuGraphAddEventRecordNode(s.graph, [empty], 1, s.event))
    ok(cu.cuGraphEventRecordNodeSetEvent(recording, event))
    assert int(ok(cu.cuGraphEventRecordNodeGetEvent(recording))) == int(event)
    assert int(ok(cu.cuGraphMemcpyNodeGetParams(copying)).dstDevice) == s.memory + 8
    assert len(nodes_of(ok(cu.cuGraphChildGraphNodeGetGraph(child)))) == 1

    executable = s.instantiate()
    ok(cu.cuGraphExecMemsetNodeSetParams(executable, filling, fill(7), s.context))
    ok(cu.cuGraphExecMemcpyNodeSetParams(executable, copying, copy(12), s.context))
    ok(cu.cuGraphExecHostNodeSetParams(executable, calling, host("new")))
    ok(cu.cuGraphExecChildGraphNodeSetParams(executable, child, children[1]))
    run(s, executable)
    assert (s.read(s.memory, 4), calls) == ([20, 7, 0, 7], ["new"])


@pytest.mark.parametrize(
    ("kind", "size", "value", "expected"),
    [("IF", 1, 0, 0), ("IF", 1, 7, 10), ("IF", 2, 0, 11), ("SWITCH", 3, 2, 12), ("SWITCH", 3, 3, 0)],
    ids=["if, false", "if, true", "else", "switch", "switch past its cases"],
)
def test_a_conditional_runs_the_body_that_its_value_picks(s, kind, size, value, expected):
    condition = ok(cu.cuGraphConditionalHandleCreate(s.graph, s.context, value, 1))
    for index, body in enumerate(s.add_conditional(kind, size, condition)):
        s.add_fill(10 + index, graph=body)
    assert run(s, s.instantiate()) == expected


def test_a_loop_runs_until_its_kernel_clears_the_condition(s):
    (body,) = s.add_conditional("WHILE")
    count = s.function(b"count_to_five")
    ok(cu.cuStreamBeginCaptureToGraph(s.stream, body, [], None, 0, Mode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    arguments = (s.memory, int(s.condition)), (ctypes.c_void_p, ctypes.c_ulonglong)
    ok(cu.cuLaunchKernel(count, 1, 1, 1, 1, 1, 1, 0, s.stream, arguments, 0))
    ok(cu.cuStreamEndCapture(s.stream))
    executable = s.instantiate()
    assert [run(s, executable), run(s, executable)] == [5, 6]


def test_captured_allocations_become_memory_nodes(s):
    scratch = ok(cu.cuMemAllocAsync(4, s.capturing))
    ok(cu.cuMemsetD32Async(scratch, 9, 1, s.capturing))
    ok(cu.cuMemcpyAsync(s.memory, scratch, 4, s.capturing))
    ok(cu.cuMemFreeAsync(scratch, s.capturing))
    graph = finish(s, s.capturing)
    kinds = {node_params(kind).type for kind in ("MEM_ALLOC", "MEMSET", "MEMCPY", "MEM_FREE")}
    assert {ok(cu.cuGraphNodeGetType(node)) for node in nodes_of(graph)} == kinds
    executable = s.instantiate(graph)
    assert [run(s, executable), run(s, executable)] == [9, 9]


def test_a_user_object_lives_until_its_graphs_last_launch_ends(s):
    is_destroyed, gate, graph = threading.Event(), threading.Event(), ok(cu.cuGraphCreate(0))
    owned = ok(cu.cuUserObjectCreate(0, s.host_function(is_destroyed.set), 1, 1))
    ok(cu.cuGraphRetainUserObject(graph, owned, 1, 1))
    ok(cu.cuGraphAddNode(graph, [], None, 0, node_params("HOST", host__fn=s.host_function(gate.wait))))
    executable = ok(cu.cuGraphInstantiate(graph, 0))
    ok(cu.cuGraphLaunch(executable, s.stream))
    ok(cu.cuGraphDestroy(graph))
    ok(cu.cuGraphExecDestroy(executable))
    was_destroyed_early = is_destroyed.wait(0.02)
    gate.set()
    ok(cu.cuCtxSynchronize())
    assert not was_destroyed_early
    assert is_destroyed.wait(10)


def test_the_drawing_has_kernels_and_edges(s, tmp_path):
    path = tmp_path / "graph.dot"
    ok(cu.cuGraphDebugDotPrint(graph_that_adds(s, 1, 2, 3), bytes(path), 0))
    assert (path.read_text().count("add"), path.read_text().count("->")) == (3, 2)

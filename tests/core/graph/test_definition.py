"""GraphDefinition, its nodes, and changes to executables."""

import numpy as np
import pytest
from graph_scene import ONE, cell, kernel, read, run
from hypothesis import given
from hypothesis import strategies as st

import cudakit
from cudakit.bindings import driver
from cudakit.core import CUDAError, KernelArgumentError, LaunchConfig
from cudakit.core.graph import EmptyNode, GraphDefinition, IfElseNode, IfNode, SwitchNode, WhileNode
from cudakit.core.typing import GraphConditionalType, GraphMemoryType
from cudakit.cpu import is_selected


@pytest.fixture
def graph(device):
    return GraphDefinition()


def test_nodes_run_in_the_order_of_their_edges(graph, stream):
    out = cell(stream)
    first = graph.launch(ONE, kernel("append"), out, 1)
    left, right = (first.launch(ONE, kernel("add"), out, amount) for amount in (2, 3))
    joined = left.join(right)
    last = joined.launch(ONE, kernel("append"), out, 7)
    assert graph.nodes() == {first, left, right, joined, last}
    assert graph.edges() == {(first, left), (first, right), (left, joined), (right, joined), (joined, last)}
    assert (type(joined), joined.type, joined.graph) == (EmptyNode, driver.CUgraphNodeType(5), graph)
    assert run(graph.instantiate(), stream, out) == [67]


def test_a_kernel_node_converts_and_checks_as_a_launch_does(device, graph, stream):
    out = cudakit.to_device(np.float32([2]))
    graph.launch(ONE, kernel("scale"), out, 3)
    wrong = [(out,), (cudakit.zeros(1, "f8"), 3), (out, out)]
    if not device.properties.pageable_memory_access:
        wrong.append((np.zeros(1, "f4"), 3))
    for arguments in wrong:
        with pytest.raises(KernelArgumentError, match="scale"):
            graph.launch(ONE, kernel("scale"), *arguments)
    with pytest.raises(ValueError, match="shared memory"):
        graph.launch(LaunchConfig(grid=1, block=1, shmem_size=2**20), kernel("scale"), out, 3)
    assert len(graph.nodes()) == 1
    assert run(graph.instantiate(), stream, out.buffer, "f4") == [6]


def test_a_kernel_node_gets_more_than_48_kib_of_shared_memory(graph, stream):
    out, size = cell(stream), 60 * 1024
    config = LaunchConfig(grid=(2, 3), block=(1, 2), shmem_size=size)
    node = graph.launch(config, kernel("through_shared"), out, size // 4 - 1)
    assert (node.grid, node.block, node.shmem_size, node.config) == ((2, 3, 1), (1, 2, 1), size, config)
    assert run(graph.instantiate(), stream, out) == [7]


@pytest.mark.parametrize("option", [{"cluster": 2}, {"is_cooperative": True}, {"priority": -1}])
def test_a_kernel_node_has_its_launchs_attributes(device, graph, stream, option):
    if "cluster" in option and device.compute_capability < (9, 0):
        pytest.skip("clusters need compute capability 9.0")
    out, blocks = cell(stream), 3 * option.get("cluster", 1)
    config = LaunchConfig(grid=3, block=1, **option)
    node = graph.launch(config, kernel("add"), out, 1)
    executable = graph.instantiate()
    assert (node.config, run(executable, stream, out)) == (config, [blocks])
    node.update(args=(out, 10))
    executable.update(graph)
    assert (node.config, run(executable, stream, out)) == (config, [11 * blocks])
    config.priority = 0
    node.update(config=config)
    assert node.config == config


def test_a_kernel_node_changes_only_what_is_given(graph, stream):
    out = cell(stream)
    node = graph.launch(ONE, kernel("add"), out, 1)
    earlier = graph.instantiate()
    node.update(config=LaunchConfig(grid=2, block=3))
    assert run(graph.instantiate(), stream, out) == [6]
    node.update(args=(out, 10))
    assert run(graph.instantiate(), stream, out) == [66]
    with pytest.raises(ValueError, match="requires args"):
        node.update(kernel=kernel("append"))
    with pytest.raises(ValueError, match="cannot change"):
        node.update(config=LaunchConfig(grid=1, block=1, is_cooperative=True))
    node.update(config=ONE, kernel=kernel("append"), args=(out, 5))
    assert (node.kernel, run(graph.instantiate(), stream, out)) == (kernel("append"), [665])
    assert run(earlier, stream, out) == [666]


def test_fills_and_copies_match_numpy(graph, stream):
    memory, host, expected = cell(stream, *[0] * 6), np.zeros(12, "u2"), np.zeros((3, 4), "u2")
    fill = graph.memset(memory, np.uint16(513), 2, 3, 8)
    copy = fill.memcpy(host, memory.handle, 24, src_owner=memory)
    assert (fill.dptr, fill.value, fill.element_size) == (memory.handle, 513, 2)
    assert (fill.width, fill.height, fill.pitch) == (2, 3, 8)
    assert (copy.dst, copy.src, copy.size) == (host.ctypes.data, memory.handle, 24)
    run(graph.instantiate(), stream, memory)
    expected[:, :2] = 513
    assert host.tolist() == expected.ravel().tolist()
    fill.update(value=7, height=2)
    copy.update(size=8)
    run(graph.instantiate(), stream, memory)
    expected[0, 0] = 7 * 257
    assert host.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("error", "words", "add"),
    [
        (ValueError, "5 bytes of dst, which has 4", lambda graph, memory: graph.memset(memory, 0, 5)),
        (ValueError, "8 bytes of src", lambda graph, memory: graph.memcpy(np.zeros(1), memory, 8)),
        (ValueError, "read-only", lambda graph, memory: graph.memcpy(b"1234", memory, 4)),
        (ValueError, "1, 2 or 4 bytes", lambda graph, memory: graph.memset(memory, b"abc", 1)),
        (ValueError, "pitch", lambda graph, memory: graph.memset(memory, 0, 2, 2)),
        (ValueError, "width", lambda graph, memory: graph.memset(memory, 0, -1)),
        (ValueError, "dst_owner", lambda graph, memory: graph.memset(memory, 0, 1, dst_owner=memory)),
        (OverflowError, "single bytes", lambda graph, memory: graph.memset(memory, 256, 1)),
        (TypeError, "float", lambda graph, memory: graph.memcpy(1.5, memory, 4)),
        (RuntimeError, "closed", lambda graph, memory: memory.close() or graph.memset(memory, 0, 1)),
        (ValueError, "memory_type", lambda graph, memory: graph.allocate(8, memory_type="disk")),
        (TypeError, "not iterable", lambda graph, memory: graph.allocate(8, peer_access=0)),
        (ValueError, "itself", lambda graph, memory: graph.embed(graph)),
        (ValueError, "same GraphDefinition", lambda graph, memory: graph.join(GraphDefinition().empty())),
        (ValueError, "count", lambda graph, memory: graph.switch(graph.create_condition(), 0)),
        (OverflowError, "default_value", lambda graph, memory: graph.create_condition(-1)),
        (TypeError, "Event", lambda graph, memory: graph.record(memory)),
        (TypeError, "Kernel", lambda graph, memory: graph.launch(ONE, "add")),
    ],
)
def test_a_bad_node_is_refused_and_not_added(graph, stream, error, words, add):
    with pytest.raises(error, match=words):
        add(graph, cell(stream))
    assert not graph.nodes()


def test_memory_nodes_give_scratch_space(device, graph, stream):
    out, scratch = cell(stream), graph.allocate(4)
    filled = scratch.memset(scratch.dptr, np.int32(4), 1).launch(ONE, kernel("append"), scratch.dptr, 2)
    free = filled.memcpy(out, scratch.dptr, 4).deallocate(scratch.dptr)
    assert (scratch.bytesize, scratch.device_id, scratch.peer_access) == (4, device.device_id, ())
    assert (scratch.memory_type, free.dptr) == (GraphMemoryType.DEVICE, scratch.dptr)
    executable = graph.instantiate()
    assert run(executable, stream, out) == run(executable, stream, out) == [42]
    with pytest.raises(CUDAError, match="only one executable"):
        graph.instantiate()


def test_an_allocation_tells_its_kind_and_its_peers(device, graph):
    assert graph.allocate(8, peer_access=[device]).peer_access == (device.device_id,)
    assert graph.allocate(8, memory_type="managed").memory_type == "managed"


def test_event_nodes_record_and_wait(device, graph, stream):
    start, end, later = (device.create_event({"timing_enabled": True}) for _ in range(3))
    first = graph.record(start)
    wait = first.wait(start)
    last = wait.record(end)
    assert (first.event, wait.event, last.event) == (start, start, end)
    executable = graph.instantiate()
    executable.launch(stream)
    stream.sync()
    executable[last].update(later)
    executable[wait].update(end)
    executable.launch(stream)
    stream.sync()
    assert end - start <= 0 <= later - start
    last.update(later)
    wait.update(later)
    assert last.event == wait.event == later


def test_a_child_graph_is_a_copy_that_can_be_changed_or_replaced(graph, stream):
    out, child, other = cell(stream), GraphDefinition(), GraphDefinition()
    original = child.launch(ONE, kernel("append"), out, 1)
    other.launch(ONE, kernel("append"), out, 3)
    node = graph.embed(child)
    original.destroy()
    executable, inner = graph.instantiate(), node.child_graph
    (twin,) = inner.nodes()
    twin.update(args=(out, 2))
    assert run(executable, stream, out) + run(graph.instantiate(), stream, out) == [1, 12]
    executable[node].update(other)
    assert run(executable, stream, out) == [123]
    with pytest.raises(ValueError, match="separate"):
        node.update(inner)
    node.update(other)
    assert run(graph.instantiate(), stream, out) == [1233]
    assert not inner.is_valid and not twin.is_valid and node.child_graph.is_valid
    with pytest.raises(RuntimeError, match="no longer valid"):
        inner.nodes()


def test_conditional_nodes_follow_their_default_values(graph, stream):
    out, left = cell(stream), cell(stream, 2)
    conditions = [graph.create_condition(value) for value in (True, 0, 2, 1)]
    single = graph.if_then(conditions[0])
    double = single.if_else(conditions[1])
    switch = double.switch(conditions[2], 3)
    loop = switch.while_loop(conditions[3])
    for digit, body in enumerate([single.then, double.then, double.else_, *switch.branches], 1):
        body.launch(ONE, kernel("append"), out, digit)
    loop.body.launch(ONE, kernel("append"), out, 7).launch(ONE, kernel("count_down"), loop.condition, left)
    del single, double, switch, loop
    assert {(type(node), node.cond_type, node.condition) for node in graph.nodes()} == {
        (IfNode, GraphConditionalType.IF, conditions[0]),
        (IfElseNode, GraphConditionalType.IF, conditions[1]),
        (SwitchNode, GraphConditionalType.SWITCH, conditions[2]),
        (WhileNode, GraphConditionalType.WHILE, conditions[3]),
    }
    assert run(graph.instantiate(), stream, out) == [13677]


def test_a_destroyed_node_leaves_the_graph(graph, stream):
    first = graph.empty()
    node = first.memset(cell(stream), 3, 4)
    node.destroy()
    node.destroy()
    assert (graph.nodes(), graph.edges()) == ({first}, set())
    assert (node.is_valid, node.handle, node.type, set(node.pred), node.value) == (
        False,
        None,
        None,
        set(),
        3,
    )
    assert first.join() is not node and "destroyed" in repr(node)
    for use in (node.join, lambda: first.succ.add(node), lambda: node.update(value=1)):
        with pytest.raises(RuntimeError, match="destroyed"):
            use()


@pytest.mark.device
@given(st.lists(st.tuples(st.sampled_from(["add", "discard", "assign", "clear"]), *[st.integers(0, 4)] * 2)))
def test_edges_are_edited_like_sets(edits):
    graph, model = GraphDefinition(), set()
    nodes = [graph.empty() for _ in range(5)]
    for action, start, end in ((action, nodes[a], nodes[b]) for action, a, b in edits if a != b):
        if action == "add":
            start.succ |= {end}
            model.add((start, end))
        elif action == "discard":
            end.pred.discard(start)
            model.discard((start, end))
        elif action == "assign":
            end.pred = [start]
            model = {edge for edge in model if edge[1] is not end} | {(start, end)}
        else:
            start.succ.clear()
            model = {edge for edge in model if edge[0] is not start}
    assert graph.edges() == model
    assert all(node.succ == {end for start, end in model if start is node} for node in nodes)


def test_a_cycle_is_named(graph):
    first = graph.empty()
    with pytest.raises(ValueError, match="itself"):
        first.pred.add(first)
    first.pred.add(first.join())
    with pytest.raises(CUDAError, match="cycle"):
        graph.instantiate()


def test_an_executable_takes_the_parameters_of_a_graph_of_its_shape(graph, stream):
    out, other = cell(stream), GraphDefinition()
    graph.launch(ONE, kernel("append"), out, 1)
    node = other.launch(ONE, kernel("append"), out, 2)
    executable = graph.instantiate()
    executable.update(other)
    node.join()
    with pytest.raises(CUDAError, match="Graph update failed: the topology changed"):
        executable.update(other)
    assert run(executable, stream, out) == [2]


def test_executable_nodes_change_later_launches_only(graph, stream):
    out, copied, seen = cell(stream), cell(stream), []
    fill = graph.memset(out, np.int32(1), 1)
    append = fill.launch(ONE, kernel("append"), out, 2)
    copy = append.memcpy(copied, out, 4)
    host = copy.callback(lambda: seen.append("old"))
    executable = graph.instantiate()
    executable.launch(stream)
    executable[fill].update(dst=out, value=np.int32(3), width=1)
    executable[append].update(config=ONE, kernel=kernel("add"), args=(out, 4))
    executable[host].update(lambda: seen.append("new"))
    assert read(copied, stream) == [12]
    assert (run(executable, stream, copied), seen) == ([7], ["old", "new"])
    executable[append].disable()
    assert (executable[append].is_enabled, run(executable, stream, copied)) == (False, [3])
    executable[append].enable()
    assert (executable[append].is_enabled, run(executable, stream, copied)) == (True, [7])
    host.update(lambda: seen.clear())
    assert (run(graph.instantiate(), stream, copied), seen) == ([12], [])
    with pytest.raises(TypeError, match="EmptyNode"):
        executable[graph.empty()]


def test_nodes_that_other_code_added_can_be_read(device, graph):
    event, params = device.create_event(), driver.CUDA_KERNEL_NODE_PARAMS()
    nothing = cudakit.kernel("__global__ void nothing() {}").kernel
    params.kern, params.ctx = nothing.handle, device.context.handle
    params.gridDimX = params.gridDimY = params.gridDimZ = 1
    params.blockDimX = params.blockDimY = params.blockDimZ = 2
    first = driver.cuGraphAddKernelNode(graph.handle, None, 0, params)[1]
    driver.cuGraphAddEventRecordNode(graph.handle, [first], 1, event.handle)
    ((launch, record),) = graph.edges()
    assert (launch.kernel, launch.block, record.event) == (nothing, (2, 2, 2), event)
    assert "nothing" in repr(launch)


@pytest.mark.cpu
def test_the_oldest_driver_runs_graphs_and_names_what_it_lacks(run_python):
    program = """
        import cudakit
        from cudakit.core import Device, launch, LaunchConfig
        (device := Device()).set_current()
        out, one = cudakit.zeros(1, "i4"), LaunchConfig(grid=1, block=1)
        count = cudakit.kernel("__global__ void count(int* out) { ++*out; }").kernel
        builder = device.create_graph_builder().begin_building()
        launch(builder, one, count, out)
        builder.if_then(builder.create_condition(1)).graph_definition.launch(one, count, out)
        graph = builder.end_building().graph_definition
        graph.instantiate().launch(device.default_stream)
        print(out.to_numpy(), len(graph.edges()))
        condition = graph.create_condition()
        for newer in ("graph.if_else(condition)", "graph.switch(condition, 1)", "graph.id"):
            try:
                eval(newer)
            except RuntimeError as error:
                print(error)
    """
    first, *errors = run_python(program, CUDAKIT_CPU_DRIVER_VERSION=12040).stdout.splitlines()
    assert first == "[2] 1"
    for error, version in zip(errors, ["12.8", "12.8", "13.1"], strict=True):
        assert f"CUDA {version} or later, and this one is 12.4" in error


def test_a_newer_driver_tells_ids_and_other_codes_conditionals(device, run_python):
    if not is_selected() and driver.cuDriverGetVersion()[1] < 13020:
        pytest.skip("needs a driver for CUDA 13.2")
    program = """
        from cudakit.bindings import driver
        from cudakit.core import Device
        from cudakit.core.graph import GraphDefinition
        (device := Device()).set_current()
        graph, params = GraphDefinition(), driver.CUgraphNodeParams()
        condition, loop = graph.create_condition(), params.conditional
        params.type, loop.handle, loop.type, loop.size, loop.ctx = 13, condition.handle, 1, 1, device.context.handle
        driver.cuGraphAddNode(graph.handle, None, None, 0, params)
        (node,) = graph.nodes()
        print(type(node).__name__, node.condition == condition, node.body.nodes())
        other = graph.empty()
        print(graph.id != node.body.id, node.local_id, other.local_id, node.tools_id != other.tools_id)
        print(GraphDefinition().instantiate().id != graph.instantiate().id)
    """
    lines = run_python(program, CUDAKIT_CPU_DRIVER_VERSION=13020).stdout.splitlines()
    assert lines == ["WhileNode True set()", "True 0 1 True", "True"]

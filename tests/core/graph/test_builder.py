"""GraphBuilder."""

import ctypes

import pytest
from graph_scene import ONE, cell, kernel, read, run

from cudakit.core import CUDAError, GraphMemoryResource, KernelArgumentError, launch
from cudakit.core.graph import (
    ChildGraphNode,
    GraphBuilder,
    GraphCompleteOptions,
    GraphDebugPrintOptions,
    HostCallbackNode,
    KernelNode,
    WhileNode,
)


@pytest.fixture
def builder(device):
    builder = device.create_graph_builder().begin_building()
    yield builder
    builder.close()


def record_digit(builder, out, digit):
    launch(builder.begin_building(), ONE, kernel("append"), out, digit)
    return builder.end_building()


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_each_mode_records(device, stream, mode):
    out, append = cell(stream), kernel("append")
    builder = stream.create_graph_builder()
    assert builder.stream is stream and not builder.is_building
    assert builder.begin_building(mode).is_building
    launch(builder, ONE, append, out, 7)
    assert run(builder.end_building().complete(), stream, out) == [7]


def test_forks_run_between_their_split_and_their_join(builder, stream):
    out = cell(stream)
    launch(builder, ONE, kernel("append"), out, 1)
    forks = builder.split(3)
    assert forks[0] is builder and [fork.is_join_required for fork in forks] == [False, True, True]
    for fork in forks:
        launch(fork, ONE, kernel("add"), out, 2)
    assert GraphBuilder.join(forks[2], forks[1]) is forks[2]
    assert GraphBuilder.join(forks[2], builder) is builder
    assert forks[1].is_closed and forks[2].is_closed
    launch(builder, ONE, kernel("append"), out, 9)
    assert len(builder.end_building().graph_definition.edges()) == 6
    assert run(builder.complete(), stream, out) == [79]


def test_a_fork_that_is_not_joined_fails_the_capture(builder, stream):
    _, fork = builder.split(2)
    launch(fork, ONE, kernel("add"), cell(stream), 1)
    with pytest.raises(RuntimeError, match="join"):
        fork.end_building()
    with pytest.raises(CUDAError, match="join each builder"):
        builder.end_building()
    with pytest.raises(RuntimeError, match="no graph"):
        builder.complete()
    builder.stream.sync()


def test_calls_out_of_order_are_refused(device):
    builder = device.create_graph_builder()
    for early in (builder.end_building, builder.create_condition, lambda: builder.split(2)):
        with pytest.raises(RuntimeError, match="not building"):
            early()
    with pytest.raises(ValueError, match="mode"):
        builder.begin_building("lax")
    builder.begin_building()
    for unfinished in (builder.complete, lambda: builder.graph_definition):
        with pytest.raises(RuntimeError, match="not finished"):
            unfinished()
    with pytest.raises(ValueError, match="not finished"):
        builder.embed(device.create_graph_builder())
    with pytest.raises(ValueError, match="same one"):
        GraphBuilder.join(builder, device.create_graph_builder().begin_building())
    with pytest.raises(RuntimeError, match="resume"):
        builder.end_building().begin_building()
    builder.close()
    with pytest.raises(RuntimeError, match="closed"):
        builder.complete()


def test_dropping_or_closing_a_builder_ends_its_capture(stream):
    stream.create_graph_builder().begin_building()
    stream.sync()
    with pytest.raises(CUDAError, match=r"Stream\.sync"), stream.create_graph_builder() as builder:
        builder.begin_building().stream.sync()
    stream.sync()
    assert builder.is_closed


def test_an_embedded_graph_is_one_node(device, builder, stream):
    out = cell(stream)
    child = record_digit(device.create_graph_builder(), out, 2)
    launch(builder, ONE, kernel("append"), out, 1)
    builder.embed(child)
    builder.embed(child)
    child.close()
    launch(builder, ONE, kernel("append"), out, 3)
    assert run(builder.end_building().complete(), stream, out) == [1223]
    children = [node for node in builder.graph_definition.nodes() if isinstance(node, ChildGraphNode)]
    assert [node.kernel for each in children for node in each.child_graph.nodes()] == [kernel("append")] * 2


def test_callbacks_run_in_order_and_their_exceptions_are_reported(builder, stream, monkeypatch):
    seen, reports = [], []
    monkeypatch.setattr("sys.unraisablehook", lambda report: reports.append(report.exc_type))
    native = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: seen.append(ctypes.string_at(data, 2)))
    builder.callback(first := lambda: seen.append(1) or 1 / 0)
    builder.callback(native, user_data=b"hi")
    builder.end_building().complete().launch(stream)
    stream.sync()
    assert (seen, reports) == ([1, b"hi"], [ZeroDivisionError])
    nodes = builder.graph_definition.nodes()
    assert {(type(node), node.callback) for node in nodes} == {
        (HostCallbackNode, first),
        (HostCallbackNode, None),
    }


@pytest.mark.parametrize(
    ("branch", "digits"),
    [
        (lambda builder, condition: [builder.if_then(condition)], ["", "1", "1", "1"]),
        (lambda builder, condition: builder.if_else(condition), ["2", "1", "1", "1"]),
        (lambda builder, condition: builder.switch(condition, 3), ["1", "2", "3", ""]),
    ],
)
def test_a_kernel_chooses_the_branch(builder, stream, branch, digits):
    out, choice, condition = cell(stream), cell(stream), builder.create_condition()
    launch(builder, ONE, kernel("choose"), condition, choice)
    for digit, body in enumerate(branch(builder, condition), 1):
        record_digit(body, out, digit)
    launch(builder, ONE, kernel("append"), out, 9)
    graph = builder.end_building().complete()
    for value, digit in enumerate(digits):
        out.copy_from(bytes(4), stream=stream)
        choice.copy_from(value.to_bytes(4, "little"), stream=stream)
        assert run(graph, stream, out) == [int(f"{digit}9")]


def test_a_loop_with_a_branch_inside_runs_on_the_device(builder, stream):
    out, left, again = cell(stream), cell(stream, 4), builder.create_condition(default_value=1)
    loop = builder.while_loop(again).begin_building()
    launch(loop, ONE, kernel("count_down"), again, left)
    launch(loop, ONE, kernel("choose"), is_more := loop.create_condition(), left)
    loop.if_then(is_more).graph_definition.launch(ONE, kernel("append"), out, 5)
    loop.end_building()
    assert run(builder.end_building().complete(), stream, out) == [555]
    (node,) = builder.graph_definition.nodes()
    assert (type(node), node.condition, node.body) == (WhileNode, again, loop.graph_definition)


def test_graph_memory_that_is_closed_in_the_capture_gets_its_free_node(device, builder, stream):
    out, scratch = cell(stream), GraphMemoryResource(device).allocate(4, stream=builder)
    scratch.fill(b"\4\0\0\0", stream=builder)
    launch(builder, ONE, kernel("append"), scratch[:4], 2)
    out.copy_from(scratch, stream=builder)
    scratch.close()
    graph = builder.end_building().complete()
    kinds = {type(node).__name__ for node in builder.graph_definition.nodes()}
    assert kinds == {"AllocNode", "MemsetNode", "KernelNode", "MemcpyNode", "FreeNode"}
    assert run(graph, stream, out) == run(graph, stream, out) == [42]


def test_a_condition_is_not_an_int(builder, stream):
    condition = builder.create_condition()
    with pytest.raises(TypeError):
        int(condition)
    with pytest.raises(TypeError, match="GraphCondition"):
        builder.if_then(condition.handle)
    with pytest.raises(KernelArgumentError, match="argument 2"):
        launch(builder, ONE, kernel("scale"), None, condition)
    with pytest.raises(CUDAError, match="needs a conditional node"):
        builder.end_building().complete()


FAILING_BODY = """
import cudakit
from cudakit.bindings import driver
from cudakit.core import CUDAError, Device
device = Device()
device.set_current()
builder = device.create_graph_builder().begin_building()
body = builder.if_then(builder.create_condition(1)).begin_building()
{spoil}
for step in ({ends}, builder.complete):
    try:
        step()
    except (CUDAError, RuntimeError) as error:
        print(type(error).__name__)
del builder, body, step
stream = device.create_stream()
cudakit.zeros(1, stream=stream)
stream.sync()
"""


@pytest.mark.device
@pytest.mark.parametrize(
    ("spoil", "ends", "errors"),
    [
        (
            "driver.cuStreamSynchronize(body.stream.handle)",
            "body.end_building, builder.end_building, device.sync",
            1,
        ),
        (
            "driver.cuStreamSynchronize(builder.stream.handle)",
            "builder.end_building, body.close, device.sync",
            1,
        ),
        ("driver.cuCtxSynchronize()", "body.end_building, builder.end_building", 2),
        ("driver.cuCtxSynchronize()", "builder.end_building, body.close", 1),
    ],
)
def test_a_spoiled_conditional_raises_where_the_driver_would_crash(run_python, spoil, ends, errors):
    done = run_python(FAILING_BODY.format(spoil=spoil, ends=ends), MALLOC_PERTURB_=165)
    assert done.stdout.split() == ["CUDAError"] * errors + ["RuntimeError"]


def test_the_definition_of_a_capture_can_be_read_changed_and_extended(builder, stream):
    first, second, source = cell(stream), cell(stream), cell(stream, 3)
    first.copy_from(source, stream=builder)
    launch(builder, ONE, kernel("append"), first, 1)
    definition = builder.end_building().graph_definition
    builder.close()
    ((copy, append),) = definition.edges()
    assert (copy.dst, copy.src, copy.size) == (first.handle, source.handle, 4)
    assert (type(append), append.kernel, append.config) == (KernelNode, kernel("append"), ONE)
    graph = definition.instantiate()
    graph[copy].update(dst=first, src=cell(stream, 8), size=4)
    assert run(graph, stream, first) == [81]
    source.close()
    copy.update(dst=second)
    append.update(args=(second, 2))
    append.launch(ONE, kernel("append"), second, 4)
    assert run(definition.instantiate(), stream, second) == [324]


@pytest.mark.parametrize(
    "name", ["auto_free_on_launch", "device_launch", "use_node_priority", "upload_stream"]
)
def test_each_completion_option_reaches_the_driver(device, stream, name):
    from cudakit.bindings import driver
    from cudakit.cpu import is_selected

    out = cell(stream)
    builder = record_digit(device.create_graph_builder(), out, 6)
    graph = builder.complete(GraphCompleteOptions(**{name: stream if name == "upload_stream" else True}))
    flag = getattr(driver.CUgraphInstantiate_flags, f"CUDA_GRAPH_INSTANTIATE_FLAG_{name.upper()}", 0)
    if (
        name != "use_node_priority" or is_selected()
    ):  # NVIDIA's driver takes this flag, but does not report it.
        assert int(driver.cuGraphExecGetFlags(graph.handle)[1]) == flag
    graph.upload(stream)
    assert read(out, stream) == [0]
    assert run(graph, stream, out) == [6]


def test_the_dot_file_names_the_kernels(device, stream, tmp_path):
    builder = record_digit(device.create_graph_builder(), cell(stream), 1)
    plain, full = tmp_path / "a graph é.dot", tmp_path / "full.dot"
    builder.debug_dot_print(plain)
    every_option = dict.fromkeys(GraphDebugPrintOptions.__dataclass_fields__, True)
    builder.debug_dot_print(bytes(full), GraphDebugPrintOptions(**every_option))
    assert plain.read_text().startswith("digraph") and "append" in plain.read_text()
    assert len(full.read_text()) > len(plain.read_text())
    with pytest.raises(FileNotFoundError):
        builder.debug_dot_print(tmp_path / "absent" / "graph.dot")

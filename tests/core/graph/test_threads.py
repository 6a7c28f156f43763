"""Graphs on threads that have no context, on several threads at once, and on two devices."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from graph_scene import ONE, cell, kernel, read

from cudakit.bindings import driver
from cudakit.core import CUDAError, LaunchConfig
from cudakit.core.graph import GraphDefinition

STEPS = """
graph, child = GraphDefinition(), GraphDefinition()
child.memset(out, 0, 4).memcpy(other, out, 4)
inner = graph.embed(child)
node = inner.launch(LaunchConfig(grid=1, block=1, priority=-1), add, out, 1)
last = node.record(event).wait(event).callback(int)
[repr(each) for each in graph.nodes() | child.nodes()], graph.edges()
node.config
node.update(args=(out, 2))
inner.update(child)
last.pred.add(node)
last.destroy()
executable = graph.instantiate()
executable[node].update(config=ONE, kernel=add, args=(out, 3))
executable[node].disable()
executable[node].is_enabled
executable[node].enable()
executable.update(graph)
executable.upload(stream)
executable.launch(stream)
graph.debug_dot_print(path), graph._repr_svg_()
graph.handle
graph.if_then(graph.create_condition())
scratch = child.allocate(8)
scratch.deallocate(scratch.dptr).dptr
"""


def test_a_thread_with_no_context_can_do_everything(device, stream, tmp_path):
    out = cell(stream, 5)

    def failures(**names):
        assert not int(driver.cuCtxGetCurrent()[1])
        found = {}
        for step in STEPS.splitlines():
            try:
                exec(step, names)
            except (CUDAError, NameError) as error:
                found[step] = str(error)
        names.clear()
        return found

    names = {
        "ONE": ONE,
        "GraphDefinition": GraphDefinition,
        "LaunchConfig": LaunchConfig,
        "add": kernel("add"),
    }
    names |= {
        "out": out,
        "other": cell(stream),
        "event": device.create_event(),
        "path": tmp_path / "graph.dot",
    }
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(1) as pool:
        warnings.simplefilter("always")
        assert pool.submit(failures, stream=stream, **names).result() == {}
    assert (read(out, stream), caught) == ([2], [])


def test_threads_launch_one_graph_at_once(device, stream):
    out, streams = cell(stream), [device.create_stream() for _ in range(4)]
    with stream.capture() as graph:
        out.copy_from(cell(streams[0], 7), stream=stream)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: [graph.launch(each) for _ in range(100)], streams))
    graph.close()
    device.sync()
    assert read(out, stream) == [7]


def test_a_callback_can_drop_its_own_graph(device, stream):
    out, graphs, definition = cell(stream), [], GraphDefinition()
    definition.wait(stream.record()).callback(graphs.clear).launch(ONE, kernel("add"), out, 1)
    graphs.append(definition.instantiate())
    del definition
    graphs[0].launch(stream)
    assert (read(out, stream), graphs) == ([1], [])


@pytest.mark.cpu
def test_a_node_stays_on_the_device_that_it_was_added_on(run_python):
    program = """
        import cudakit
        from cudakit.bindings import driver
        from cudakit.core import Device, LaunchConfig
        from cudakit.core.graph import GraphDefinition
        add, graph = cudakit.kernel("__global__ void add(int* out, int n) { *out += n; }"), GraphDefinition()
        with Device(1):
            out = cudakit.zeros(1, "i4")
            node = graph.launch(LaunchConfig(grid=1, block=1), add.kernel, out, 1)
        with Device(0):
            node.update(args=(out, 2))
            graph.instantiate().launch(stream := Device(0).create_stream())
            stream.sync()
        print(driver.cuGraphKernelNodeGetParams(node.handle)[1].ctx == Device(1).context.handle, out.to_numpy())
    """
    assert run_python(program, CUDAKIT_CPU_DEVICES=2).stdout == "True [2]\n"

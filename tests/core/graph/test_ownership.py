"""A graph keeps what it uses for as long as it can run, and no longer."""

import contextlib
import gc
import resource
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from graph_scene import ONE, cell, is_kept, is_released, kernel, read, run, watched
from sample_kernels import stalled

import cudakit
from cudakit.bindings import driver
from cudakit.core import LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, Device, Stream, host_launch, launch
from cudakit.core.graph import GraphDefinition

pytestmark = pytest.mark.usefixtures("device")


def address_of(memory):
    return getattr(memory, "buffer", memory).handle


def defined(memory):
    definition = GraphDefinition()
    definition.launch(ONE, kernel("add"), memory, 1)
    return definition


def captured(work):
    def build(memory, stream):
        other = cell(stream)
        with stream.capture() as graph:
            work(memory, other, stream)
        return graph

    return build


def added(work):
    def build(memory, stream):
        definition = GraphDefinition()
        work(definition, memory)
        return definition.instantiate()

    return build


def embedded_twice(definition, memory):
    middle = GraphDefinition()
    middle.embed(defined(memory))
    definition.embed(middle)


def in_a_captured_body(memory, stream):
    builder = Device().create_graph_builder().begin_building()
    body = builder.if_then(builder.create_condition(1)).begin_building()
    launch(body, ONE, kernel("add"), memory, 1)
    body.end_building()
    return builder.end_building().complete()


def updated_whole(memory, stream):
    graph = defined(cell(stream)).instantiate()
    graph.update(defined(memory))
    return graph


def updated_node(memory, stream):
    definition = defined(cell(stream))
    graph = definition.instantiate()
    graph[definition.nodes().pop()].update(config=ONE, kernel=kernel("add"), args=(memory, 1))
    return graph


ROUTES = {
    "captured launch": captured(lambda memory, other, stream: launch(stream, ONE, kernel("add"), memory, 1)),
    "captured source": captured(lambda memory, other, stream: other.copy_from(memory, stream=stream)),
    "captured fill": captured(lambda memory, other, stream: memory.fill(0, stream=stream)),
    "captured upload": captured(lambda memory, other, stream: memory.copy_from(np.int32([1]), stream=stream)),
    "captured callback": captured(lambda memory, other, stream: host_launch(stream, memory.__repr__)),
    "captured body": in_a_captured_body,
    "kernel node": added(lambda graph, memory: graph.launch(ONE, kernel("add"), memory, 1)),
    "fill node": added(lambda graph, memory: graph.memset(memory, 0, 4)),
    "owner": added(lambda graph, memory: graph.memset(address_of(memory), 0, 4, dst_owner=memory)),
    "host node": added(lambda graph, memory: graph.callback(memory.__repr__)),
    "embedded twice": added(embedded_twice),
    "updated whole": updated_whole,
    "updated node": updated_node,
}


@pytest.mark.parametrize("route", ROUTES)
def test_memory_lives_until_the_last_launch_ends(device, stream, route):
    memory, reference = watched(stream)
    graph, other = ROUTES[route](memory, stream), device.create_stream()
    del memory
    assert is_kept(reference)
    graph.launch(other)
    other.sync()
    # With a conditional node, NVIDIA's driver itself waits for the stream here.
    may_wait = route == "captured body"
    with stalled(other, 0.3 if may_wait else 20):
        graph.launch(other)
        graph.close()
        stream.sync()
        assert is_kept(reference) or (may_wait and driver.cuStreamQuery(other.handle) == (0,))
    other.sync()
    assert reference() is None


@pytest.mark.parametrize("kind", ["borrowed", "legacy", "per thread", "capturing"])
def test_memory_lives_until_a_launch_on_any_kind_of_stream_ends(device, stream, kind):
    (memory, reference), other = watched(stream), device.create_stream()
    graph = defined(memory).instantiate()
    on = {
        "borrowed": Stream.from_handle(other.handle),
        "legacy": LEGACY_DEFAULT_STREAM,
        "per thread": PER_THREAD_DEFAULT_STREAM,
    }.get(kind, other)
    del memory
    graph.launch(stream)
    stream.sync()
    with stalled(on):
        graph.launch(on)
        with other.capture() if kind == "capturing" else contextlib.nullcontext():
            graph.close()
        stream.sync()
        assert is_kept(reference)
    stream.sync()
    assert reference() is None


def test_a_graph_is_closed_after_the_borrowed_stream_that_it_ran_on_is_destroyed(device, stream):
    (memory, reference), other = watched(stream), device.create_stream()
    graph = defined(memory).instantiate()
    graph.launch(Stream.from_handle(other.handle))
    other.sync()
    del memory, other
    graph.close()
    assert reference() is None


def test_a_graph_outlives_its_arrays_kernel_event_and_callback(device, stream):
    out, seen, event = cudakit.zeros(1, "i4"), [], device.create_event()
    source = "__global__ void take(int* out, const int* x) { *out = *x; }"
    definition = GraphDefinition()
    node = definition.launch(ONE, cudakit.kernel(source).kernel, out, cudakit.to_device(np.int32([5])))
    node.record(event).callback(lambda: seen.append(1))
    graph = definition.instantiate()
    with stream.capture() as capture:
        cudakit.kernel(source)[1, 1](out, cudakit.to_device(np.int32([6]), stream=device.create_stream()))
    event.close()
    del definition, node
    gc.collect()
    clutter = [cudakit.to_device(np.int32([9])) for _ in range(4)]
    assert (run(graph, stream, out.buffer), run(capture, stream, out.buffer), seen) == ([5], [6], [1])
    del clutter


@pytest.mark.parametrize("route", ["captured launch", "captured source", "kernel node", "fill node", "owner"])
def test_an_array_that_is_closed_stays_valid_for_its_graph(stream, route):
    array = cudakit.to_device(np.int32([1]))
    address, graph = array.buffer.handle, ROUTES[route](array, stream)
    array.close()
    others = [cudakit.to_device(np.int32([7])) for _ in range(4)]
    graph.launch(stream)
    stream.sync()
    assert address not in [other.buffer.handle for other in others]


@pytest.mark.parametrize("change", ["destroy", "update", "destroy the outer node"])
def test_a_changed_node_lets_go_once_earlier_executables_have(stream, change):
    (memory, reference), outer = watched(stream), GraphDefinition()
    child = outer.embed(defined(memory))
    (node,) = child.child_graph.nodes()
    graph = outer.instantiate()
    del memory
    {"destroy": node.destroy, "update": lambda: node.update(args=(None, 1))}.get(change, child.destroy)()
    assert is_kept(reference)
    graph.close()
    assert is_released(reference)


def test_a_partial_update_keeps_the_other_end(stream):
    (source, kept), (target, dropped) = watched(stream), watched(stream)
    builder = stream.create_graph_builder().begin_building()
    target.copy_from(source, stream=builder)
    (node,) = builder.end_building().graph_definition.nodes()
    del source, target
    node.update(dst=cell(stream))
    assert is_released(dropped) and is_kept(kept)


@pytest.mark.parametrize("whole", [True, False])
def test_an_updated_executable_lets_go_after_its_earlier_launches(device, stream, whole):
    (memory, reference), new, other = watched(stream), cell(stream), device.create_stream()
    definition = defined(memory)
    graph, (node,) = definition.instantiate(), definition.nodes()
    node.update(args=(new, 1))
    del memory
    graph.launch(other)
    other.sync()
    with stalled(other):
        graph.launch(other)
        graph.update(definition) if whole else graph[node].update(
            config=ONE, kernel=kernel("add"), args=(new, 1)
        )
        graph.launch(other)
        assert is_kept(reference)
    assert read(new, other) == [1]
    assert is_released(reference)


def test_a_clone_made_through_the_bindings_keeps_what_it_uses(stream):
    memory, reference = watched(stream)
    definition = defined(memory)
    clone = driver.cuGraphClone(definition.handle)[1]
    definition.nodes().pop().destroy()
    del memory, definition
    assert is_kept(reference)
    driver.cuGraphDestroy(clone)
    assert is_released(reference)


def test_a_capture_by_other_code_keeps_an_array_of_another_stream(stream):
    host, memory = np.int32([3]), cell(stream)
    reference = weakref.ref(host)
    driver.cuStreamBeginCapture(stream.handle, 2)
    memory.copy_from(host, stream=stream)
    graph = driver.cuStreamEndCapture(stream.handle)[1]
    del host
    assert is_kept(reference)
    driver.cuGraphDestroy(graph)
    assert is_released(reference)


def test_a_definition_whose_callback_refers_to_it_is_collected():
    definition = GraphDefinition()
    definition.callback(definition.nodes)
    reference = weakref.ref(definition)
    del definition
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("mode", ["global", "relaxed"])
def test_garbage_does_not_break_a_capture(device, stream, mode):
    out, add = cell(stream), kernel("add")
    garbage = [
        cell(stream),
        defined(cell(stream)).instantiate(),
        device.create_stream(),
        device.create_event(),
    ]
    builder = stream.create_graph_builder().begin_building(mode)
    launch(builder, ONE, add, out, 1)
    del garbage
    time.sleep(0.02)
    launch(builder, ONE, add, out, 2)
    assert len(builder.end_building().graph_definition.nodes()) == 2
    assert run(builder.complete(), stream, out) == [3]


def test_exit_with_graphs_in_flight_and_in_capture_is_quiet(run_python):
    done = run_python("""
        import time
        from cudakit.core import Device
        (device := Device()).set_current()
        builder = device.create_graph_builder().begin_building()
        builder.callback(lambda: time.sleep(0.01))
        graph, stream = builder.end_building().complete(), device.create_stream()
        for _ in range(10):
            graph.launch(stream)
        unfinished = device.create_graph_builder().begin_building()
        forks, body = unfinished.split(2), unfinished.if_then(unfinished.create_condition()).begin_building()
    """)
    assert done.stderr == ""


def rounds(count, device, stream):
    for number in range(count):
        memory = device.allocate(1024, stream=stream)
        with stream.capture() as graph:
            launch(stream, ONE, kernel("add"), memory, 1)
            host_launch(stream, lambda: None)
        graph.launch(stream)
        defined(memory).instantiate().launch(stream)
        if number % 100 == 0:
            stream.sync()
    del memory, graph
    stream.sync()
    time.sleep(0.1)
    stream.sync()


@pytest.mark.cpu
def test_rounds_of_build_launch_and_drop_leave_no_handle(device, stream):
    from cudakit.cpu._faults import live_handles

    rounds(1, device, stream)
    before = live_handles()
    rounds(50, device, stream)
    assert not live_handles() - before


@pytest.mark.gpu
def test_ten_thousand_rounds_leave_host_and_device_memory_flat(device, stream):
    def used():
        pool = driver.cuDeviceGetMemPool(device.device_id)[1]
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        in_pool = driver.cuMemPoolGetAttribute(
            pool, driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
        )
        return np.array([pages * resource.getpagesize(), int(in_pool[1])])

    rounds(500, device, stream)
    before = used()
    rounds(10_000, device, stream)
    host, on_device = used() - before
    assert host < 2 * 2**20 and on_device <= 0

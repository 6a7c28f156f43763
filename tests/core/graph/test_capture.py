"""`with stream.capture() as graph:`"""

import threading
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from graph_scene import ONE, cell, kernel, read, run
from sample_kernels import fill, saxpy

import cudakit
from cudakit.core import LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, CUDAError, host_launch, launch
from cudakit.core.graph import GraphDefinition

pytestmark = pytest.mark.usefixtures("device")


def labels(drawable):
    return [text.text for text in ElementTree.fromstring(drawable._repr_svg_()).findall(".//{*}text")]


def test_the_block_runs_only_when_the_graph_is_launched(stream):
    out = cell(stream)
    with stream.capture() as graph:
        for digit in (1, 2, 3):
            launch(stream, ONE, kernel("append"), out, digit)
    assert read(out, stream) == [0]
    assert run(graph, stream, out) == [123]
    assert run(graph, stream, out) == [123123]


def test_a_kernel_with_no_stream_is_captured_whatever_its_arrays_stream(device, stream):
    x = cudakit.to_device(np.arange(8, dtype="f4"), stream=device.create_stream())
    y = cudakit.to_device(np.zeros(8, "f4"))
    with stream.capture() as graph:
        saxpy[1, 8](2.0, x, y, 8)
    assert not y.to_numpy().any()
    graph.launch(stream)
    graph.launch(stream)
    assert y.to_numpy().tolist() == (4 * np.arange(8)).tolist()


def test_other_threads_and_other_streams_are_not_captured(device, stream):
    theirs, named, other = cell(stream), cell(stream), device.create_stream()
    with stream.capture() as graph:
        thread = threading.Thread(target=lambda: fill[1, 1](theirs, 5))
        thread.start()
        thread.join()
        fill[1, 1, other](named, 6)
    device.sync()
    assert (read(theirs, stream), read(named, stream), labels(graph)) == ([5], [6], ["0 nodes"])


def test_captures_nest(device, stream):
    out, other = cell(stream), device.create_stream()
    with stream.capture() as outer:
        with other.capture() as inner:
            fill[1, 1](out, 1)
        fill[1, 1](out, 2)
    assert (run(inner, stream, out), run(outer, stream, out)) == ([1], [2])


def test_copies_host_functions_and_side_streams_are_captured(device, stream):
    first, second, side = cell(stream), cell(stream), device.create_stream()
    host, seen = np.zeros(1, "i4"), []
    with stream.capture() as graph:
        side.wait(stream)
        launch(side, ONE, kernel("add"), first, 4)
        stream.wait(side)
        second.copy_from(first, stream=stream)
        second.copy_to(host, stream=stream)
        host_launch(stream, lambda: seen.append(int(host[0])))
    for _ in range(2):
        graph.launch(stream)
    stream.sync()
    assert seen == [4, 8]


def test_an_exception_ends_the_capture_and_leaves_the_stream_usable(stream):
    out = cell(stream)
    with pytest.raises(KeyError), stream.capture() as graph:
        fill[1, 1](out, 1)
        raise KeyError
    with pytest.raises(RuntimeError, match="closed"):
        graph.launch(stream)
    fill[1, 1](out, 2)
    stream.device.sync()
    assert read(out, stream) == [2]


@pytest.mark.parametrize(
    ("name", "illegal"),
    [
        (r"Stream.sync\(\) is not allowed", lambda stream, array: stream.sync()),
        (r"Device.sync\(\).* is not allowed", lambda stream, array: stream.device.sync()),
        (r"to_numpy\(\) is not allowed", lambda stream, array: array.to_numpy()),
        (r"Event.sync\(\) cannot", lambda stream, array: stream.record().sync()),
        ("Event.is_done cannot", lambda stream, array: stream.record().is_done),
    ],
)
def test_an_illegal_call_is_named(stream, name, illegal):
    array = cudakit.to_device(np.zeros(1, "i4"))
    with pytest.raises(CUDAError, match=name), stream.capture():
        fill[1, 1](array, 1)
        illegal(stream, array)
    with stream.capture() as graph:
        fill[1, 1](array, 2)
    graph.launch(stream)
    assert array.to_numpy().tolist() == [2]


def test_a_swallowed_illegal_call_fails_the_capture_at_its_end(stream):
    with pytest.raises(CUDAError, match="earlier call"), stream.capture(), pytest.raises(CUDAError):
        stream.sync()
    stream.sync()


def test_a_refused_argument_does_not_spoil_the_capture(stream):
    out = cell(stream)
    with stream.capture() as graph:
        with pytest.raises(TypeError):
            fill[1, 1](out, 1.5)
        with pytest.raises(RuntimeError, match="still being captured"):
            graph.launch(stream)
        fill[1, 1](out, 3)
    assert run(graph, stream, out) == [3]


def test_the_per_thread_stream_can_be_captured_but_not_the_legacy_one(stream):
    out = cell(stream)
    with pytest.raises(CUDAError, match="create_stream"), LEGACY_DEFAULT_STREAM.capture():
        pass
    with PER_THREAD_DEFAULT_STREAM.capture() as graph:
        fill[1, 1](out, 4)
    assert run(graph, stream, out) == [4]


def test_a_graph_draws_itself_with_its_kernels_names(stream):
    out, other = cell(stream), cell(stream)
    with stream.capture() as graph:
        fill[1, 1](out, 4)
        other.copy_from(out, stream=stream)
        launch(stream, ONE, kernel("append"), out, 1)
    assert labels(graph) == ["fill", "copy 4 B", "append"]


def test_a_drawing_shows_inner_graphs_and_keeps_text_as_text(stream):
    def awkward():
        pass

    awkward.__name__ = '</text><script>&"\0'
    graph = GraphDefinition()
    loop = graph.callback(awkward).while_loop(graph.create_condition(0))
    loop.body.launch(ONE, kernel("add"), None, 1)
    assert labels(graph) == ['host: </text><script>&"', "while", "add"]
    loop.succ.update(loop.pred)
    assert labels(graph) == ["its edges make a cycle"]


@pytest.mark.gpu
def test_only_torchs_own_streams_are_trusted_to_outlive_a_graph(torch, device, stream):
    out, ours = cell(stream), device.create_stream()
    with stream.capture() as graph:
        launch(stream, ONE, kernel("add"), out, 1)
    graph.launch(torch.cuda.Stream())
    with torch.cuda.stream(torch.cuda.ExternalStream(int(ours.handle))):
        graph.launch(current := torch.cuda.current_stream())
    assert torch.cuda.Stream().stream_id % 2 == 1 and current.stream_id % 2 == 0
    device.sync()
    ours.close()
    graph.close()
    assert read(out, stream) == [2]


@pytest.mark.gpu
def test_torchs_and_our_work_share_a_capture(torch, device):
    x, y = torch.ones(8, device="cuda"), torch.zeros(8, device="cuda")
    y.mul_(2)
    torch.cuda.synchronize()
    theirs = torch.cuda.Stream()
    stream = device.create_stream(theirs)
    with stream.capture() as graph:
        saxpy[1, 8](1.0, x, y, 8)
        with torch.cuda.stream(theirs):
            y.mul_(2)
    graph.launch(stream)
    graph.launch(stream)
    stream.sync()
    assert y.tolist() == [6] * 8
    assert labels(graph)[0] == "saxpy" and len(labels(graph)) == 2

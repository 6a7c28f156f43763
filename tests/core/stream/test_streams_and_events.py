import time
import weakref

import pytest
from sample_kernels import stalled

from cudakit.core import (
    LEGACY_DEFAULT_STREAM,
    PER_THREAD_DEFAULT_STREAM,
    CUDAError,
    EventOptions,
    Stream,
    StreamOptions,
)


class Foreign:
    def __init__(self, stream, version=0):
        self.stream, self.version = stream, version

    def __cuda_stream__(self):
        return self.version, int(self.stream.handle)


def test_options_take_effect(device, stream):
    assert (stream.is_nonblocking, stream.priority, stream.device) == (True, 0, device)
    for options in (StreamOptions(nonblocking=False, priority=-1), {"nonblocking": False, "priority": -1}):
        other = device.create_stream(options=options)
        assert (other.is_nonblocking, other.priority) == (False, -1)
        assert [Stream.from_handle(each.handle).is_nonblocking for each in (stream, other)] == [True, False]


@pytest.mark.parametrize("options", [{"priority": -1}, StreamOptions()])
def test_options_in_the_place_of_a_stream_are_named(device, options):
    with pytest.raises(TypeError, match="options="):
        device.create_stream(options)


def test_asking_a_stream_about_itself_leaves_its_capture_whole(device, stream):
    borrowed, buffer = Stream.from_handle(stream.handle), device.allocate(4, stream=stream)
    with stream.capture() as graph:
        assert (stream.is_nonblocking, stream.priority, stream.device) == (True, 0, device)
        with pytest.raises(CUDAError, match=r"is_nonblocking .* not allowed while a graph is being captured"):
            _ = borrowed.is_nonblocking
        buffer.fill(7, stream=stream)
    graph.launch(stream)
    result = buffer.copy_to(bytearray(4), stream=stream)
    stream.sync()
    assert result == bytes([7] * 4)
    event = device.create_event(EventOptions(timing_enabled=True, blocking_sync=True))
    assert (event.is_timing_enabled, event.is_blocking_sync, event.is_ipc_enabled) == (True, True, False)
    assert (event.device, event.context) == (device, device.context)


def test_wrong_options_are_refused(device, stream):
    with pytest.raises(ValueError, match="priority=99 is out of range"):
        device.create_stream(options={"priority": 99})
    with pytest.raises(TypeError, match="StreamOptions or a dict"):
        device.create_stream(options=3)
    with pytest.raises(ValueError, match="not both"):
        device.create_stream(stream, {})


def test_a_foreign_stream_is_wrapped_and_kept_alive(device, stream):
    foreign = Foreign(stream)
    watch, wrapped = weakref.ref(foreign), device.create_stream(foreign)
    del foreign
    assert wrapped == stream == Stream.from_handle(int(stream.handle)) and hash(wrapped) == hash(stream)
    assert wrapped.context == device.context and watch() is not None
    wrapped.close()
    assert watch() is None
    stream.sync()


def test_what_is_no_stream_is_refused(device, stream):
    with pytest.raises(TypeError, match="default_stream"):
        device.allocate(8, stream=None)
    with pytest.raises(RuntimeError, match="version 1"):
        device.create_stream(Foreign(stream, version=1))
    with pytest.raises(ValueError, match="Event or a stream"):
        stream.wait(3)


def test_the_default_streams_follow_the_current_context(device, monkeypatch):
    for token in (LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM):
        token.close()
        token.record().sync()
        assert token.device is device
    assert device.default_stream is LEGACY_DEFAULT_STREAM
    monkeypatch.setenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    assert device.default_stream is PER_THREAD_DEFAULT_STREAM


@pytest.mark.parametrize("target", [Stream.record, lambda stream: stream, Foreign])
def test_waiting_orders_streams(device, stream, target):
    follower = device.create_stream()
    with stalled(stream):
        follower.wait(target(stream))
        after = follower.record()
        time.sleep(0.02)
        assert not after.is_done
    after.sync()
    assert after.is_done


def test_subtracting_events_gives_milliseconds(device, stream):
    start, end = (device.create_event({"timing_enabled": True}) for _ in range(2))
    with pytest.raises(RuntimeError, match="first record both"):
        end - start
    stream.record(start).sync()
    with stalled(stream):
        time.sleep(0.05)
        assert stream.record(end) is end
        with pytest.raises(RuntimeError, match="first wait for both"):
            end - start
    assert 50 <= end - start < 20_000
    with pytest.raises(RuntimeError, match="timing_enabled"):
        stream.record() - start

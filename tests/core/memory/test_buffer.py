import array
import gc
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from memory_scene import read, written
from sample_kernels import fill

from cudakit.core import Buffer, CUDAOutOfMemoryError, Host, MemoryResource
from cudakit.core.utils import CopyOptions, copy_batch


def test_it_describes_itself(device, stream):
    buffer = device.allocate(24, stream=stream)
    for each in (buffer, Buffer.from_handle(buffer.handle, 24)):
        assert (each.size, each.device_id, each.__dlpack_device__()) == (24, 0, (2, 0))
        assert (each.is_device_accessible, each.is_host_accessible, each.is_managed) == (True, False, False)
        assert each == buffer != Buffer.from_handle(buffer.handle, 8)
    assert buffer.memory_resource is device.memory_resource


@pytest.mark.parametrize(
    "kind", [bytes, bytearray, memoryview, lambda data: array.array("i", data), np.frombuffer]
)
def test_host_buffers_are_copied_in_and_out(device, stream, kind):
    data, buffer = bytes(range(16)), device.allocate(16, stream=stream)
    buffer.copy_from(kind(data), stream=stream)
    back = buffer.copy_to(stream=stream).copy_to(bytearray(16), stream=stream)
    stream.sync()
    assert back == data


def test_a_copy_that_would_lose_data_is_refused(device, stream):
    buffer = device.allocate(16, stream=stream)
    for source in (bytes(8), device.allocate(8, stream=stream)):
        with pytest.raises(ValueError, match="source has 8 bytes and the destination 16"):
            buffer.copy_from(source, stream=stream)
    with pytest.raises(ValueError, match="read-only"):
        buffer.copy_to(bytes(16), stream=stream)
    with pytest.raises(ValueError, match="not C-contiguous"):
        buffer.copy_to(np.zeros(4)[::2], stream=stream)
    with pytest.raises(TypeError, match="not list"):
        buffer.copy_from([1.0, 2.0], stream=stream)


def test_a_size_is_a_whole_number_of_bytes(device, stream):
    assert device.allocate(np.int64(4), stream=stream).size == 4
    assert device.allocate(4.7, stream=stream).size == 4
    with pytest.raises(TypeError, match="size must be an integer"):
        device.allocate("4", stream=stream)
    with pytest.raises(OverflowError, match="size must be at least 0, not -1"):
        device.allocate(-1, stream=stream)


def test_an_empty_buffer_works(device, stream):
    buffer = device.allocate(0, stream=stream)
    assert buffer.copy_to(stream=stream).size == 0
    assert buffer.copy_to(bytearray(), stream=stream) == b""


def test_out_of_memory_gives_the_sizes_and_is_not_fatal(device, stream):
    with pytest.raises(CUDAOutOfMemoryError, match=r"Asked for 1,125,899,906,842,624 bytes.* free") as caught:
        device.allocate(2**50, stream=stream)
    twin = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(twin, MemoryError) and (str(twin), twin.status) == (str(caught.value), 2)
    assert device.allocate(8, stream=stream).size == 8


@pytest.mark.parametrize("value", [7, b"a", np.uint16(0x1234), np.float32(1.5), bytearray(b"abcd")])
def test_fill_repeats_a_pattern(device, stream, value):
    pattern = bytes([value]) if isinstance(value, int) else bytes(memoryview(value))
    buffer = device.allocate(16, stream=stream)
    buffer.fill(value, stream=stream)
    buffer[:0].fill(value, stream=stream)
    assert read(buffer, stream) == pattern * (16 // len(pattern))


@pytest.mark.parametrize(
    ("span", "value", "error"),
    [
        (slice(8), 256, OverflowError),
        (slice(8), -1, OverflowError),
        (slice(8), 1.5, TypeError),
        (slice(8), np.float64(1), ValueError),
        (slice(8), b"", ValueError),
        (slice(6), b"abcd", ValueError),
        (slice(1, 5), b"abcd", ValueError),
    ],
)
def test_a_pattern_that_does_not_fit_is_refused(device, stream, span, value, error):
    with pytest.raises(error):
        device.allocate(8, stream=stream)[span].fill(value, stream=stream)


spans = st.builds(slice, *[st.none() | st.integers(-20, 20)] * 2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(spans, spans)
def test_slices_are_those_of_bytes(device, stream, first, second):
    data = bytes(range(16))
    assert read(written(data, stream)[first][second], stream) == data[first][second]


def test_a_slice_keeps_its_allocation_and_is_a_kernel_argument(device, stream):
    whole = written(bytes(16), stream)
    first, second = whole[:8], whole[8:]
    whole.close()
    fill[1, 2, stream](second, 5)
    assert read(first, stream) + read(second, stream) == np.int32([0, 0, 5, 5]).tobytes()
    assert second.memory_resource is device.memory_resource
    with pytest.raises(ValueError, match="step"):
        first[::2]
    with pytest.raises(TypeError, match="slice"):
        first[0]


class Counting(MemoryResource):
    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def __init__(self, upstream):
        self.upstream, self.live, self.streams = upstream, {}, []

    def allocate(self, size, *, stream):
        inner = self.upstream.allocate(size, stream=stream)
        self.live[inner.handle] = inner
        return Buffer.from_handle(inner.handle, size, self, stream=stream)

    def deallocate(self, ptr, size, *, stream):
        self.streams.append(stream)
        self.live.pop(ptr).close(stream)


def test_a_users_resource_frees_once_on_the_chosen_stream(device, stream):
    resource, other = Counting(device.memory_resource), device.create_stream()
    dropped, closed = resource.allocate(8, stream=stream), resource.allocate(8, stream=stream)
    part = dropped[2:]
    del dropped
    closed.close(other)
    closed.close()
    assert resource.streams == [other] and part.owner is None
    del part
    gc.collect(0)
    assert resource.streams == [other, stream] and not resource.live
    with pytest.raises(TypeError, match="must be a MemoryResource"):
        Buffer.from_handle(64, 8, mr=stream)


def test_a_host_only_resource_needs_no_driver(run_python):
    done = run_python("""
        import sys
        from cudakit.core import Buffer, MemoryResource
        class Heap(MemoryResource):
            is_device_accessible = False
            def deallocate(self, ptr, size, *, stream):
                print(ptr, size)
        Buffer.from_handle(64, 8, Heap()).close()
        print("cudakit.bindings.driver" in sys.modules)
    """)
    assert done.stdout == "64 8\nFalse\n"


def test_a_buffer_that_is_not_shared_does_not_pickle(device, stream):
    for buffer in (device.allocate(8, stream=stream), Buffer.from_handle(64, 8)):
        assert not buffer.is_mapped
        with pytest.raises(RuntimeError, match="not IPC-enabled"):
            pickle.dumps(buffer)


@pytest.mark.parametrize("order", ["stream", "during_api_call", "any"])
def test_a_copy_takes_options(device, stream, order):
    source, options = (
        written(b"12345678", stream),
        CopyOptions(order, device, Host(), "prefer_overlap_with_compute"),
    )
    stream.sync()
    assert read(source.copy_to(stream=stream, options=options), stream) == b"12345678"


def test_a_batch_copies_each_pair(device, stream):
    data = [b"first", b"", b"the third"]
    sources = [written(data[0], stream), written(data[1], stream), data[2]]
    for options in (None, CopyOptions(), [CopyOptions(), CopyOptions("any"), CopyOptions("during_api_call")]):
        targets = [device.allocate(len(each), stream=stream) for each in data]
        copy_batch(stream, sources, targets, options=options)
        assert [read(target, stream) for target in targets] == data


def test_a_bad_batch_copies_nothing(device, stream):
    source, target = written(b"new!", stream), written(b"old!", stream)
    for error, on, sources, targets, options in [
        (ValueError, stream, [source, source], [target, target[:2]], None),
        (ValueError, stream, [source], [target, target], None),
        (ValueError, stream, [source], [target], []),
        (ValueError, stream, [], [], None),
        (TypeError, stream, source, target, None),
        (TypeError, stream, [source], [target], {"overlap_mode": "default"}),
        (TypeError, stream, [source], [target], CopyOptions(src_location_hint=0)),
        (TypeError, device.default_stream, [source], [target], None),
    ]:
        with pytest.raises(error):
            copy_batch(on, sources, targets, options=options)
    assert read(target, stream) == b"old!"
    with pytest.raises(ValueError, match="src_access_order must be one of"):
        CopyOptions("now")

import array
import pickle

import numpy as np
import pytest

from cudakit.core import Buffer, CUDAOutOfMemoryError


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

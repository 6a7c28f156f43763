"""Pools, buffers and events pass between real processes."""

import gc
import multiprocessing
import pickle
import time

import pytest
from memory_scene import open_descriptors, read, swap, swap_by_descriptors, swap_from_queue, written
from sample_kernels import stalled

from cudakit.core import Buffer, DeviceMemoryResource, PinnedMemoryResource, VirtualMemoryResource

SPAWN = multiprocessing.get_context("spawn")
SHARED = {"ipc_enabled": True, "max_size": 64 << 20}
RESOURCES = {
    "device": lambda: DeviceMemoryResource(0, SHARED),
    "pinned": lambda: PinnedMemoryResource(SHARED),
    "virtual": lambda: VirtualMemoryResource(0),
}
pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(scope="module")
def worker():
    with SPAWN.Pool(1) as pool:
        yield lambda function, *arguments: pool.apply_async(function, arguments).get(60)


def filled(resource, stream, value=9):
    buffer = resource.allocate(64, stream=stream)
    buffer.fill(value, stream=stream)
    stream.sync()
    return buffer


def settled_descriptors(expected):
    """multiprocessing closes its copy of a descriptor on another thread, just after it has sent it."""
    gc.collect()
    deadline = time.monotonic() + 5
    while open_descriptors() > expected and time.monotonic() < deadline:
        time.sleep(0.01)
    return open_descriptors()


@pytest.mark.parametrize("kind", RESOURCES)
def test_a_worker_reads_and_writes_a_buffer_and_no_descriptor_leaks(stream, worker, kind):
    def round_trip():
        buffer = filled(RESOURCES[kind](), stream)
        assert worker(swap, buffer, 5) == bytes([9] * 4)
        assert read(buffer[:64], stream) == bytes([5] * 64) and not buffer.is_mapped
        buffer.close()
        stream.sync()

    round_trip()
    gc.collect()
    ours, theirs = open_descriptors(), worker(open_descriptors)
    for _ in range(3):
        round_trip()
    assert settled_descriptors(ours) <= ours and worker(open_descriptors) <= theirs


def test_each_kind_can_follow_a_closed_pinned_pool(stream, worker):
    for kind in ("pinned", "virtual", "pinned", "device", "virtual"):
        buffer = filled(RESOURCES[kind](), stream)
        assert worker(swap, buffer, 5) == bytes([9] * 4)
        assert read(buffer[:64], stream) == bytes([5] * 64)


def test_a_virtual_buffer_can_be_the_first_thing_that_a_process_shares(run_python):
    done = run_python("""
        import multiprocessing
        from cudakit.core import VirtualMemoryResource
        buffer, (inbox, outbox) = VirtualMemoryResource(0).allocate(1), multiprocessing.Pipe()
        outbox.send(buffer)
        print(inbox.recv().is_mapped)
    """)
    assert done.stdout == "True\n"


def test_a_slice_is_shared_as_just_those_bytes(stream, worker):
    buffer = written(b"0123456789", stream, RESOURCES["device"]())
    stream.sync()
    assert worker(swap, buffer[2:8], ord("-")) == b"2345"
    assert read(buffer, stream) == b"01------89"


def test_a_grown_buffer_is_shared_whole(stream, worker):
    resource = RESOURCES["virtual"]()
    first = filled(resource, stream)
    grown = resource.modify_allocation(first, first.size + 1)
    assert grown.ipc_descriptor.sizes == (first.size, first.size)
    assert worker(swap, grown, 5) == bytes([9] * 4)
    assert read(grown[-4:], stream) == read(first[:4], stream) == bytes([5] * 4)


def test_descriptors_can_be_sent_instead(stream, worker):
    pool = RESOURCES["device"]()
    buffer, event = filled(pool, stream), stream.record(options={"ipc_enabled": True})
    descriptors = pickle.loads(pickle.dumps((buffer.ipc_descriptor, event.ipc_descriptor)))
    assert worker(swap_by_descriptors, pool.allocation_handle, *descriptors, 5) == bytes([9] * 4)
    assert read(buffer, stream) == bytes([5] * 64)


def test_a_child_waits_for_an_event_and_its_death_harms_nothing(stream):
    pool, inbox, outbox = RESOURCES["device"](), SPAWN.Queue(), SPAWN.Queue()
    first, second = filled(RESOURCES["virtual"](), stream), filled(pool, stream)
    child = SPAWN.Process(target=swap_from_queue, args=(first, inbox, outbox), daemon=True)
    child.start()
    assert outbox.get(timeout=60) == bytes([9] * 4)
    with stalled(stream):
        second.fill(7, stream=stream)
        event = stream.record(options={"ipc_enabled": True})
        inbox.put((second, event))
        assert outbox.get(timeout=60) is False
    assert outbox.get(timeout=60) == bytes([7] * 4)
    inbox.put(second)
    child.join(60)
    assert child.exitcode == 3
    assert (read(first[:1], stream), read(second[:1], stream)) == (b"\1", b"\2")
    assert read(filled(pool, stream), stream) == bytes([9] * 64)


def test_file_descriptors_can_come_another_way(stream):
    resource = RESOURCES["virtual"]()
    buffer = filled(resource, stream)
    sent = buffer.ipc_descriptor
    rebuilt = type(sent).from_fds(sent.fds, sent.sizes, size=4)
    del sent
    twin = Buffer.from_ipc_descriptor(resource, rebuilt, stream=stream)
    assert twin.is_mapped and twin.handle != buffer.handle and read(twin, stream) == bytes([9] * 4)
    with pytest.raises(RuntimeError, match="cannot be exported again"):
        twin.ipc_descriptor  # noqa: B018
    with pytest.raises(ValueError, match="cannot make a buffer"):
        type(rebuilt).from_fds(rebuilt.fds, rebuilt.sizes, size=buffer.size + 1)


def test_mistakes_are_named(device, stream):
    pool = RESOURCES["device"]()
    buffer = filled(pool, stream)
    with pytest.raises(RuntimeError, match="not IPC-enabled"):
        device.memory_resource.allocation_handle  # noqa: B018
    with pytest.raises(RuntimeError, match="not IPC-enabled"):
        stream.record().ipc_descriptor  # noqa: B018
    with pytest.raises(RuntimeError, match="send it through multiprocessing"):
        pickle.loads(pickle.dumps(buffer))
    with pytest.raises(TypeError, match="through multiprocessing"):
        pickle.dumps(pool.allocation_handle)
    with pytest.raises(TypeError, match="the exporter's"):
        Buffer.from_ipc_descriptor(pool, buffer.ipc_descriptor, stream=stream)
    with pytest.raises(TypeError, match="descriptor of a VirtualMemoryBuffer"):
        Buffer.from_ipc_descriptor(RESOURCES["virtual"](), buffer.ipc_descriptor, stream=stream)
    with pytest.raises(TypeError, match="cannot allocate"):
        DeviceMemoryResource.from_allocation_handle(0, pool.allocation_handle).allocate(8, stream=stream)
    with pytest.raises(ValueError, match="not a file descriptor"):
        DeviceMemoryResource.from_allocation_handle(0, -1)

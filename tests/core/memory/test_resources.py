"""Each memory resource: its buffers, options and attributes."""

import pickle

import numpy as np
import pytest
from memory_scene import read, written
from sample_kernels import fill

from cudakit.bindings import driver
from cudakit.core import (
    Buffer,
    CUDAError,
    CUDAOutOfMemoryError,
    DeviceMemoryResource,
    GraphMemoryResource,
    Host,
    LegacyPinnedMemoryResource,
    ManagedBuffer,
    ManagedMemoryResource,
    PinnedMemoryResource,
    VirtualMemoryResource,
    VirtualMemoryResourceOptions,
)
from cudakit.core.utils import StridedMemoryView, discard_batch, discard_prefetch_batch, prefetch_batch

MIB = 1 << 20
SMALL = {"max_size": 64 * MIB}
pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(
    ("kind", "arguments", "place"),
    [
        (DeviceMemoryResource, (0,), (0, False, False, 2)),
        (DeviceMemoryResource, (0, SMALL), (0, False, False, 2)),
        (VirtualMemoryResource, (0,), (0, False, False, 2)),
        (PinnedMemoryResource, (), (-1, True, False, 3)),
        (PinnedMemoryResource, (SMALL,), (-1, True, False, 3)),
        (PinnedMemoryResource, (SMALL | {"numa_id": 0},), (-1, True, False, 3)),
        (LegacyPinnedMemoryResource, (), (-1, True, False, 3)),
        (ManagedMemoryResource, (), (-1, True, True, 13)),
        (ManagedMemoryResource, ({"preferred_location": 0},), (0, True, True, 13)),
        (ManagedMemoryResource, ({"preferred_location": -1},), (-1, True, True, 13)),
    ],
)
def test_a_kernel_writes_its_buffers(stream, kind, arguments, place):
    resource = kind(*arguments)
    buffer = resource.allocate(16, stream=stream)
    assert (
        buffer.device_id,
        buffer.is_host_accessible,
        buffer.is_managed,
        buffer.__dlpack_device__()[0],
    ) == place
    assert buffer.is_device_accessible and buffer.memory_resource is resource
    fill[1, 4, stream](buffer, 3)
    assert read(buffer[:16], stream) == np.int32([3] * 4).tobytes()
    if buffer.is_host_accessible:
        assert np.from_dlpack(buffer).view("i4").tolist() == [3] * 4
    assert resource.allocate(0, stream=stream).size == 0
    with pytest.raises(OverflowError):
        resource.allocate(-1, stream=stream)


def test_a_pool_reports_and_returns_its_memory(stream):
    pool = DeviceMemoryResource(0, SMALL)
    usage = pool.attributes
    usage.release_threshold, usage.reuse_allow_opportunistic = 2**40, False
    assert (usage.release_threshold, usage.reuse_allow_opportunistic) == (2**40, False)
    with pool.allocate(MIB, stream=stream):
        assert usage.used_mem_current == MIB
    stream.sync()
    assert (usage.used_mem_current, usage.used_mem_high) == (0, MIB) and usage.reserved_mem_current >= MIB
    usage.used_mem_high = 0
    pool.trim()
    assert (usage.used_mem_high, usage.reserved_mem_current) == (0, 0)
    assert f"release_threshold={2**40}" in repr(usage)
    with pytest.raises(ValueError, match="only be set to 0"):
        usage.used_mem_high = 1
    with pytest.raises(AttributeError):
        usage.used_mem_current = 0


@pytest.mark.parametrize(
    "make",
    [lambda: DeviceMemoryResource(0, SMALL), lambda: PinnedMemoryResource(SMALL)],
    ids=["device", "pinned"],
)
def test_a_pool_keeps_to_its_size(stream, make):
    pool = make()
    with pytest.raises(CUDAOutOfMemoryError, match="Asked for 268,435,456 bytes"):
        pool.allocate(256 * MIB, stream=stream)
    assert pool.allocate(8, stream=stream).size == 8


def test_buffers_outlive_their_pool_and_only_an_owned_pool_closes(device, stream):
    with DeviceMemoryResource(device, SMALL) as pool:
        buffer = written(b"kept", stream, pool)
        assert pool.is_handle_owned and int(pool.handle)
    assert pool.is_closed and not int(pool.handle) and read(buffer, stream) == b"kept"
    with pytest.raises(RuntimeError, match="closed"):
        pool.allocate(8, stream=stream)
    with DeviceMemoryResource(device) as shared:
        assert not shared.is_handle_owned and shared.attributes.release_threshold > 0
    assert not shared.is_closed and shared.peer_accessible_by == set()


@pytest.mark.cpu
def test_peer_access_is_a_live_set(run_python):
    program = """
        from cudakit.core import Device, DeviceMemoryResource
        pool = DeviceMemoryResource(0, {})
        peers = pool.peer_accessible_by
        def show():
            print(sorted(map(int, peers)), end="")
        pool.peer_accessible_by = [0, 1]; show()
        peers.add(Device(2)); peers.discard(1); peers.discard(1); show()
        pool.peer_accessible_by |= {1}; show()
        peers.symmetric_difference_update([2, 3]); show()
        peers.intersection_update([3]); show()
        assert 3 in peers and Device(3) in peers and peers == {Device(3)} and "3" not in peers
        peers.clear(); show()
    """
    assert run_python(program, CUDAKIT_CPU_DEVICES=4).stdout == "[1][2][1, 2][1, 3][3][]"


BAD_OPTIONS = {
    "a negative size": lambda: DeviceMemoryResource(0, {"max_size": -1}),
    "no such peer": lambda: DeviceMemoryResource(0).peer_accessible_by.add(99),
    "a negative NUMA node": lambda: PinnedMemoryResource({"numa_id": -1}),
    "a negative location": lambda: ManagedMemoryResource({"preferred_location": -2}),
    "no such location": lambda: ManagedMemoryResource({"preferred_location": 99}),
    "a device with no number": lambda: ManagedMemoryResource({"preferred_location_type": "device"}),
    "no such kind of location": lambda: ManagedMemoryResource({"preferred_location_type": "disk"}),
    "the host with a number": lambda: ManagedMemoryResource(
        {"preferred_location_type": "host", "preferred_location": 0}
    ),
    "virtual on the host": lambda: VirtualMemoryResource(0, {"location_type": "host"}),
    "virtual on a NUMA node": lambda: VirtualMemoryResource(0, {"location_type": "host_numa"}),
    "virtual on this NUMA node": lambda: VirtualMemoryResource(0, {"location_type": "host_numa_current"}),
    "a NUMA node for a device": lambda: VirtualMemoryResource(0, {"numa_id": 0}),
    "virtual and managed": lambda: VirtualMemoryResource(0, {"allocation_type": "managed"}),
    "write-only": lambda: VirtualMemoryResource(0, {"self_access": "w"}),
    "a negative host": lambda: Host(-1),
    "two NUMA nodes": lambda: Host(0, is_numa_current=True),
}


@pytest.mark.parametrize("make", BAD_OPTIONS.values(), ids=BAD_OPTIONS)
def test_a_bad_option_is_refused(make):
    with pytest.raises(ValueError):
        make()


def test_there_is_one_object_for_each_host():
    hosts = [Host(), Host(0), Host.numa_current()]
    assert len(set(hosts)) == 3
    assert all(pickle.loads(pickle.dumps(host)) is host is eval(repr(host)) for host in hosts)


def test_advice_on_a_pools_memory_is_kept_or_explained(stream):
    buffer = ManagedMemoryResource().allocate(2 * MIB, stream=stream)
    stream.sync()
    try:
        buffer.read_mostly = True
    except CUDAError as error:
        assert "cuMemAllocManaged" in str(error)
    else:
        assert buffer.read_mostly


def test_advice_is_kept_by_the_driver(device, request):
    address = driver.cuMemAllocManaged(2 * MIB, 1)[1]
    request.addfinalizer(lambda: driver.cuMemFree(address))
    buffer = ManagedBuffer.from_handle(address, 2 * MIB)
    twin = ManagedBuffer.from_handle(buffer.handle, buffer.size, owner=buffer)
    for place in (device, Host(), None):
        buffer.preferred_location = place
        assert twin.preferred_location is place
    for choice in (True, False):
        buffer.read_mostly = choice
        assert twin.read_mostly is choice
    buffer.accessed_by = [device, Host()]
    assert twin.accessed_by == {device, Host()}
    buffer.accessed_by.discard(Host())
    assert list(twin.accessed_by) == [device]
    with pytest.raises(ValueError, match="Device or Host"):
        buffer.accessed_by.add(Host(0))


def test_prefetch_keeps_the_contents_and_is_remembered(device, stream):
    first, second = (written(bytes([n]) * 2 * MIB, stream, ManagedMemoryResource()) for n in (1, 2))
    for move, expected in [
        (lambda: prefetch_batch(stream, [first, first[:0], second], device), (device, device)),
        (lambda: first.prefetch(Host(), stream=stream), (Host(), device)),
        (lambda: prefetch_batch(stream, [first, second], [device, Host()]), (device, Host())),
        (lambda: prefetch_batch(device.default_stream, [first, second], Host()), (Host(), Host())),
    ]:
        move()
        device.sync()
        assert (first.last_prefetch_location, second.last_prefetch_location) == expected
    assert read(first[-1:], stream) + read(second[:1], stream) == b"\1\2"


def test_discarded_memory_can_be_written_again(device, stream):
    buffer = ManagedMemoryResource().allocate(2 * MIB, stream=stream)
    buffer.discard(stream=stream)
    buffer.discard_prefetch(device, stream=stream)
    buffer.fill(4, stream=stream)
    assert read(buffer[-2:], stream) == b"\4\4" and buffer.last_prefetch_location is device
    for error, attempt in [
        (ValueError, lambda: discard_batch(stream, [device.allocate(8, stream=stream)])),
        (ValueError, lambda: discard_batch(stream, [])),
        (TypeError, lambda: discard_batch(stream, buffer)),
        (TypeError, lambda: discard_batch(device.default_stream, [buffer])),
        (ValueError, lambda: discard_prefetch_batch(stream, [buffer], [device, device])),
        (TypeError, lambda: buffer.prefetch(0, stream=stream)),
    ]:
        with pytest.raises(error):
            attempt()


@pytest.mark.cpu
def test_the_oldest_driver_falls_back_or_names_the_version(run_python):
    program = """
        from cudakit.core import *
        from cudakit.core.utils import CopyOptions, copy_batch
        stream = Device().create_stream()
        pinned, back = PinnedMemoryResource().allocate(2, stream=stream), bytearray(2)
        copy_batch(stream, [b"ok"], [pinned], options=CopyOptions("any"))
        pinned.copy_to(back, stream=stream)
        stream.sync()
        print(back.decode())
        early = CopyOptions("during_api_call")
        for attempt in (ManagedMemoryResource, lambda: pinned.copy_to(stream=stream, options=early)):
            try:
                attempt()
            except RuntimeError as error:
                print("13.0" in str(error) and "12.4" in str(error))
    """
    assert run_python(program, CUDAKIT_CPU_DRIVER_VERSION=12040).stdout == "ok\nTrue\nTrue\n"


@pytest.mark.parametrize(("growth", "is_in_place"), [(2, True), (16, True), (17, False)])
def test_a_virtual_buffer_grows_without_a_copy(stream, growth, is_in_place):
    resource = VirtualMemoryResource(0)
    old = resource.allocate(2 * MIB - 1, stream=stream)
    new = resource.modify_allocation(old, growth * old.size)
    assert (old.size, new.size, new.handle == old.handle) == (2 * MIB, growth * 2 * MIB, is_in_place)
    seam = new[old.size - 2 : old.size + 2]
    seam.copy_from(b"abcd", stream=stream)
    assert read(old[-2:], stream) == b"ab"
    old.close()
    assert read(seam, stream) == b"abcd"


def test_two_buffers_grown_from_one_share_only_its_memory(stream):
    resource = VirtualMemoryResource(0)
    old = resource.allocate(1, stream=stream)
    first, second = (resource.modify_allocation(old, 2 * old.size) for _ in range(2))
    first.fill(1, stream=stream)
    second.fill(2, stream=stream)
    assert read(first[old.size - 1 : old.size + 1], stream) == b"\2\1"
    assert resource.modify_allocation(first, 3 * old.size).handle == old.handle


def test_an_address_hint_is_taken():
    # The driver ignores a hint into the addresses that it keeps for itself, where it puts small reservations.
    start = int(driver.cuMemAddressReserve(size := 1 << 38, 64 * MIB, 0, 0)[1])
    driver.cuMemAddressFree(start, size)
    start += size // 2
    driver.cuMemAddressFree(taken := int(driver.cuMemAddressReserve(64 * MIB, 0, start, 0)[1]), 64 * MIB)
    if taken != start:
        pytest.skip("the driver itself ignores the hint on this machine")
    assert VirtualMemoryResource(0, {"addr_hint": start}).allocate(64 * MIB).handle == start


def test_growing_is_checked_and_can_start_from_nothing(device, stream):
    resource = VirtualMemoryResource(device)
    buffer = resource.modify_allocation(resource.allocate(0), 1)
    alias = resource.modify_allocation(buffer, 1)
    assert alias is not buffer and (alias.handle, alias.size) == (buffer.handle, buffer.size) > (0, 0)
    for error, arguments in [
        (TypeError, (device.allocate(8, stream=stream), 16)),
        (TypeError, (buffer[:8], 16)),
        (ValueError, (buffer, 16, {"handle_type": None})),
        (OverflowError, (buffer, 2**64 + buffer.size - 1)),
        (CUDAOutOfMemoryError, (buffer, 2**45)),
    ]:
        with pytest.raises(error):
            resource.modify_allocation(*arguments)
    buffer.close()
    alias.fill(1, stream=stream)
    assert read(alias[:1], stream) == b"\1"


def test_virtual_memory_can_be_the_hosts():
    resource = VirtualMemoryResource(0, {"location_type": "host_numa", "numa_id": 0, "handle_type": None})
    buffer = resource.allocate(1)
    np.from_dlpack(buffer)[:] = 6
    assert np.from_dlpack(buffer[-2:]).tolist() == [6, 6]
    assert (resource.device, buffer.device_id, resource.is_ipc_enabled) == (None, -1, False)


def test_a_virtual_resource_keeps_the_options_that_it_was_given():
    options = VirtualMemoryResourceOptions()
    resource = VirtualMemoryResource(0, options)
    options.location_type, options.handle_type = "host", None
    assert resource.is_ipc_enabled and resource.allocate(1).device_id == 0


def test_virtual_memory_from_the_bindings_is_freed_by_the_resource(device):
    resource, size = VirtualMemoryResource(device), 2 * MIB
    with resource.allocate(size) as donor:
        memory, start = (
            driver.cuMemRetainAllocationHandle(donor.handle)[1],
            driver.cuMemAddressReserve(size, 0, 0, 0)[1],
        )
        assert driver.cuMemMap(start, size, 0, memory, 0) == driver.cuMemRelease(memory) == (0,)
    Buffer.from_handle(start, size, resource).close()
    assert driver.cuMemRetainAllocationHandle(int(start))[0] != 0


def test_slices_and_views_do_not_put_off_a_graphs_free_node(device, stream):
    out, builder = written(bytes(4), stream), device.create_graph_builder().begin_building()
    with GraphMemoryResource(device).allocate(8, stream=builder) as scratch:
        fill[1, 2, builder](StridedMemoryView.from_buffer(scratch, (2,), dtype="i4"), 7)
        scratch[4:].copy_to(out, stream=builder)
    graph = builder.end_building().complete()
    for _ in range(2):  # A graph that leaves memory allocated cannot be launched again.
        graph.launch(stream)
    assert read(out, stream) == np.int32(7).tobytes()


def test_a_captured_graph_allocates_and_frees(device, stream):
    resource, out = GraphMemoryResource(device), device.allocate(8, stream=stream)
    with pytest.raises(RuntimeError, match="non-capturing"):
        resource.allocate(8, stream=stream)
    driver.cuStreamBeginCapture(stream.handle, 0)
    with pytest.raises(RuntimeError, match="GraphMemoryResource"):
        device.allocate(8, stream=stream)
    with resource.allocate(8, stream=stream) as scratch:
        scratch.fill(8, stream=stream)
        scratch.copy_to(out, stream=stream)
    DeviceMemoryResource(device, SMALL).trim()  # This must not invalidate the capture.
    unfreed = resource.allocate(8, stream=stream)
    status, graph = driver.cuStreamEndCapture(stream.handle)
    assert status == 0
    nodes = driver.cuGraphGetNodes(graph, 5)[1]
    kinds = sorted(
        driver.cuGraphNodeGetType(node)[1].name.removeprefix("CU_GRAPH_NODE_TYPE_") for node in nodes
    )
    assert kinds == ["MEMCPY", "MEMSET", "MEM_ALLOC", "MEM_ALLOC", "MEM_FREE"]
    executable = driver.cuGraphInstantiate(graph, 0)[1]
    assert driver.cuGraphLaunch(executable, stream.handle) == (0,)
    assert read(out, stream) == bytes([8] * 8) and resource.attributes.used_mem_high > 0
    unfreed.close()
    stream.sync()
    driver.cuGraphExecDestroy(executable)
    driver.cuGraphDestroy(graph)
    resource.trim()
    assert resource is pickle.loads(pickle.dumps(resource)) and resource.attributes.reserved_mem_current == 0

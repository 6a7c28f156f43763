"""What the tests of memory share, and the work that they send to other processes."""

import os

from cudakit.core import Buffer, Device, DeviceMemoryResource, Event


def written(data, stream, resource=None):
    buffer = (resource or stream.device).allocate(len(data), stream=stream)
    buffer.copy_from(data, stream=stream)
    return buffer


def read(buffer, stream):
    data = buffer.copy_to(bytearray(buffer.size), stream=stream)
    stream.sync()
    return bytes(data)


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


def swap(buffer, value, event=None):
    """Returns the first bytes of another process's buffer, as they are after `event`, and fills it with `value`."""
    assert buffer.is_mapped
    with Device().create_stream() as stream, buffer:
        if event is not None:
            stream.wait(event)
        seen = read(buffer[:4], stream)
        buffer.fill(value, stream=stream)
        stream.sync()
    return seen


def swap_by_descriptors(handle, descriptor, event_descriptor, value):
    pool, stream = DeviceMemoryResource.from_allocation_handle(0, int(handle)), Device().create_stream()
    assert pool.is_mapped and pool.uuid is None and pool.register(handle.uuid) is pool
    assert DeviceMemoryResource.from_registry(handle.uuid) is pool
    first, second = (Buffer.from_ipc_descriptor(pool, descriptor, stream=stream) for _ in range(2))
    first.close()
    assert second.ipc_descriptor == descriptor
    return swap(second, value, Event.from_ipc_descriptor(event_descriptor))


def swap_from_queue(first, inbox, outbox):
    outbox.put(swap(first, 1))
    buffer, event = inbox.get()
    outbox.put(event.is_done)
    outbox.put(swap(buffer, 2, event))
    kept = inbox.get()
    os._exit(3 if kept.is_mapped else 4)  # With no cleaning up, as in a crash.

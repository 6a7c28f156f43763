import gc

import pytest

import cudakit
from cudakit.bindings import driver
from cudakit.core import ContextOptions, CUDAError, SMResource, SMResourceOptions, Stream, WorkqueueResource
from cudakit.core._context import device_resources as resources
from cudakit.core._context.current import green_owners
from cudakit.pathfinder import VersionError

report = cudakit.kernel("""
__global__ void report(unsigned* sms) {
    unsigned sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    sms[blockIdx.x] = sm + 1;
    for (long long start = clock64(); clock64() - start < 20000;) {}
}""")
append_digit = cudakit.kernel("""
__global__ void append_digit(volatile int* number, int digit, long long delay) {
    for (long long start = clock64(); clock64() - start < delay;) {}
    *number = 10 * *number + digit;
}""")


def sms_used(stream):
    sms = cudakit.zeros(4096, "uint32")
    report[sms.size, 1, stream](sms)
    stream.sync()
    assert sms.to_numpy().all()
    return set(sms.to_numpy().tolist())


@pytest.fixture
def groups(device):
    whole = device.resources.sm
    return whole.split(SMResourceOptions(count=[whole.min_partition_size] * 2))[0]


@pytest.mark.gpu
def test_a_device_and_its_primary_context_have_every_multiprocessor(device, stream):
    counts = {each.resources.sm.sm_count for each in (device, device.context, stream)}
    assert counts == {device.properties.multiprocessor_count} and not device.context.is_green


@pytest.mark.gpu
@pytest.mark.parametrize("count", [None, 1, 16, (8, 8, 8)])
def test_a_split_loses_no_multiprocessor(device, count):
    whole = device.resources.sm
    groups, rest = whole.split(SMResourceOptions(count=count))
    assert len(groups) == (3 if isinstance(count, tuple) else 1)
    assert sum(group.sm_count for group in groups) + rest.sm_count == whole.sm_count
    assert all(group.sm_count % whole.coscheduled_alignment == 0 for group in groups)


@pytest.mark.gpu
def test_groups_that_do_not_fit_are_refused(device):
    whole = device.resources.sm
    with pytest.raises(ValueError, match=r"can(not)? be made"):
        whole.split({"count": [1] * whole.sm_count})


@pytest.fixture
def newer_driver(device):
    if driver.cuDriverGetVersion()[1] < 13010:
        pytest.skip("needs a driver for CUDA 13.1")


@pytest.mark.gpu
@pytest.mark.usefixtures("newer_driver")
@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"count": (8, 32)}, [8, 32]),
        ({"count": (10, 5), "coscheduled_sm_count": 2}, [10, 6]),
        ({"count": (8, 9), "backfill": (False, True)}, [8, 10]),
    ],
)
def test_unequal_groups_run_on_their_own_multiprocessors(device, options, sizes):
    groups, _ = device.resources.sm.split(options)
    first, second = (
        sms_used(device.create_context({"resources": [each]}).create_stream()) for each in groups
    )
    assert [len(first), len(second)] == [group.sm_count for group in groups] == sizes and not first & second


@pytest.mark.gpu
@pytest.mark.usefixtures("newer_driver")
def test_a_backfilled_group_with_no_count_takes_all_that_is_left(device):
    whole = device.resources.sm
    (_, others), rest = whole.split(SMResourceOptions((8, None), 2, backfill=(False, True)))
    assert (others.sm_count, rest.sm_count) == (whole.sm_count - 8, 0)


@pytest.mark.gpu
@pytest.mark.usefixtures("newer_driver")
def test_a_green_context_gets_the_work_queues_that_were_configured(device, groups):
    queues = device.resources.workqueue
    assert (queues.sharing_scope, queues.device) == ("device_ctx", device)
    queues.configure({"sharing_scope": "green_ctx_balanced", "concurrency_limit": 3})
    stream = device.create_context(ContextOptions([groups[0], queues])).create_stream()
    found = stream.resources.workqueue
    assert (found.sharing_scope, found.concurrency_limit) == ("green_ctx_balanced", 3)
    assert len(sms_used(stream)) == groups[0].sm_count
    with pytest.raises(ValueError, match="at most one WorkqueueResource"):
        device.create_context(ContextOptions([groups[0], queues, queues]))


@pytest.mark.gpu
def test_two_green_contexts_run_on_their_own_multiprocessors(device, groups):
    first, second = (
        sms_used(device.create_context(ContextOptions([each])).create_stream()) for each in groups
    )
    assert len(first) == len(second) == groups[0].sm_count and not first & second


@pytest.mark.gpu
def test_a_green_context_is_the_same_however_it_is_found(device, groups):
    context = device.create_context(ContextOptions(groups))
    stream = context.create_stream()
    for found in (context, stream.context, Stream.from_handle(stream.handle).context):
        assert found == context and found.is_green
        assert found.resources.sm.sm_count == 2 * groups[0].sm_count


@pytest.mark.gpu
def test_a_current_green_context_takes_the_devices_streams_and_memory(device, groups):
    previous = device.set_current(device.create_context(ContextOptions(groups[:1])))
    try:
        gc.collect()
        assert device.context.is_green and not previous.is_green
        assert (
            len(sms_used(device.create_stream()))
            == len(sms_used(device.default_stream))
            == groups[0].sm_count
        )
    finally:
        device.set_current(previous)


@pytest.mark.gpu
def test_a_green_context_lasts_as_long_as_its_stream(device, groups, recwarn):
    with device.create_context(ContextOptions(groups[:1])) as context:
        stream, value = context.create_stream(), int(context.handle)
    stream.record().sync()
    assert stream.resources.sm.sm_count == groups[0].sm_count
    stream.close()
    assert value not in green_owners and not recwarn.list


@pytest.mark.gpu
def test_a_green_contexts_share_can_be_split_again(device):
    size = device.resources.sm.min_partition_size
    context = device.create_context(ContextOptions(device.resources.sm.split({"count": 2 * size})[0]))
    assert [group.sm_count for group in context.resources.sm.split({"count": (size, size)})[0]] == [
        size,
        size,
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("is_current", [False, True])
def test_a_green_launch_follows_the_default_stream_that_is_writing_its_array(device, groups, is_current):
    context, cell = device.create_context(ContextOptions(groups[:1])), cudakit.zeros(1, "int32")
    stream = device.default_stream if is_current else context.create_stream()
    append_digit[1, 1, context.create_stream()](cell, 0, 0)  # Loading the kernel there could wait by itself.
    device.sync()
    append_digit[1, 1](cell, 1, 10**8)
    previous = device.set_current(context if is_current else device.context)
    try:
        append_digit[1, 1, stream](cell, 2, 0)
    finally:
        device.set_current(previous)
    assert cell.to_numpy().tolist() == [12]


@pytest.mark.gpu
def test_waiting_for_the_device_leaves_a_green_capture_whole(device, groups):
    stream, cell = (
        device.create_context(ContextOptions(groups[:1])).create_stream(),
        cudakit.zeros(1, "int32"),
    )
    device.sync()
    with stream.capture() as graph:
        append_digit[1, 1](cell, 4, 0)
        with pytest.raises(CUDAError, match="not allowed while a graph is being captured"):
            device.sync()
    graph.launch(stream)
    assert cell.to_numpy().tolist() == [4]


def share(kind, sm_count=0):
    struct = driver.CUdevResource()
    struct.sm.smCount = sm_count
    return kind._of(struct, 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"count": []}, "at least one group"),
        ({"count": -8}, "negative"),
        ({"count": (64, 64, 64)}, "192 multiprocessors were asked for, but there are 132"),
        ({"count": (8, 8), "backfill": [True]}, "backfill has 1 entries, but count has 2"),
    ],
)
def test_a_bad_split_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        share(SMResource, 132).split(options)


def test_an_uneven_split_goes_to_a_driver_that_has_it(monkeypatch):
    def split(name, count, whole, flags, groups):
        asked.extend((name, group.smCount, group.coscheduledSmCount, group.flags) for group in groups)
        return [driver.CUdevResource() for _ in groups], driver.CUdevResource()

    asked, options = [], SMResourceOptions((8, None), coscheduled_sm_count=4, backfill=(False, True))
    monkeypatch.setattr(resources, "call", split)
    monkeypatch.setattr(resources, "driver_version", lambda: 13000)
    with pytest.raises(VersionError, match=r"13\.1 or later, and this one is 13\.0"):
        share(SMResource, 132).split(options)
    monkeypatch.setattr(resources, "driver_version", lambda: 13010)
    share(SMResource, 132).split(options)
    assert asked == [("cuDevSmResourceSplit", 8, 4, 0), ("cuDevSmResourceSplit", 0, 4, 1)]


def test_work_queues_are_configured_in_place():
    queues = share(WorkqueueResource)
    queues.configure({"sharing_scope": "green_ctx_balanced"})
    queues.configure({"concurrency_limit": 4})
    assert (queues.sharing_scope, queues.concurrency_limit) == ("green_ctx_balanced", 4)
    with pytest.raises(ValueError, match="at least 1"):
        queues.configure({"concurrency_limit": 0})


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: None, "its share of the device"),
        (lambda: ContextOptions([]), "empty"),
        (lambda: ContextOptions([8]), "not int"),
        (lambda: ContextOptions([share(SMResource)]), "no multiprocessors"),
    ],
)
def test_a_context_needs_real_resources(device, make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        device.create_context(make())


@pytest.mark.cpu
def test_the_cpu_device_says_that_it_cannot_be_split(device):
    with pytest.raises(CUDAError, match=r"NOT_SUPPORTED.*CPU device"):
        _ = device.resources.sm

"""What the driver does when it is used properly. Most of these hold for a GPU's driver too."""

import array
import ctypes
import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cpu.driver_scene import DESCRIPTOR, MIB, Place, Scene, access, filled, image, ok, on_thread, place

from cudakit.bindings import driver as cu
from cudakit.cpu._faults import live_handles

pytestmark = pytest.mark.device
NOT_READY = cu.CUresult.CUDA_ERROR_NOT_READY
PREAMBLE = f"""
        import os, sys
        sys.path.insert(0, {os.path.dirname(os.path.dirname(__file__))!r})
        from cpu.driver_scene import *
"""


@pytest.fixture
def s():
    with Scene() as scene:
        yield scene


def test_each_thread_has_its_own_stack_of_contexts(s):
    assert int(on_thread(lambda: ok(cu.cuCtxGetCurrent()))) == 0
    assert int(ok(cu.cuCtxGetCurrent())) == int(s.context)


def test_work_waits_in_its_stream_while_other_streams_go_on(s):
    ok(cu.cuMemsetD32Async(s.pinned, 1, 2, s.stream))
    ok(cu.cuStreamSynchronize(s.stream))
    other, numbers = s.new_stream(), (ctypes.c_int * 2).from_address(s.pinned)
    gate = s.hold_up(s.stream)
    ok(cu.cuMemsetD32Async(s.pinned, 2, 1, s.stream))
    ok(cu.cuMemsetD32Async(s.pinned + 4, 3, 1, other))
    ok(cu.cuStreamSynchronize(other))
    assert (list(numbers), cu.cuStreamQuery(s.stream)[0]) == ([1, 3], NOT_READY)
    gate.set()
    ok(cu.cuStreamSynchronize(s.stream))
    assert list(numbers) == [2, 3]


@pytest.mark.parametrize(
    ("first", "second"),
    [("blocking", "legacy"), ("legacy", "blocking"), ("per-thread", "legacy"), ("legacy", "per-thread")],
)
def test_the_legacy_stream_and_blocking_streams_wait_for_each_other(s, first, second):
    streams = {
        "blocking": s.new_stream(0),
        "legacy": cu.CU_STREAM_LEGACY,
        "per-thread": cu.CU_STREAM_PER_THREAD,
    }
    first, second = streams[first], streams[second]
    gate = s.hold_up(first)
    event = s.recorded(second)
    ok(cu.cuEventSynchronize(s.recorded(s.stream)))
    assert cu.cuEventQuery(event)[0] == NOT_READY
    gate.set()
    ok(cu.cuEventSynchronize(event))


def test_events_order_streams_and_measure_time(s):
    start = s.recorded(s.stream)
    ok(cu.cuEventSynchronize(start))
    gate = s.hold_up(s.stream)
    end = s.recorded(s.fork(s.stream))
    assert cu.cuEventElapsedTime(start, end)[0] == NOT_READY
    threading.Timer(0.02, gate.set).start()
    ok(cu.cuEventSynchronize(end))
    assert ok(cu.cuEventElapsedTime(start, end)) >= 19


def test_a_destroyed_stream_finishes_its_work(s):
    memory, stream = s.memory, ok(cu.cuStreamCreate(1))
    gate = s.hold_up(stream)
    ok(cu.cuMemsetD32Async(memory, 7, 1, stream))
    ok(cu.cuStreamDestroy(stream))
    gate.set()
    assert s.read(memory) == [7]


def test_a_pageable_source_may_change_once_the_copy_has_been_asked_for(s):
    memory, source = s.memory, array.array("i", [5])
    gate = s.hold_up(s.stream)
    ok(cu.cuMemcpyAsync(memory, source.buffer_info()[0], 4, s.stream))
    source[0] = 6
    gate.set()
    assert s.read(memory) == [5]


def test_pitched_fills_and_copies_touch_only_their_rows(s):
    ok(cu.cuMemsetD32(s.memory, 0, 16))
    ok(cu.cuMemsetD2D32(s.memory, 16, 9, 1, 2))
    sides = {
        "srcDevice": s.memory,
        "srcPitch": 16,
        "dstDevice": s.memory + 32,
        "dstPitch": 16,
        "dstXInBytes": 4,
    }
    kinds = dict.fromkeys(("srcMemoryType", "dstMemoryType"), cu.CUmemorytype.CU_MEMORYTYPE_DEVICE)
    ok(cu.cuMemcpy2DAsync(filled(cu.CUDA_MEMCPY2D(), WidthInBytes=8, Height=2, **sides, **kinds), 1))
    assert s.read(s.memory, 16) == [9, 0, 0, 0] * 2 + [0, 9, 0, 0] * 2


def test_a_launch_copies_its_arguments(s):
    ok(cu.cuMemsetD32Async(s.memory, 0, 1, s.stream))
    function, total, amount = s.function(b"add"), ctypes.c_void_p(s.memory), ctypes.c_int(1)
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(total), ctypes.addressof(amount))
    gate = s.hold_up(s.stream)
    for amount.value in (1, 20, 300):
        ok(cu.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s.stream, ctypes.addressof(arguments), 0))
    gate.set()
    assert s.read(s.memory) == [321]
    assert ok(cu.cuKernelGetParamInfo(s.kernel, 1)) == [8, 4]


def test_a_pool_counts_its_memory_and_gives_it_back_at_a_sync(s):
    def figure(name):
        attribute = getattr(cu.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")
        return int(ok(cu.cuMemPoolGetAttribute(s.pool, attribute)))

    address = ok(cu.cuMemAllocFromPoolAsync(MIB, s.pool, s.stream))
    assert figure("RESERVED_MEM_CURRENT") >= figure("USED_MEM_CURRENT") == MIB
    ok(cu.cuMemFreeAsync(address, s.stream))
    ok(cu.cuStreamSynchronize(s.stream))
    assert [figure(name) for name in ("USED_MEM_CURRENT", "USED_MEM_HIGH", "RESERVED_MEM_CURRENT")] == [
        0,
        MIB,
        0,
    ]


def test_a_fill_runs_across_mappings_and_shows_through_an_alias(s):
    start, alias = s.map(s.reserved), s.reserved + 6 * MIB
    for address in (start + 2 * MIB, alias):
        ok(cu.cuMemMap(address, 2 * MIB, 0, s.physical, 0))
        s.callback(cu.cuMemUnmap, address, 2 * MIB)
    ok(cu.cuMemSetAccess(start, 4 * MIB, access(), 1))
    ok(cu.cuMemSetAccess(alias, 2 * MIB, access(), 1))
    ok(cu.cuMemsetD32(start + 2 * MIB - 4, 8, 2))
    assert s.read(alias) == [8]


def test_advice_is_reported_only_for_a_range_that_has_it_throughout(s):
    host = place(Place.CU_MEM_LOCATION_TYPE_HOST)
    ok(cu.cuMemAdvise(s.managed, MIB // 2, cu.CUmem_advise.CU_MEM_ADVISE_SET_PREFERRED_LOCATION, host))
    name = cu.CUmem_range_attribute.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION
    assert [ok(cu.cuMemRangeGetAttribute(4, name, s.managed, size)) for size in (MIB // 2, MIB)] == [-1, -2]


def test_another_process_shares_a_pool_and_an_event(s):
    pool, event = s.new_pool(handleTypes=DESCRIPTOR), s.new_event(6)
    descriptor = s.own(cu.cuMemPoolExportToShareableHandle(pool, DESCRIPTOR, 0), os.close)
    address = s.own(cu.cuMemAllocFromPoolAsync(8, pool, s.stream), cu.cuMemFree)
    ok(cu.cuMemsetD32Async(address, 41, 2, s.stream))
    ok(cu.cuEventRecord(event, s.stream))
    exports = ok(cu.cuMemPoolExportPointer(address)), ok(cu.cuIpcGetEventHandle(event))
    program = f"""{PREAMBLE}
        exports = cu.CUmemPoolPtrExportData(), cu.CUipcEventHandle()
        for export, data in zip(exports, {[bytes(export) for export in exports]}):
            ctypes.memmove(export.getPtr(), data, 64)
        with Scene() as s:
            imported = cu.cuMemPoolImportFromShareableHandle({int(descriptor)}, DESCRIPTOR, 0)
            pool = s.own(imported, cu.cuMemPoolDestroy)
            address = s.own(cu.cuMemPoolImportPointer(pool, exports[0]), cu.cuMemFree)
            event = s.own(cu.cuIpcOpenEventHandle(exports[1]), cu.cuEventDestroy)
            ok(cu.cuStreamWaitEvent(s.stream, event, 0))
            ok(cu.cuMemsetD32Async(address, s.read(address)[0] + 1, 1, s.stream))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], pass_fds=[descriptor], check=True)
    assert s.read(address, 2) == [42, 41]


def test_threads_make_use_and_destroy_objects_at_once(s):
    def churn(offset):
        ok(cu.cuCtxSetCurrent(s.context))
        for count in range(30):
            stream, event = ok(cu.cuStreamCreate(count % 2)), ok(cu.cuEventCreate(0))
            scratch = ok(cu.cuMemAllocAsync(4, stream))
            ok(cu.cuMemsetD32Async(scratch, count, 1, stream))
            ok(cu.cuMemcpyAsync(memory + offset, scratch, 4, stream))
            ok(cu.cuMemFreeAsync(scratch, stream))
            ok(cu.cuEventRecord(event, stream))
            ok(cu.cuStreamDestroy(stream))
            ok(cu.cuStreamWaitEvent(1, event, 0))
            ok(cu.cuEventDestroy(event))
            ok(cu.cuStreamSynchronize(1))

    memory = s.memory
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, (0, 4, 8, 12)))
    assert s.read(memory, 4) == [29] * 4


def test_a_child_forked_after_initialisation_gets_a_status(run_python):
    program = f"""{PREAMBLE}
        before = cu.cuDeviceGetCount()[0]
        s = Scene()
        if not os.fork():
            print(int(before), int(cu.cuInit(0)[0]), int(cu.cuStreamCreate(0)[0]), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(program).stdout.split() == ["3", "3", "3"]


@pytest.mark.cpu
def test_the_environment_gives_two_devices_with_their_own_variables(run_python):
    program = """
        from cudakit.bindings import driver as cu
        from cudakit.cpu._compiler import build
        cu.cuInit(0)
        _, library = cu.cuLibraryLoadData(build("__device__ int count;", "a.cu").image, [], [], 0, [], [], 0)
        addresses = set()
        for device in range(cu.cuDeviceGetCount()[1]):
            cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(device)[1])
            addresses.add(int(cu.cuLibraryGetGlobal(library, b"count")[1]))
        print(len(addresses), cu.cuDeviceCanAccessPeer(0, 1)[1])
    """
    assert run_python(program, CUDAKIT_CPU_DEVICES=2).stdout.split() == ["2", "1"]


@pytest.mark.cpu
def test_another_devices_memory_is_out_of_reach_until_access_is_given(run_python):
    program = f"""{PREAMBLE}
        s = Scene()
        addresses = s.memory, ok(cu.cuMemAllocFromPoolAsync(8, s.pool, s.stream)), s.managed
        ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(1))))
        name = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER
        print([int(cu.cuPointerGetAttribute(name, address)[0]) for address in addresses])
        ok(cu.cuCtxEnablePeerAccess(s.context, 0))
        print([int(cu.cuPointerGetAttribute(name, address)[0]) for address in addresses])
        ok(cu.cuMemPoolSetAccess(s.pool, [filled(access()[0], location=place(number=1))], 1))
        print([int(cu.cuPointerGetAttribute(name, address)[0]) for address in addresses])
    """
    statuses = run_python(program, CUDAKIT_CPU_DEVICES=2).stdout.splitlines()
    assert statuses == ["[1, 1, 0]", "[0, 1, 0]", "[0, 0, 0]"]


@pytest.mark.cpu
def test_an_older_version_hides_newer_functions(run_python):
    program = "from cudakit.bindings import driver as cu; cu.cuInit(0); cu.cuStreamGetDevice(0)"
    error = run_python(program, check=False, CUDAKIT_CPU_DRIVER_VERSION=12040).stderr
    assert all(fact in error for fact in ("cuStreamGetDevice", "12.8", "12.4"))


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("name", "text"), [("CUDAKIT_CPU_DEVICES", "two"), ("CUDAKIT_CPU_DRIVER_VERSION", "12.4")]
)
def test_a_bad_setting_is_named(run_python, name, text):
    program = "from cudakit.bindings import driver as cu; print(cu.cuGetErrorString(cu.cuInit(0)[0]))"
    assert f"{name} must be a whole number" in run_python(program, **{name: text}).stdout


@pytest.mark.cpu
def test_what_the_device_lacks_is_named(s):
    status, _ = cu.cuTexRefCreate()
    assert status == cu.CUresult.CUDA_ERROR_NOT_SUPPORTED
    assert ok(cu.cuGetErrorString(status)) == b"the CPU device lacks cuTexRefCreate"


@pytest.mark.cpu
def test_a_status_that_no_call_has_returned_is_put_in_words():
    statuses = cu.CUresult.CUDA_SUCCESS, cu.CUresult.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
    texts = on_thread(lambda: [ok(cu.cuGetErrorString(status)) for status in statuses])
    assert texts == [b"no error", b"stream capture unsupported"]


@pytest.mark.cpu
def test_a_call_with_a_null_output_makes_nothing(s):
    create = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint)
    before = live_handles()
    for name in (b"cuStreamCreate", b"cuEventCreate", b"cuGraphCreate"):
        address, _ = ok(cu.cuGetProcAddress(name, 12000, 0))
        assert create(int(address))(None, 0) == cu.CUresult.CUDA_ERROR_INVALID_VALUE
    assert not live_handles() - before


@pytest.mark.cpu
def test_a_stale_handle_is_refused(s):
    stream, event = ok(cu.cuStreamCreate(0)), ok(cu.cuEventCreate(0))
    ok(cu.cuStreamDestroy(stream))
    ok(cu.cuEventDestroy(event))
    results = cu.cuStreamQuery(stream), cu.cuEventQuery(event), cu.cuStreamQuery(int(s.event))
    assert {status for (status,) in results} == {cu.CUresult.CUDA_ERROR_INVALID_HANDLE}


@pytest.mark.cpu
def test_work_that_outlives_its_memory_is_reported_until_a_sync(s):
    other = s.new_stream()
    address = ok(cu.cuMemAllocAsync(8, other))
    gate = s.hold_up(s.stream)
    ok(cu.cuMemsetD8Async(address, 0, 8, s.stream))
    ok(cu.cuMemFreeAsync(address, other))
    ok(cu.cuStreamSynchronize(other))
    gate.set()
    while (polled := cu.cuStreamQuery(s.stream)[0]) == NOT_READY:
        time.sleep(0.001)
    assert polled == cu.cuStreamSynchronize(s.stream)[0] == cu.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    ok(cu.cuStreamSynchronize(s.stream))


@pytest.mark.cpu
def test_an_image_file_loads_and_one_cut_short_is_refused(s, tmp_path):
    path = tmp_path / "an imagé"
    path.write_bytes(image())
    module = s.own(cu.cuModuleLoad(bytes(path)), cu.cuModuleUnload)
    assert ok(cu.cuFuncGetName(ok(cu.cuModuleGetFunction(module, b"add")))) == b"add"
    for size in (0, 10, 100, len(image()) - 1):
        path.write_bytes(image()[:size])
        assert cu.cuModuleLoad(bytes(path))[0] == cu.CUresult.CUDA_ERROR_INVALID_IMAGE


@pytest.mark.cpu
def test_destroying_a_context_releases_what_was_made_in_it(s):
    before = live_handles()
    context = ok(cu.cuCtxCreate(None, 0, 0))
    ok(cu.cuMemsetD8Async(ok(cu.cuMemAlloc(MIB)), 0, MIB, ok(cu.cuStreamCreate(0))))
    assert live_handles() - before == {"context": 1, "device memory": 1, "stream": 1}
    ok(cu.cuCtxDestroy(context))
    assert not live_handles() - before
    assert int(ok(cu.cuCtxGetCurrent())) == int(s.context)


@pytest.mark.cpu
def test_a_shared_event_does_not_wait_for_a_process_that_has_died(s, run_python):
    event = s.new_event(6)
    program = f"""{PREAMBLE}
        s, export = Scene(), cu.CUipcEventHandle()
        ctypes.memmove(export.getPtr(), {bytes(ok(cu.cuIpcGetEventHandle(event)))}, 64)
        s.hold_up(s.stream)
        event = ok(cu.cuIpcOpenEventHandle(export))
        ok(cu.cuEventRecord(event, s.stream))
        os._exit(cu.cuEventQuery(event)[0] != cu.CUresult.CUDA_ERROR_NOT_READY)
    """
    run_python(program)
    assert cu.cuEventSynchronize(event) == (0,)

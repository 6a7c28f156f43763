import gc
import threading

import pytest
from sample_kernels import stalled

import cudakit
from cudakit.bindings import driver
from cudakit.core import Program

RESOURCES = {
    "stream": (lambda device: device.create_stream(), lambda stream: stream.sync()),
    "event": (lambda device: device.create_event(), lambda event: event.is_done),
    "buffer": (
        lambda device: device.allocate(8, stream=device.default_stream),
        lambda buffer: buffer.device_id,
    ),
    "array": (lambda device: cudakit.empty(1), lambda array: array.to_numpy()),
    "context": (lambda device: device.context, lambda context: cudakit.core.Device().set_current(context)),
}


@pytest.mark.parametrize(("make", "use"), RESOURCES.values(), ids=RESOURCES)
def test_a_closed_resource_raises_only_when_its_handle_is_needed(device, make, use):
    with make(device) as resource:
        use(resource)
        members = {resource}
    resource.close()
    assert resource.is_closed and resource in members and resource != make(device)
    assert type(resource).__name__ in repr(resource)
    with pytest.raises(RuntimeError, match="has been closed"):
        use(resource)


def test_a_buffer_outlives_the_stream_that_allocated_it(device, recwarn):
    with device.create_stream() as stream:
        buffer = device.allocate(8, stream=stream)
    buffer.close()
    device.sync()
    assert not recwarn.list


def test_a_buffer_dropped_on_a_thread_with_no_context_is_freed(run_python, device):
    program = """
        import threading
        from cudakit.bindings import driver
        from cudakit.core import Device
        Device().set_current()
        used = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
        pool = driver.cuDeviceGetMemPool(0)[1]
        buffers = [Device().allocate(2**20, stream=Device().default_stream)]
        print(int(driver.cuMemPoolGetAttribute(pool, used)[1]))
        (thread := threading.Thread(target=buffers.clear)).start()
        thread.join()
        Device().sync()
        print(int(driver.cuMemPoolGetAttribute(pool, used)[1]))
    """
    done = run_python(program)
    assert (done.stdout.split(), done.stderr) == ([str(2**20), "0"], "")


def test_collecting_garbage_does_not_break_a_capture(device, stream, recwarn):
    other = device.create_stream()
    code = Program("__global__ void k() {}", "c++").compile("cubin")
    garbage = [code.get_kernel("k"), device.create_event(), other]
    garbage += [device.allocate(8, stream=each) for each in (stream, other, device.default_stream)]
    del code, other
    assert (
        driver.cuStreamBeginCapture(stream.handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)[
            0
        ]
        == 0
    )
    garbage.clear()
    gc.collect()
    status, graph = driver.cuStreamEndCapture(stream.handle)
    assert status == 0 and driver.cuGraphGetNodes(graph)[-1] == 0
    driver.cuGraphDestroy(graph)
    stream.sync()
    assert not recwarn.list


def test_a_host_callback_runs_while_other_threads_wait(device, stream):
    def unload():
        Program("__global__ void k() {}", "c++", {"arch": f"sm_{device.arch}"}).compile("cubin").get_kernel(
            "k"
        )

    with stalled(stream):
        threads = [
            threading.Thread(target=wait) for wait in (stream.sync, stream.record().sync, device.sync, unload)
        ]
        for thread in threads:
            thread.start()
        threads[0].join(0.1)
        assert threads[0].is_alive()
    for thread in threads:
        thread.join(15)
        assert not thread.is_alive()


def test_exit_with_work_in_flight_is_quiet(run_python, device):
    program = """
        import cudakit, numpy
        stream = cudakit.core.Device().create_stream()
        x, event = cudakit.zeros(2**16, "f4", stream=stream), stream.record()
        spin = cudakit.kernel("__global__ void k(float* x) { for (int i = 0; i < 9999; ++i) atomicAdd(x + i, 1); }")
        for _ in range(50):
            spin[8, 32, stream](x)
        cycle = [x, stream, event, spin]
        cycle.append(cycle)
    """
    assert run_python(program).stderr == ""


def test_a_forked_child_is_told_to_spawn_and_can_still_compile(run_python, device):
    program = """
        import multiprocessing, cudakit
        from cudakit.core import CUDAError, Device, Program
        stream = Device().create_stream()
        event = stream.record()
        stream.sync()
        def attempt(number):
            [stream.sync, lambda: stream.record(event), Device().create_stream, lambda: cudakit.empty(1)][number]()
        def compile_ptx():
            stream.close()
            return b".entry" in Program("__global__ void k() {}", "c++", {"arch": "sm_80"}).compile("ptx").code
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for number in range(4):
                try:
                    pool.apply_async(attempt, [number]).get(30)
                except CUDAError as error:
                    print("spawn" in str(error), error.status)
            print(pool.apply_async(compile_ptx).get(30))
        stream.sync()
    """
    assert run_python(program).stdout.split() == ["True", "3"] * 4 + ["True"]

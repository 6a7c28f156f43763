import gc
import threading

import pytest
from sample_kernels import stalled

import cudakit
import cudakit.cpu
from cudakit.bindings import driver
from cudakit.core import Program
from cudakit.core._native.resource import Handle, Resource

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


@pytest.mark.parametrize("kind", [Resource, cudakit.core.Stream, cudakit.core.Buffer])
def test_a_resource_is_closed_before_its_destructor_runs(kind):
    resource, seen = kind.__new__(kind), []
    resource._adopt(Handle(64, lambda _: seen.append(resource.is_closed)))
    resource.close()
    assert seen == [True]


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


OURS = "host_launch(stream, block)"
ANOTHER_LIBRARYS = "driver.cuLaunchHostFunc(stream.handle, ctypes.cast(block, ctypes.c_void_p).value, 0)"


@pytest.mark.parametrize(
    ("work", "waited"),
    [
        (OURS, "stream"),
        (ANOTHER_LIBRARYS, "stream"),
        (OURS, "stream.record()"),
        (OURS, "stream.record(options={'blocking_sync': True})"),
    ],
)
def test_ctrl_c_ends_a_long_wait(run_python, device, work, waited):
    program = f"""
        import ctypes, signal, threading
        from cudakit.bindings import driver
        from cudakit.core import Device, host_launch
        stream, gate = Device().create_stream(), threading.Event()
        block = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: gate.wait(30))
        stream.sync()
        {work}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            {waited}.sync()
        except KeyboardInterrupt:
            print("interrupted" if not stream.record().is_done else "too late")
        gate.set()
        stream.sync()
    """
    assert run_python(program).stdout == "interrupted\n"


def test_a_full_queue_behind_a_python_callback_does_not_deadlock(run_python, device):
    program = """
        import time, cudakit
        from cudakit.core import Device, host_launch
        slow = cudakit.kernel("__global__ void k(long long n) { for (auto t = clock64(); clock64() - t < n;) {} }")
        stream = Device().create_stream()
        for options in (None, {"timing_enabled": True}):
            slow[1, 1, stream](2 * 10**8)
            host_launch(stream, lambda: print("called"))
            for _ in range(1100):
                slow[1, 1, stream](0)
                stream.record(options=options).close()
                Device().allocate(8, stream=stream).close()
            stream.sync()
    """
    assert run_python(program).stdout == "called\n" * 2


def test_a_fault_names_the_last_kernels_and_the_process_exits_cleanly(run_python, device):
    program = """
        import cudakit
        x, stream = cudakit.zeros(1), cudakit.core.Device().create_stream()
        source = "__global__ void fine(double* p) { *p = 1; } __global__ void wild(double* p, int i) { p[i] = 1; }"
        fine, wild = (cudakit.kernel(source, name)[1, 1, stream] for name in ("fine", "wild"))
        fine(x), fine(x), wild(None, 1)
        try:
            stream.sync()
        except cudakit.core.CUDAError as error:
            print(error)
    """
    done = run_python(program)
    assert "context is now lost" in done.stdout and "CUDAKIT_CHECK=1" in done.stdout
    assert ("CUDAKIT_DEVICE=cpu" in done.stdout) != cudakit.cpu.is_selected()
    assert "newest first: wild(double*, int); fine(double*)\n" in done.stdout
    assert done.stderr == ""


def test_a_sync_shows_what_a_kernel_printed(run_python, device):
    program = """
        import ctypes, os, cudakit
        stream = cudakit.core.Device().create_stream()
        say = cudakit.kernel('__global__ void k(int n) { if (n) printf("from the kernel, "); }')[1, 1, stream]
        for n in (0, 0, 1):
            say(n)
            stream.sync()
        ctypes.CDLL(None).fflush(None)
        os.write(1, b"then the host")
    """
    assert run_python(program).stdout == "from the kernel, then the host"


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_sync_shows_what_another_librarys_kernel_printed(run_python, device, pause):
    program = f"""
        import ctypes, os, time, cudakit
        from cudakit.bindings import driver
        (device := cudakit.core.Device()).set_current()
        stream = device.create_stream()
        source = 'extern "C" __global__ void k() {{ printf("kernel, "); }}'
        code = cudakit.core.Program(source, "c++").compile("cubin").code
        say = driver.cuModuleGetFunction(driver.cuModuleLoadData(code)[1], b"k")[1]
        for _ in range(3):
            stream.sync()
            driver.cuLaunchKernel(say, 1, 1, 1, 1, 1, 1, 0, stream.handle, None, 0)
            {f"time.sleep({pause})" if pause else ""}
            stream.sync()
            ctypes.CDLL(None).fflush(None)
            os.write(1, b"host; ")
    """
    assert run_python(program).stdout == "kernel, host; " * 3


def test_a_short_sync_lets_a_pool_return_freed_memory(device, stream):
    pool = cudakit.core.DeviceMemoryResource(device, {})
    pool.attributes.release_threshold = 0
    stream.sync()
    buffer = pool.allocate(8, stream=stream)
    stream.sync()
    assert pool.attributes.reserved_mem_current > 0
    buffer.close()
    stream.sync()
    assert pool.attributes.reserved_mem_current == 0

"""What a wait costs the host, counted in ways that do not depend on the machine's speed."""

import contextlib
import time

import pytest
from sample_kernels import fill, stalled

import cudakit
from cudakit.core import Buffer


@pytest.mark.parametrize("waited", ["stream", "stream.record()"])
def test_a_wait_sleeps_if_its_context_says_so(device, run_python, waited):
    program = f"""
        import time
        from cudakit.bindings import driver
        from cudakit.core import Device, host_launch
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxSetFlags(0, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC)
        stream, start = Device().create_stream(), time.thread_time()
        for _ in range(20):
            host_launch(stream, lambda: time.sleep(0.015))
            {waited}.sync()
        print(time.thread_time() - start)
    """
    assert float(run_python(program).stdout) < 0.3 / 4


def test_a_long_wait_stops_spinning(stream):
    start = time.thread_time()
    with stalled(stream, 0.5):
        stream.sync()
    assert time.thread_time() - start < 0.5 / 2


def calls_made_by(work):
    from cudakit.cpu._faults import failing_call

    for number in range(1, 100):
        with failing_call(number) as fault:
            try:
                work()
            except cudakit.core.CUDAError:
                continue
        if fault.call is None:
            return number - 1
    return None


@pytest.mark.cpu
def test_a_launch_asks_about_few_of_many_busy_streams(device, stream):
    array = cudakit.zeros(1, "i4")
    held = Buffer.from_handle(array.buffer.handle, 4, owner=array)
    with stalled(stream):
        streams = [device.create_stream() for _ in range(200)]
        for each in streams:
            each.wait(stream)
            fill[1, 1, each](held, 1)
        assert calls_made_by(lambda: fill[1, 1, stream](held, 1)) < 40
    device.sync()


@pytest.mark.cpu
def test_every_sync_ends_with_the_drivers_wait(stream):
    from cudakit.cpu._faults import failing_call

    for waited, name in [(stream, "cuStreamSynchronize"), (stream.record(), "cuEventSynchronize")]:
        called = set()
        for number in range(1, 6):
            waited.sync()
            with failing_call(number) as fault, contextlib.suppress(cudakit.core.CUDAError):
                waited.sync()
            called.add(fault.call)
        assert name in called

import asyncio
import threading
import time

import pytest
from memory_scene import open_descriptors

from cudakit.core import host_launch


@pytest.mark.parametrize(
    "target", [lambda stream: stream, lambda stream: stream.record()], ids=["stream", "event"]
)
def test_other_tasks_run_until_the_work_is_done(stream, target):
    gate, seen = threading.Event(), []

    async def main():
        host_launch(stream, lambda: (gate.wait(20), seen.append("work")))
        asyncio.get_running_loop().call_later(0.02, lambda: (seen.append("timer"), gate.set()))
        await target(stream)
        seen.append("awaited")
        await target(stream)

    asyncio.run(main())
    assert seen == ["timer", "work", "awaited"]


def test_waiting_does_not_wake_the_loop(stream):
    class CountingLoop(asyncio.SelectorEventLoop):
        turns = 0

        def _run_once(self):
            self.turns += 1
            super()._run_once()

    loop = CountingLoop()
    host_launch(stream, lambda: time.sleep(0.2))
    loop.run_until_complete(asyncio.ensure_future(stream, loop=loop))
    loop.close()
    assert loop.turns < 8


def test_a_cancelled_wait_leaks_nothing_and_the_stream_carries_on(device, stream):
    gate = threading.Event()

    async def main():
        await stream
        before = open_descriptors()
        host_launch(stream, lambda: gate.wait(20))
        for target in (stream, stream.record()):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(target, 0.01)
        gate.set()
        await stream
        device.sync()
        assert open_descriptors() <= before

    asyncio.run(main())


def test_a_kernels_fault_is_raised(device, run_python):
    done = run_python("""
        import asyncio, cudakit
        from cudakit.core import CUDAError, Device
        async def main():
            stream = Device().create_stream()
            cudakit.kernel("__global__ void k() { __nanosleep(1000000); __trap(); }")[1, 1, stream]()
            try:
                await stream
            except CUDAError:
                print("raised")
        asyncio.run(main())
    """)
    assert done.stdout == "raised\n"


@pytest.mark.parametrize("target", ["stream", "stream.record()"])
def test_hundreds_wait_at_once_with_few_descriptors_while_the_loop_runs(device, run_python, target):
    done = run_python(f"""
        import asyncio, resource, threading
        from cudakit.core import Device, host_launch
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        async def main():
            stream, gate = Device().create_stream(), threading.Event()
            host_launch(stream, lambda: print(gate.wait(20)))
            waits = [asyncio.ensure_future({target}) for _ in range(600)]
            await asyncio.sleep(0.05)
            assert not any(wait.done() for wait in waits)
            gate.set()
            print(len(await asyncio.gather(*waits)))
        asyncio.run(main())
    """)
    assert done.stdout == "True\n600\n"

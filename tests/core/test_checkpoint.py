import subprocess
import sys

import pytest

from cudakit.bindings import driver
from cudakit.core import CUDAError
from cudakit.core.checkpoint import Process

CHILD = """
import cudakit, numpy
kept = cudakit.to_device(numpy.arange(1000))
while True:
    print(kept.to_numpy().sum(), flush=True)
    input()
"""


@pytest.fixture
def child(device):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", CHILD], **pipes) as child:
        try:
            assert child.stdout.readline() == "499500\n"
            yield child
        finally:
            child.kill()


def take_step(step):
    try:
        step()
    except CUDAError as error:
        if error.status != driver.CUresult.CUDA_ERROR_NOT_SUPPORTED:
            raise
        pytest.skip(f"this machine refuses: {error}")


@pytest.mark.gpu
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_child_keeps_its_memory_through_a_checkpoint(device, child, is_mapped):
    if is_mapped and len(device.get_all_devices()) > 1:
        pytest.skip("a mapping must name every GPU, and this one names one")
    process, states = Process(child.pid), []
    mapping = {device.uuid: f"GPU-{device.uuid}"} if is_mapped else None
    for step in (
        lambda: process.lock(10_000),
        process.checkpoint,
        lambda: process.restore(mapping),
        process.unlock,
    ):
        take_step(step)
        states.append(process.state)
    assert states == ["locked", "checkpointed", "locked", "running"] and process.restore_thread_id > 0
    child.stdin.write("\n")
    assert child.stdout.readline() == "499500\n"


@pytest.mark.gpu
def test_a_step_out_of_order_names_both_states(child):
    with pytest.raises(CUDAError, match="must be locked, and is running"):
        take_step(Process(child.pid).checkpoint)


@pytest.mark.gpu
def test_a_child_that_does_not_use_cuda_is_refused_with_the_reason(device):
    with (
        subprocess.Popen(
            [sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
        ) as child,
        pytest.raises(CUDAError, match="have initialised CUDA"),
    ):
        take_step(lambda: Process(child.pid).state)


@pytest.mark.parametrize(
    ("pid", "error"), [(0, ValueError), (-1, ValueError), (True, TypeError), ("7", TypeError)]
)
def test_a_pid_is_a_positive_int(pid, error):
    with pytest.raises(error, match="pid must be"):
        Process(pid)


@pytest.mark.cpu
def test_the_cpu_device_says_that_it_has_no_checkpoints(child):
    process = Process(child.pid)
    with pytest.raises(CUDAError, match=f"Process {child.pid}: .*NOT_SUPPORTED.*CPU device"):
        process.lock()
    with pytest.raises(ValueError, match="'first' is not a UUID"):
        process.restore({"first": "second"})
    with pytest.raises(ValueError, match="negative"):
        process.lock(-1)

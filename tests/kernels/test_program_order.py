"""Order and lifetime, with the arrays of made-up libraries on two CPU devices."""

import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu

HERE = Path(__file__).parent
SCENE = """
import gc, threading, time, weakref
import foreign_arrays as foreign, numpy as np, pytest, cudakit
from sample_kernels import stalled
from cudakit.bindings import driver
from cudakit.core import Buffer, Device, LaunchConfig, Stream, launch
from cudakit.core.utils import StridedMemoryView as View
foreign.stand_in_for_torch_and_cupy()
slow = cudakit.kernel("__global__ void k(unsigned* y) { for (int i = 0; i < 30; i++) __nanosleep(1000000); *y = 7; }")
copy = cudakit.kernel("__global__ void copy(const unsigned* x, unsigned* y) { *y = *x; }")
def first_of(address, stream):
    seen = Buffer.from_handle(address, 4).copy_to(np.zeros(1, "u4"), stream=stream)
    stream.sync()
    return seen.item()
"""
IN_DEVICE_0 = (
    "(device := Device(0)).set_current(); side, other = device.create_stream(), device.create_stream()"
)


@pytest.fixture
def run(run_python):
    path = os.pathsep.join([str(HERE), str(HERE.parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])

    def run(program, start=IN_DEVICE_0, **variables):
        program = f"{SCENE}\n{start}\nif True:{program}"
        done = run_python(program, PYTHONPATH=path, CUDAKIT_CPU_DEVICES=2, CUDAKIT_CHECK=1, **variables)
        assert "Exception ignored" not in done.stderr and "Warning" not in done.stderr, done.stderr
        return done.stdout.strip()

    return run


@pytest.mark.parametrize("is_per_thread", [0, 1], ids=["legacy default stream", "per-thread default stream"])
def test_random_programs_give_what_they_give_in_order_in_numpy(run, is_per_thread):
    program = f" import random_programs; random_programs.main(range({is_per_thread}, 120, 2))"
    assert run(program, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=is_per_thread) == "60 programs agree"


def test_dlpack_is_given_the_launchs_stream_once_and_a_read_only_interface_counts(run):
    program = """
        x, y = foreign.WithDLPack(other), cudakit.zeros(1, "u4", stream=side)
        slow[1, 1, other](x.storage.address)
        copy[1, 1](x, y)
        assert x.streams_given == (int(side.handle),)
        print(first_of(y.buffer.handle, side))
        with pytest.raises(cudakit.KernelArgumentError, match="read-only"):
            slow[1, 1](x)
        with pytest.raises(ValueError, match="read-only"):
            side.device.allocate(16, stream=side).copy_to(x, stream=side)
        assert View.from_any_interface(x, side).readonly
    """
    assert run(program) == "7"


@pytest.mark.parametrize("library", ["TORCH", "CUPY"])
def test_a_librarys_current_stream_takes_a_launch_of_addresses_and_is_ordered_with_the_default_one(
    run, library
):
    program = f"""
        x, y, z = (cudakit.zeros(1, "u4") for _ in range(3))
        slow[1, 1](x)
        with foreign.{library}.using(side):
            with stalled(side, 0.1):
                copy[1, 1](x.buffer.handle, y.buffer.handle)
                assert not device.default_stream.record().is_done
            slow[1, 1](z.buffer.handle)
        print(first_of(y.buffer.handle, device.default_stream), first_of(z.buffer.handle, device.default_stream))
    """
    assert run(program) == "7 7"


@pytest.mark.parametrize("library", ["TORCH", "CUPY"])
def test_a_librarys_capture_takes_the_launch_and_keeps_its_code_and_operands(run, library):
    program = f"""
        x, y = foreign.Tensor(other), cudakit.zeros(1, "u4")
        slow[1, 1](x.storage.address)
        device.sync()
        driver.cuStreamBeginCapture(side.handle, 0)
        with foreign.{library}.using(side):
            cudakit.kernel("__global__ void k(const unsigned* x, unsigned* y) {{ *y += *x; }}")[1, 1](x, y)
        graph = driver.cuStreamEndCapture(side.handle)[1]
        executable, storage = driver.cuGraphInstantiate(graph, 0)[1], weakref.ref(x.storage)
        driver.cuGraphDestroy(graph)
        x.set_(foreign.Tensor(other))
        gc.collect()
        assert driver.cuGraphLaunch(executable, side.handle) == driver.cuGraphLaunch(executable, side.handle) == (0,)
        print(y.to_numpy().item())
        driver.cuGraphExecDestroy(executable)
        for _ in range(1000):  # The driver gives a graph's objects back from a thread of its own.
            time.sleep(0.01 * bool(storage()))
        assert storage() is None
    """
    assert run(program) == "14"


def test_a_named_stream_is_not_waited_for_and_torch_holds_its_own_memory(run):
    program = """
        x, y = foreign.Tensor(other), cudakit.zeros(1, "u4", stream=other)
        with stalled(side), foreign.TORCH.using(other):
            slow[1, 1, side](x), slow[1, 1, side](y)
            other.sync()
            storage = weakref.ref(x.storage)
            del x
            print(storage())
        device.sync()
    """
    assert run(program) == "None"


def test_a_buffer_is_ordered_by_a_kernel_but_not_by_the_references_launch(run):
    program = """
        x, y = (device.allocate(4, stream=stream) for stream in (side, other))
        slow[1, 1, side](x)
        copy[1, 1](x, y)
        print(first_of(y.handle, other))
        with stalled(side):
            launch(other, LaunchConfig(grid=1, block=1), slow.kernel, x)
            other.sync()
    """
    assert run(program) == "7"


def test_an_array_of_the_per_thread_stream_is_shared_between_threads(run):
    program = """
        shared, y = [], cudakit.zeros(1, "u4")
        def write():
            shared.append(cudakit.zeros(1, "u4"))
            slow[1, 1](shared[0])
        (thread := threading.Thread(target=write)).start()
        thread.join()
        copy[1, 1](shared.pop(), y)
        print(first_of(y.buffer.handle, device.default_stream))
    """
    assert run(program, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1) == "7"


def test_another_devices_default_stream_stays_on_that_device(run):
    program = """
        far = Device(1).default_stream
        x = cudakit.zeros(1, "u4", stream=far)
        slow[1, 1, far](x)
        assert not far.record().is_done
        far.sync()
        assert far.record().device is far.device is x.device is Device(1)
        with Device(1):
            print(first_of(x.buffer.handle, Device(1).create_stream()))
        with pytest.raises(cudakit.KernelArgumentError, match="is on device 1, which device 0"):
            slow[1, 1, device.default_stream](x)
        assert device.default_stream is cudakit.core.LEGACY_DEFAULT_STREAM
    """
    assert run(program) == "7"


def test_managed_memory_runs_on_the_current_device(run):
    program = """
        Device(1).set_current()
        memory = cudakit.core.ManagedMemoryResource().allocate(4, stream=Device(1).default_stream)
        view = View.from_buffer(memory, (1,), dtype="u4")
        class Exporter:
            __dlpack__, __dlpack_device__ = view.__dlpack__, view.__dlpack_device__
        slow[1, 1](Exporter())
        print(first_of(memory.handle, Device(1).default_stream), driver.cuDevicePrimaryCtxGetState(0)[2])
    """
    assert run(program, start="") == "7 0"


def test_a_buffer_of_another_device_is_refused_until_it_is_granted(run):
    program = """
        pool, far = cudakit.core.DeviceMemoryResource(1, {}), Device(1).create_stream()
        x = pool.allocate(4, stream=far)
        for given in (x, x[:4], Buffer.from_handle(x.handle, 4)):
            with pytest.raises(cudakit.KernelArgumentError, match="is on device 1, which device 0 has no access"):
                launch(side, LaunchConfig(grid=1, block=1), slow.kernel, given)
        pool.peer_accessible_by = [0]
        slow[1, 1, side](x)
        print(first_of(x.handle, side))
    """
    assert run(program) == "7"


def test_a_tensor_of_another_device_is_copied_and_put_in_a_graph(run):
    program = """
        far = Device(1).create_stream()
        x, y = foreign.Tensor(far), Device(1).allocate(16, stream=far)
        with foreign.TORCH.using(far):
            slow[1, 1](x)
            y.copy_from(x, stream=(copier := Device(1).create_stream()))
        print(first_of(y.handle, copier), cudakit.core.graph.GraphDefinition().memcpy(y, x, 16).size)
    """
    assert run(program) == "7 16"


def test_questions_with_no_current_context_make_none(run):
    program = """
        kernel = slow.kernel
        config = LaunchConfig(grid=1, block=1, priority=-1000)
        print(kernel.num_arguments, driver.cuDevicePrimaryCtxGetState(0)[2])
        far = Device(1).create_stream()
        print(kernel.arguments_info[0].size, driver.cuDevicePrimaryCtxGetState(0)[2])
        with pytest.raises(ValueError, match="priority=-1000 is out of range"):
            launch(far, config, kernel, None)
    """
    assert run(program, start="").split() == ["1", "0", "8", "0"]

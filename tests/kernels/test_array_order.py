"""The arrays of torch, CuPy, JAX and cudakit, by every route and on every kind of stream, behind slow producers."""

import contextlib
import functools
import gc
import itertools
import os

import numpy as np
import pytest

import cudakit
from cudakit import KernelArgumentError
from cudakit.core import LaunchConfig
from cudakit.core.graph import GraphDefinition
from cudakit.core.utils import StridedMemoryView

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
SOURCE = """
__device__ void pause(long long cycles) { for (long long start = clock64(); clock64() - start < cycles;) {} }
__global__ void slow(float* y, float value, long long cycles) { pause(cycles); y[threadIdx.x] = value; }
__global__ void add(const float* x, float* y, long long cycles) { pause(cycles); y[threadIdx.x] += x[threadIdx.x]; }
"""
slow, add = (cudakit.kernel(SOURCE, name) for name in ("slow", "add"))
MILLISECOND, FOUR = 2_000_000, LaunchConfig(grid=1, block=4)
WRITABLE = ["torch", "cupy", "cudakit"]


class Scene:
    """Makes arrays whose value is still to come, and reads them, with each library's own means and no sync."""

    def __init__(self, torch, cupy, device, stack, is_on_side_streams):
        self.torch, self.cupy, self.own = torch, cupy, device.default_stream
        if is_on_side_streams:
            stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
            stack.enter_context(cupy.cuda.Stream(non_blocking=True))
            self.own = device.create_stream()

    def late(self, library, value):
        if library == "jax":
            return slow_jax()(float(value))
        array = {
            "torch": lambda: self.torch.zeros(4, device="cuda"),
            "cupy": lambda: self.cupy.zeros(4, "f4"),
            "cudakit": lambda: cudakit.zeros(4, "f4", stream=self.own),
        }[library]()
        slow[1, 4, self.stream_of(library)](
            array.__cuda_array_interface__["data"][0], value, 10 * MILLISECOND
        )
        return array

    def stream_of(self, library):
        theirs = {"torch": self.torch.cuda.current_stream(), "cupy": self.cupy.cuda.get_current_stream()}
        return theirs.get(library, self.own)

    def read(self, array):
        if not isinstance(array, cudakit.Array):
            return array.tolist()
        host = array.buffer.copy_to(np.zeros(4, "f4"), stream=self.own)
        self.own.sync()
        return host.tolist()

    def reuse_freed_memory(self):
        return [self.late(library, -1) for library in WRITABLE]


@functools.cache
def slow_jax():
    jax = pytest.importorskip("jax")

    def late(value):
        mean = jax.numpy.full((4096, 4096), 1 / 4096) + 0 * value
        for _ in range(20):
            mean = mean @ mean
        return jax.numpy.round(mean[0, :4] * 4096) * value

    return jax.jit(late)


@pytest.fixture(params=[False, True], ids=["default streams", "side streams"])
def scene(request, torch, cupy, device):
    warm = cudakit.zeros(4, "f4")  # Loading a kernel waits for the device.
    slow[1, 4](warm, 0, 0), add[1, 4](warm, warm, 0)
    with contextlib.ExitStack() as stack:
        yield Scene(torch, cupy, device, stack, request.param)
    device.sync()


def by_launch(x, y, stream):
    add[1, 4, stream](x, y, 5 * MILLISECOND)
    return 10


def by_launch_of_views(x, y, stream):
    return by_launch(*(StridedMemoryView.from_any_interface(each, -1) for each in (x, y)), stream)


def by_core_launch(x, y, stream):
    cudakit.core.launch(stream, FOUR, add.kernel, x, y, 5 * MILLISECOND)
    return 10


def by_copy(x, y, stream):
    between = stream.device.allocate(16, stream=stream)
    slow[1, 4, stream](between, 0, 5 * MILLISECOND)
    between.copy_from(x, stream=stream)
    between.copy_to(y, stream=stream)
    return 7


PAIRS = pytest.mark.parametrize(("source", "target"), list(itertools.product([*WRITABLE, "jax"], WRITABLE)))


@PAIRS
@pytest.mark.parametrize("route", [by_launch, by_launch_of_views])
def test_a_launch_with_no_stream_is_in_program_order(scene, source, target, route):
    y = scene.late(target, 3)
    expected = route(scene.late(source, 7), y, None)
    _others = scene.reuse_freed_memory()
    assert scene.read(y) == [expected] * 4


@PAIRS
@pytest.mark.parametrize("route", [by_launch, by_launch_of_views, by_core_launch, by_copy])
def test_work_on_a_given_stream_follows_its_arrays_and_outlives_them(scene, stream, source, target, route):
    y = scene.late(target, 3)
    expected = route(scene.late(source, 7), y, stream)
    _others = [slow_jax()(-1.0), *(scene.torch.full((4,), -1.0, device="cuda"), scene.cupy.full(4, -1, "f4"))]
    _others.append(cudakit.zeros(4, "f4", stream=scene.own))
    stream.sync()
    assert scene.read(y) == [expected] * 4


def in_our_capture(scene, stream, x, y):
    with stream.capture() as graph:
        add[1, 4](x, y, 0)
    return lambda: graph.launch(stream), 17


def in_torchs_capture(scene, stream, x, y):
    with scene.torch.cuda.graph(graph := scene.torch.cuda.CUDAGraph()):
        cudakit.kernel(SOURCE, "add")[1, 4](x, y, 0)
    return graph.replay, 17


def in_cupys_capture(scene, stream, x, y):
    with scene.cupy.cuda.Stream(non_blocking=True) as theirs:
        theirs.begin_capture()
        cudakit.kernel(SOURCE, "add")[1, 4](x, y, 0)
        graph = theirs.end_capture()
    return graph.launch, 17


def as_a_captured_copy(scene, stream, x, y):
    between = stream.device.allocate(16, stream=stream)
    with stream.capture() as graph:
        between.copy_from(x, stream=stream)
        between.copy_to(y, stream=stream)
    return lambda: graph.launch(stream), 7


def as_a_kernel_node(scene, stream, x, y):
    graph = GraphDefinition().launch(FOUR, add.kernel, x, y, 0).graph.instantiate()
    return lambda: graph.launch(stream), 17


def as_a_copy_node(scene, stream, x, y):
    graph = GraphDefinition().memcpy(y, x, 16).graph.instantiate()
    return lambda: graph.launch(stream), 7


@PAIRS
@pytest.mark.parametrize(
    "route",
    [
        in_our_capture,
        in_torchs_capture,
        in_cupys_capture,
        as_a_captured_copy,
        as_a_kernel_node,
        as_a_copy_node,
    ],
)
def test_a_graph_has_the_work_and_keeps_its_memory_and_code(scene, device, stream, source, target, route):
    x, y = scene.late(source, 7), scene.late(target, 3)
    replay, expected = route(scene, stream, x, y)
    if source == "torch":
        x.set_(scene.torch.zeros(4, device="cuda"))
    del x
    gc.collect(0)
    _others = scene.reuse_freed_memory()
    device.sync()
    assert scene.read(y) == [3] * 4
    replay(), replay()
    device.sync()
    assert scene.read(y) == [expected] * 4


def test_addresses_go_to_torchs_current_stream_and_capture(torch):
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    slow[1, 4](x, 1, 10 * MILLISECOND)
    with torch.cuda.stream(torch.cuda.Stream()):
        add[1, 4](x.data_ptr(), x.data_ptr(), 10 * MILLISECOND)
        assert x.tolist() == [2] * 4
    with torch.cuda.graph(graph):
        add[1, 4](x.data_ptr(), x.data_ptr(), 0)
    graph.replay(), graph.replay()
    assert x.tolist() == [8] * 4


@pytest.mark.parametrize(
    "rebind",
    [lambda x, other: setattr(x, "data", other), lambda x, other: x.set_(other)],
    ids=["data", "set_"],
)
@pytest.mark.parametrize("owner", ["torch", "cupy"])
def test_a_tensor_that_is_given_another_storage_overwrites_nothing(torch, cupy, stream, rebind, owner):
    make = {
        "torch": lambda: torch.zeros(4, device="cuda"),
        "cupy": lambda: torch.from_dlpack(cupy.zeros(4, "f4")),
    }
    x, other = make[owner](), make[owner]()
    slow[1, 4, stream](x, 7, 20 * MILLISECOND)
    rebind(x, other)
    unrelated = [make[owner]() for _ in range(8)]
    stream.sync()
    assert not torch.cat(unrelated).any()


def test_a_tensor_that_is_freed_while_its_stream_captures_or_after_it_is_destroyed_leaves_torch_working(
    torch, device
):
    stream, x, y = device.create_stream(), torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
    add[1, 4, stream](x, y, 0)
    with stream.capture():
        del x
    stream.close()
    del y
    assert torch.ones(4, device="cuda").sum() == 4


@pytest.mark.parametrize("library", ["torch", "cudakit"])
def test_fresh_arrays_on_a_side_stream_never_fill_the_device(device, run_python, library):
    program = f"""
        import cudakit, torch
        torch.cuda.set_per_process_memory_fraction(2**31 / torch.cuda.mem_get_info()[1])
        device = cudakit.core.Device()
        device.memory_resource = cudakit.core.DeviceMemoryResource(device, {{"max_size": 2**31}})
        slow, side = cudakit.kernel({SOURCE!r}, "slow"), device.create_stream()
        for _ in range(100):
            x = torch.empty(2**26, device="cuda") if "{library}" == "torch" else cudakit.empty(2**26, "f4")
            slow[1, 4, side](x, 7, {5 * MILLISECOND})
        side.sync()
        print(torch.as_tensor(x, device="cuda")[0].item())
    """
    assert run_python(program).stdout == "7.0\n"


def freed(torch, start):
    tensor = torch.zeros(16, device="cuda")[start:]
    tensor.untyped_storage().resize_(0)
    return tensor


def distributed(torch):
    from torch.distributed.tensor import DTensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    try:
        return DTensor.from_local(torch.zeros(4, device="cuda"), init_device_mesh("cuda", (1,)))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda torch: freed(torch, 0), id="freed"),
        pytest.param(lambda torch: freed(torch, 4), id="slice of freed"),
        pytest.param(
            lambda torch: torch.ones(1, dtype=torch.cfloat, device="cuda").conj().imag, id="negated"
        ),
        pytest.param(lambda torch: torch.zeros(4, device="meta"), id="meta"),
        distributed,
    ],
)
def test_a_tensor_whose_memory_is_not_its_value_is_refused(torch, stream, make):
    good, tensor = torch.ones(4, device="cuda"), make(torch)
    add[1, 4](good, good, 0)
    with pytest.raises(KernelArgumentError, match="cannot be passed"):
        add[1, 1](tensor, good, 0)
    with pytest.raises((BufferError, RuntimeError)):
        stream.device.allocate(4 * tensor.numel(), stream=stream).copy_from(tensor, stream=stream)
    assert good.tolist() == [2] * 4


def test_a_jax_array_cannot_be_written():
    with pytest.raises(KernelArgumentError, match="read-only"):
        slow[1, 4](slow_jax()(1.0), 7, 0)


def test_a_torch_with_no_exchange_api_is_ordered_too(run_python, torch):
    program = f"""
        import cudakit, torch
        torch.Tensor.__dlpack_c_exchange_api__ = None
        slow, side = cudakit.kernel({SOURCE!r}, "slow"), torch.cuda.Stream()
        with torch.cuda.stream(side):
            x = torch.zeros(4, device="cuda", requires_grad=True)
            slow[1, 4](x, 7, {20 * MILLISECOND})
            print(x.tolist())
    """
    assert run_python(program).stdout == "[7.0, 7.0, 7.0, 7.0]\n"


@pytest.mark.parametrize("libraries", ["torch torch", "cupy cupy", "jax torch", "jax cupy"])
def test_the_readmes_saxpy_takes_each_library(torch, cupy, libraries):
    from sample_kernels import saxpy

    host = np.linspace(0, 1, 10**6, dtype="f4")
    makers = {"torch": lambda x: torch.tensor(x, device="cuda"), "cupy": cupy.array}
    makers["jax"] = lambda x: pytest.importorskip("jax.numpy").array(x)
    x, y = (
        makers[name](values)
        for name, values in zip(libraries.split(), (host, np.ones_like(host)), strict=True)
    )
    saxpy[3907, 256](2.0, x, y, len(x))
    assert np.array_equal(y.tolist(), 2 * host + 1)

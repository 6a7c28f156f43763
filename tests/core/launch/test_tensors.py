import numpy as np
import pytest
from core.compiler.compiling import nvrtc_version
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cudakit
import cudakit.cpu
from cudakit import KernelArgumentError
from cudakit.core import CUDAError, LaunchConfig, LegacyPinnedMemoryResource, Program, launch
from cudakit.core.graph import GraphDefinition

SOURCE = """
#include <cudakit/tensor.h>
using cudakit::tensor;
struct Triple { float a[3]; };
template <class Index> __device__ float at(tensor<const float, 3, Index> x, int i, int j, int k) { return x(i, j, k); }
template <class Index = long long> __global__ void gather(tensor<const float, 3, Index> x, tensor<float, 3, Index> y) {
    for (int i = -1; i <= y.size(0); i++) for (int j = 0; j < y.size(1); j++) for (int k = 0; k <= y.size(-1); k++)
        if (x.contains(i, j, k)) y(i, j, k) = at<Index>(x, i, j, k) + at<Index>(y, i, j, k);
}
__global__ void facts(tensor<const float, 2> x, tensor<long long, 1> out) {
    out(0) = x.size(0), out(1) = x.size(1), out(2) = x.stride(0), out(3) = x.stride(-1), out(4) = x.numel();
    out(5) = (long long)x.data();
}
extern "C" __global__ void scalar(tensor<float, 0> x) { x() += x.numel(); }
__global__ void records(tensor<Triple, 1> x) { x(1).a[2] = 5; }
__global__ void small(tensor<const float, 1, signed char> x, tensor<const float, 1, unsigned> y) {}
__global__ void last(tensor<unsigned char, 1> x) { x(x.numel() - 1) = 9; }
__global__ void raw(float* x) {}
"""


class Strided:
    """A NumPy view, whose base has been copied to the device."""

    def __init__(self, view, is_readonly=False):
        whole = view if view.base is None else view.base
        self.memory = cudakit.to_device(whole)
        address = self.memory.__cuda_array_interface__["data"][0] + view.ctypes.data - whole.ctypes.data
        self.__cuda_array_interface__ = {
            **view.__array_interface__,
            "data": (address, is_readonly),
            "version": 3,
        }


@pytest.fixture
def m(device):
    return cudakit.module(SOURCE)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape).copy()


STEPS = st.lists(st.sampled_from([1, 2, -1, -2]), min_size=3, max_size=3)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.permutations(range(3)), STEPS, STEPS, st.booleans(), st.sampled_from(["long long", "short"]))
def test_any_strides_are_read_and_written(m, order, x_steps, y_steps, is_broadcast, index):
    def view(whole, steps):
        return whole.transpose(order)[tuple(slice(None, None, step) for step in steps)][:2, :2, :2]

    x, whole = view(floats(4, 5, 6), x_steps), floats(6, 4, 5)
    x = np.broadcast_to(x[:, :1], x.shape) if is_broadcast else x
    m.gather[1, 1](Strided(x), y := Strided(view(whole, y_steps)), Index=index)
    view(whole, y_steps)[...] += x
    np.testing.assert_array_equal(y.memory.to_numpy(), whole)


def test_it_knows_its_layout(m):
    m.facts[1, 1](x := Strided(floats(4, 6).T[::-2]), out := cudakit.zeros(6, np.int64))
    assert out.to_numpy().tolist() == [3, 4, -2, 6, 12, x.__cuda_array_interface__["data"][0]]
    m.facts[1, 1](cudakit.zeros((0, 3), np.float32), out)
    assert out.to_numpy()[:5].tolist() == [0, 3, 3, 1, 0]


def test_elements_may_be_records(m):
    m.records[1, 1](x := Strided(np.zeros(3, [("a", "f4", 3)])[::2]))
    assert x.memory.to_numpy()["a"].sum(axis=1).tolist() == [0, 0, 5]


def test_it_works_in_a_core_launch_and_a_graph_node(device, stream):
    kernel, config = (
        Program(SOURCE, "c++").compile("cubin").get_kernel("scalar"),
        LaunchConfig(grid=1, block=1),
    )
    launch(stream, config, kernel, x := cudakit.zeros((), np.float32))
    definition = GraphDefinition()
    definition.launch(config, kernel, x)
    definition.instantiate().launch(stream)
    assert x.to_numpy() == 2


def test_an_array_that_does_not_fit_is_refused(m):
    fine, out = cudakit.zeros((2, 2, 2), np.float32), cudakit.zeros(6, np.int64)
    packed = np.zeros((2, 2), [("a", "f4"), ("b", "i1")])
    shifted = np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2)
    for kernel, arguments, message in (
        (m.facts, (cudakit.zeros((2, 2)), out), "is an array of float64, not float32"),
        (m.facts, (fine, out), "has 3 axes, but the parameter takes 2"),
        (m.facts, (Strided(packed["a"]), out), "stride of 10 bytes along axis 0"),
        (m.facts, (Strided(shifted), out), "not aligned to the 4 bytes"),
        (m.facts, (floats(2, 2), out), "host"),
        *(
            (m.facts, (wrong, out), r"cudakit::tensor<const float, 2>")
            for wrong in (None, 3, 1.0, fine.buffer, bytes(40))
        ),
        (m.gather, (fine, Strided(floats(2, 2, 2), is_readonly=True)), "is read-only"),
        (m.gather, (fine, Strided(np.broadcast_to(floats(2), (2, 2, 2)))), "is broadcast along axis 0"),
        (m.records, (cudakit.zeros(2, "f4,f4"),), "the parameter's elements have 12 bytes"),
        (m.small, (Strided(floats(130)[::129]), Strided(floats(2))), "offset of 129.*signed char"),
        (m.small, (Strided(np.broadcast_to(floats(1), 128)), Strided(floats(2))), "offset of 128"),
        (m.small, (Strided(floats(127)), Strided(floats(2)[::-1])), "offset of -1.*unsigned int"),
        (m.raw, (Strided(floats(4)[::2]),), "not C-contiguous.*cudakit::tensor"),
    ):
        if message != "host" or not cudakit.core.Device().properties.pageable_memory_access:
            with pytest.raises(KernelArgumentError, match=message):
                kernel[1, 1](*arguments)


@pytest.mark.gpu
def test_each_librarys_views_pass(m, torch, cupy):
    x = torch.rand(2, 3, 4, 5, device="cuda").to(memory_format=torch.channels_last)[1]
    y = cupy.zeros((5, 4, 3), cupy.float32)
    m.gather[1, 1](x, y.T[::-1])
    m.gather[1, 1](x[:1].expand(3, 4, 5), y.T)
    np.testing.assert_array_equal(y.get().T, (x.flip(0) + x[:1]).cpu().numpy())
    m.gather[1, 1](x[:0], y[:0])
    m.scalar[1, 1](one := torch.zeros((), device="cuda"))
    m.last[1, 1](huge := torch.zeros(2**32 + 5, dtype=torch.uint8, device="cuda"))
    assert (one.item(), huge[-1].item(), huge[4].item()) == (1, 9, 0)
    with pytest.raises(KernelArgumentError, match="resolve_neg"):
        m.scalar[1, 1](torch.zeros((), dtype=torch.complex64, device="cuda").conj().imag)


@pytest.mark.gpu
def test_a_jax_array_is_read_and_never_written(m):
    jnp = pytest.importorskip("jax.numpy")
    x, y = jnp.arange(8, dtype=jnp.float32).reshape(2, 2, 2), cudakit.zeros((2, 2, 2), np.float32)
    m.gather[1, 1](x, y)
    np.testing.assert_array_equal(y.to_numpy(), floats(2, 2, 2))
    with pytest.raises(KernelArgumentError, match="read-only"):
        m.gather[1, 1](y, x)


OVERRUN = """#include <cudakit/tensor.h>
__global__ void shift(cudakit::tensor<const float, 2, int> x, cudakit::tensor<float, 1> y, long long by, int to) {
    float value = x(1, threadIdx.x + by);
    y(int(threadIdx.x) + to) = value + 1;
}"""


@pytest.fixture
def shift(device, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CHECK", "1")
    return cudakit.kernel(OVERRUN)


def test_with_checks_a_wrong_index_raises_and_touches_nothing(shift):
    x, y = cudakit.to_device(floats(2, 4)), Strided(np.zeros(80, np.float32)[:4])
    has_lines = cudakit.cpu.is_selected() or nvrtc_version() > (12, 4)
    third, fourth = (r"at \w+:3 ", r"at \w+:4 ") if has_lines else ("", "")
    expected = (
        rf"shift\(.*the index \(1, 4\) is outside x, whose shape is \(2, 4\), {third}in thread \(3, 0, 0\)"
    )
    with pytest.raises(CUDAError, match=expected):
        shift[1, 4](x, y, 1, 0)
    with pytest.raises(IndexError, match=r"\(1, 4294967296\)"):
        shift[1, 1](x, y, 2**32, 0)
    with pytest.raises(
        IndexError, match=rf"(?s)outside x.*outside y, whose shape is \(4,\), {fourth}in thread"
    ):
        shift[1, 64](x, y, 0, 0)
    shift[1, 4](x, y, 0, 0)
    assert y.memory.to_numpy().tolist() == [5, 6, 7, 8] + [0] * 76


@pytest.mark.parametrize("member", ["size", "stride"])
def test_with_checks_a_wrong_axis_raises(device, monkeypatch, member):
    monkeypatch.setenv("CUDAKIT_CHECK", "1")
    measure = cudakit.kernel(f"""#include <cudakit/tensor.h>
        __global__ void measure(cudakit::tensor<const float, 2> x, int axis, int* n) {{ *n = x.{member}(axis); }}""")
    x, out = cudakit.zeros((3, 5), np.float32), cudakit.zeros(1, np.int32)
    for axis in 2, -3:
        with pytest.raises(IndexError, match=f"x has no axis {axis}, since it is a tensor of rank 2"):
            measure[1, 1](x, axis, out)
    measure[1, 1](x, -2, out)
    assert out.to_numpy().item() == {"size": 3, "stride": 5}[member]


def test_with_checks_freeing_memory_does_not_swallow_a_report(shift, stream):
    x, y = cudakit.to_device(floats(2, 4)), cudakit.zeros(4, np.float32)
    with stream.capture() as graph:
        shift[1, 1](x, y, 0, -1)
    graph.launch(stream)
    LegacyPinnedMemoryResource().allocate(8, stream=stream).close()
    with pytest.raises(IndexError, match="outside y"):
        stream.sync()


def test_with_checks_a_graphs_wrong_index_raises_at_the_next_sync(shift, stream):
    x, y = cudakit.to_device(floats(2, 4)), cudakit.zeros(4, np.float32)
    with stream.capture() as graph:
        shift[1, 1](x, y, 0, -1)
    graph.launch(stream)
    with pytest.raises(IndexError, match=r"the index \(-1,\) is outside y"):
        stream.sync()
    stream.sync()


def test_without_checks_the_code_has_none(device, monkeypatch):
    monkeypatch.delenv("CUDAKIT_CHECK", raising=False)
    assert [info.size for info in cudakit.kernel(OVERRUN).kernel.arguments_info] == [24, 24, 8, 4]

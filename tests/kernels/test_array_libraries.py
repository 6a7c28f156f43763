"""Launches on the arrays of torch, CuPy and Numba."""

import numpy as np
import pytest
from sample_kernels import fill, saxpy

import cudakit
from cudakit import KernelArgumentError

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

slow_fill = cudakit.kernel("""
__global__ void slow_fill(float* out, float value) {
    for (long long start = clock64(); clock64() - start < 100000000;) {}
    out[threadIdx.x] = value;
}""")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x.double(), "float64 array"),
        (lambda x: x[::2], "not C-contiguous"),
        (lambda x: x.cpu(), "host memory"),
        (lambda x: x.to_sparse(), "cannot be passed"),
    ],
    ids=["another dtype", "strided", "on the host", "sparse"],
)
def test_a_wrong_tensor_is_refused_after_right_ones(torch, device, spoil, words):
    if words == "host memory" and device.properties.pageable_memory_access:
        pytest.skip("this device can reach all host memory")
    x, y = torch.ones(8, device="cuda"), torch.zeros(8, device="cuda")
    for _ in range(3):
        saxpy[1, 8](1.0, x, y, 8)
    with pytest.raises(KernelArgumentError, match=f"argument 3 .*{words}"):
        saxpy[1, 8](1.0, x, spoil(y), 4)
    assert y.tolist() == [3] * 8


def test_saxpy_on_torch(torch):
    x, y = torch.rand(10**6, device="cuda"), torch.ones(10**6, device="cuda")
    saxpy[3907, 256](2.0, x, y, len(x))
    assert torch.equal(y, 2 * x + 1)
    with pytest.raises(KernelArgumentError) as caught:
        saxpy[3907, 256](2.0, x.double(), y, len(x))
    assert (
        str(caught.value)
        == "saxpy(float, const float*, float*, int): argument 2 (x) is a float64 array, not float32"
    )


def test_saxpy_on_cupy(cupy):
    x, y = cupy.linspace(0, 1, 10**6, dtype="f4"), cupy.ones(10**6, "f4")
    saxpy[3907, 256](2.0, x, y, len(x))
    assert np.array_equal(y.get(), 2 * x.get() + 1)
    for wrong, words in [(x.astype("f8"), "float64"), (x[::2], "not C-contiguous")]:
        with pytest.raises(KernelArgumentError, match=words):
            saxpy[1, 1](2.0, wrong, y, 1)
    saxpy[1, 1](2.0, cupy.empty(0, "f4"), y, 0)


def test_saxpy_on_numba():
    cuda = pytest.importorskip("numba.cuda")
    x, y = cuda.to_device(np.arange(4, dtype="f4")), cuda.to_device(np.ones(4, "f4"))
    saxpy[1, 4](2.0, x, y, 4)
    assert y.copy_to_host().tolist() == [1, 3, 5, 7]


def test_unusual_tensors_pass(torch):
    y = torch.zeros(4, device="cuda")
    for x in (
        torch.ones(4, requires_grad=True, device="cuda"),
        torch.nn.Parameter(y + 1),
        torch.ones(4).pin_memory(),
    ):
        saxpy[1, 4](1.0, x, y, 4)
    saxpy[1, 4](1.0, y[:0], y, 0)
    saxpy[1, 4](1.0, torch.arange(6.0, device="cuda")[2:], y, 4)
    assert y.tolist() == [5, 6, 7, 8]


def test_wrong_tensors_are_named(torch, device):
    half = cudakit.kernel("#include <cuda_fp16.h>\n__global__ void k(__half* h, float2* z) {}")[1, 1]
    good = torch.ones(4, 4, device="cuda", dtype=torch.float16)
    cases = [
        (good.bfloat16(), None, r"argument 1 \(\w+\) is a bfloat16 array, not float16"),
        (good.T, None, r"argument 1 \(\w+\) is not C-contiguous"),
        (good.to_sparse(), None, r"argument 1 \(\w+\) cannot be passed"),
        (good, good.cfloat().conj(), "argument 2 .*resolve_conj"),
    ]
    if not device.properties.pageable_memory_access:
        cases.append((good.cpu(), None, r"argument 1 \(\w+\) is in host memory"))
    for *arguments, words in cases:
        with pytest.raises(KernelArgumentError, match=words):
            half(*arguments)
    with pytest.raises(KernelArgumentError, match=r"argument 2 \(\w+\) is an array"):
        fill[1, 1](None, torch.tensor(1, device="cuda"))


def test_it_runs_on_torchs_current_stream(torch):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        x = torch.zeros(4, device="cuda")
        slow_fill[1, 4](x, 3)
        assert not side.query()
        assert (x + 1).tolist() == [4, 4, 4, 4]


def test_it_runs_on_cupys_current_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True) as side:
        x = cupy.zeros(4, "f4")
        slow_fill[1, 4](x, 3)
        assert not side.done
        assert (x + 1).tolist() == [4, 4, 4, 4]


def test_another_stream_waits_for_torch(torch, stream):
    x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
    saxpy[1, 4](0.0, x, y, 4)
    slow_fill[1, 4](x, 3)
    saxpy[1, 4, stream](1.0, x, y, 4)
    stream.sync()
    assert y.tolist() == [3, 3, 3, 3]


def test_a_temporary_tensor_survives_a_launch_on_another_stream(torch, stream):
    y = torch.zeros(4, device="cuda")
    saxpy[1, 4](0.0, y, y, 4)
    slow_fill[1, 4, stream](y, 1)
    saxpy[1, 4, stream](1.0, torch.full((4,), 2.0, device="cuda"), y, 4)
    reused = [torch.full((4,), 100.0, device="cuda") for _ in range(4)]
    stream.sync()
    assert y.tolist() == [3, 3, 3, 3] and reused


def test_torch_can_capture_a_launch(torch):
    x, y, graph = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    saxpy[1, 4](1.0, x, y, 4)
    with torch.cuda.graph(graph):
        saxpy[1, 4](10.0, x, y, 4)
    graph.replay()
    graph.replay()
    assert y.tolist() == [21, 21, 21, 21]


def test_their_streams_are_ours(torch, cupy, device):
    out = cudakit.zeros(1, np.int32)
    for value, theirs in enumerate([torch.cuda.Stream(), cupy.cuda.Stream(), torch.cuda.default_stream()]):
        fill[1, 1, theirs](out, value)
        device.create_stream(theirs).sync()
        assert out.to_numpy() == value


def test_they_take_our_array_with_no_copy(torch, cupy):
    array = cudakit.to_device(np.arange(6, dtype="f4").reshape(2, 3))
    tensors = [torch.from_dlpack(array), torch.as_tensor(array, device="cuda")]
    arrays = [cupy.from_dlpack(array), cupy.asarray(array)]
    assert {each.data_ptr() for each in tensors} | {each.data.ptr for each in arrays} == {array.buffer.handle}
    del array
    assert [each.tolist() for each in tensors + arrays] == [[[0, 1, 2], [3, 4, 5]]] * 4

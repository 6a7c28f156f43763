import functools
import warnings

import pytest
from framework_scene import PLACE, library

import cudakit
from cudakit._tuning import store

torch = library("torch")
ops = cudakit.module("""
#include <cudakit/tensor.h>
__global__ void axpy(float a, cudakit::tensor<const float, 2> x, cudakit::tensor<float, 2> y, int delay) {
    unsigned hash = 1;  // The loop needs a result: NVRTC 13.0 removes one that only counts, even in a volatile.
    for (int step = 0; threadIdx.x + blockIdx.x + blockIdx.y == 0 && step < delay; step++) hash = hash * hash + step;
    if (hash == 12345) y(0, 0) = 0;
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
    if (y.contains(row, column)) y(row, column) += a * x(row, column);
}
__global__ void fill(cudakit::tensor<float, 2> y) {
    if (y.contains(blockIdx.y, threadIdx.x)) y(blockIdx.y, threadIdx.x) = 7;
}
""")
SLOW = 3_000_000


@pytest.fixture
def axpy(device):
    store.clear()

    @cudakit.tune(delay=[SLOW, 0])
    def axpy(a, x, y, mode="add", *, delay):
        y *= 2
        ops.axpy.over(y.shape[1], y.shape[0])(a, x, y, delay)
        return delay

    return axpy


def test_torchs_own_operations_and_strided_views_are_undone(axpy):
    x, whole = torch.ones(5, 6, device=PLACE), torch.ones(12, 5, device=PLACE)
    assert axpy(3.0, x, whole[::2].T) == 0
    assert whole[:, 0].tolist() == [5, 1] * 6
    axpy(3.0, x, torch.ones(5, 6, device=PLACE))
    assert len(store.records()) == 2


def test_trials_stay_out_of_autograds_history(device):
    leaf = torch.ones(4, device=PLACE, requires_grad=True)
    cudakit.tune(n=[1, 2])(lambda y, n: y.mul_(2))(y := leaf.clone())
    y.sum().backward()
    assert leaf.grad.tolist() == [2] * 4


@pytest.mark.gpu
def test_cupy_arrays_on_a_side_stream(axpy, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        x, y = cupy.ones((5, 6), "float32"), cupy.ones((5, 6), "float32")
        assert [axpy(3.0, x, each) for each in (y, y[::-1], cupy.asfortranarray(y))] == [0, 0, 0]
        assert (y == 13).all() and len(store.records()) == 2


@pytest.mark.gpu
def test_in_torchs_capture_it_does_not_search(axpy):
    x, y, graph = torch.ones(5, 6, device=PLACE), torch.ones(5, 6, device=PLACE), torch.cuda.CUDAGraph()
    with pytest.warns(RuntimeWarning, match="captured"), torch.cuda.graph(graph):
        assert axpy(3.0, x, y) == SLOW
    graph.replay()
    assert (y == 5).all()


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_takes_the_first_choice_or_the_stored_one(axpy, dynamic):
    def compiled(rows):
        x, y = torch.ones(rows, 6, device=PLACE), torch.ones(rows, 6, device=PLACE)
        delay = model(3.0, x, y)
        assert (y == 5).all()
        return delay

    torch.compiler.reset()
    model = torch.compile(lambda a, x, y: axpy(a, x, y), fullgraph=True, dynamic=dynamic, backend="aot_eager")
    with pytest.warns(RuntimeWarning, match="under torch.compile"):
        assert compiled(5) == SLOW
    axpy(1.0, torch.ones(7, 8, device=PLACE), torch.ones(7, 8, device=PLACE))
    torch.compiler.reset()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*cannot be tuned")
        assert compiled(5) == 0
        if dynamic:
            with torch.compiler.set_stance("fail_on_recompile"):
                assert compiled(100) == 0


def test_make_fx_does_not_search(device):
    from torch.fx.experimental.proxy_tensor import make_fx

    scale = cudakit.tune(n=[2, 3])(lambda x, n: x * n)
    for mode in ("real", "symbolic"):
        with warnings.catch_warnings(record=True):
            graph = make_fx(lambda x: scale(x), tracing_mode=mode)(torch.ones(3, device=PLACE))
        assert graph(torch.ones(3, device=PLACE)).tolist() == [2] * 3 and scale.results is None


EMPTY = {
    "cudakit": lambda shape: cudakit.empty(shape, "float32"),
    "torch": lambda shape: torch.empty(shape, device=PLACE),
    "CuPy": lambda shape: pytest.importorskip("cupy").empty(shape, "float32"),
}


@pytest.fixture(params=["cudakit", "torch", pytest.param("CuPy", marks=pytest.mark.gpu)])
def fill(request):
    """A function with no stored results, which writes some rows of a library's new array of four."""
    name = request.param

    def fill(rows):
        ops.fill.over(40, rows)(out := EMPTY[name]((4, 40)))
        return out

    store.clear()
    return fill


def test_reused_memory_does_not_hide_a_candidate_that_skips_some_of_its_result(device, fill):
    earlier = [fill(4) for _ in range(3)]
    device.sync()
    del earlier
    tuned = cudakit.tune(rows=[4, 3, 2, 4])(fill)
    with pytest.warns(RuntimeWarning, match="is dropped"):
        tuned()
    assert [row.reason is None for row in tuned.results] == [True, False, False, True]


def test_a_baseline_that_skips_some_of_its_result_is_warned_of(device, fill):
    with pytest.warns(RuntimeWarning, match="rows=3.*(leaves 40 of the 160 elements|unwritten|differs)"):
        cudakit.tune(rows=[3, 4])(fill)()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_memory_that_a_result_only_views_or_borrows_is_not_overwritten(device):
    store.clear()
    hidden = {"own": torch.ones(8, device=PLACE), "lent": torch.ones(8, device=PLACE)}
    tuned = cudakit.tune(n=[1, 2])(lambda n: (hidden["own"].detach()[2:], torch.from_dlpack(hidden["lent"])))
    tuned()
    assert hidden["own"].tolist() == hidden["lent"].tolist() == [1] * 8


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_layers_attributes_buffers_and_random_numbers_have_the_effect_of_one_run(device):
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.total, self.norm = torch.ones(4, 2, device=PLACE), torch.nn.BatchNorm1d(2, device=PLACE)

        def step(self, x, delay):
            self.total *= 2
            ops.axpy.over(2, 4)(1.0, torch.nn.functional.dropout(x), self.total, delay)
            self.norm(x)

    store.clear()
    x, layers = torch.ones(4, 2, device=PLACE), [Layer(), Layer()]
    steps = functools.partial(Layer.step, delay=0), cudakit.tune(delay=[0, 1])(Layer.step)
    for layer, step in zip(layers, steps, strict=True):
        torch.manual_seed(0)
        step(layer, x)
    assert layers[1].total.equal(layers[0].total) and layers[1].norm.num_batches_tracked == 1

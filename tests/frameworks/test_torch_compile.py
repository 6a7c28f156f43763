"""Launches under torch.compile. Inductor is slow on a CPU, so there most tests stop after AOTAutograd."""

import dataclasses
import functools
import textwrap
from pathlib import Path

import numpy as np
import pytest
from framework_scene import COUNTER, ON_CPU, PLACE, SOURCE, library, ops

import cudakit
from cudakit.core import LaunchConfig

torch = library("torch")
pytestmark = pytest.mark.usefixtures("device")
BACKEND = "aot_eager" if ON_CPU else "inductor"
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(function, **options):
    """Its attribute `graphs` has each graph that Dynamo has made."""
    graphs, inner = [], torch._dynamo.lookup_backend(options.pop("backend", BACKEND))

    def backend(graph, inputs):
        made = inner(graph, inputs)
        graphs.append(graph)
        return made

    function = torch.compile(function, backend=backend, **{"fullgraph": True} | options)
    function.graphs = graphs
    return function


def values(*shape, **options):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0)).to(PLACE, **options)


def scaled(x, a=3.0):
    y = torch.empty_like(x)
    ops.scale[(x.numel() + 63) // 64, 64](x, a, y, x.numel())
    return y


def axpy(a, x, y, **templates):
    ops.axpy.over(y.shape[1], y.shape[0])(a, x, y, **templates)
    return y


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return axpy(3.0, x, torch.zeros_like(x))

    @staticmethod
    def backward(ctx, dy):
        return axpy(3.0, dy, dy.new_zeros(dy.shape))


KEPT, KEPT_OVER, KERNEL = ops.add[2, 4], ops.add.over(8), cudakit.kernel(SOURCE, "add")
CONFIG, COOPERATIVE = LaunchConfig(grid=2, block=4), LaunchConfig(grid=2, block=4, is_cooperative=True)
UNUSED = cudakit.module(SOURCE + "__device__ int own;")
SPELLINGS = {
    "subscript": lambda x: ops.add[(2, 1), 4, None, 0](x, 1.0, 8),
    "over": lambda x: (ops.add.over(len(x), block=4)(x, 1.0, 8), ops.add.over(0)(x, 1.0, 8)),
    "keywords": lambda x: ops["add"].over(8)(x, n=8, a=1),
    "kernel": lambda x: KERNEL.over(8)(x, 1.0, 8),
    "kept": lambda x: (KEPT(x, 0.5, 8), KEPT_OVER(x, 0.5, 8)),
    "config": lambda x: (ops.add[CONFIG](x, 0.5, 8), ops.add[COOPERATIVE, None](x, 0.5, 8)),
    "first use": lambda x: (UNUSED.add[1, 8](x, 1.0, 8), UNUSED.scale[1, 8](x, 1.0, x, 8)),
    "inline": lambda x: (
        cudakit.kernel(SOURCE, "add")[1, 8](x, 0.5, 8),
        cudakit.module(SOURCE, std="c++17").add[1, 8](x, 0.5, 8),
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_way_to_write_a_launch_compiles_once(spelling):
    x, function = values(8), compiled(SPELLINGS[spelling])
    function(x), function(x)
    close(x, values(8) + 2)
    assert len(function.graphs) == 1


def test_dynamic_shapes_need_one_graph():
    function = compiled(lambda x: axpy(2.0, scaled(x).T, torch.ones_like(x.T)), dynamic=True)
    for shape in (3, 5), (70, 9), (4, 300):
        close(function(x := values(*shape)), 6 * x.T + 1)
    assert len(function.graphs) == 1


@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_a_number_that_changes_at_every_call_is_not_compiled_in(kind):
    function, x = compiled(scaled), values(8)
    for step in range(1, 7):
        close(function(x, kind(0.1 * step)), x * np.float32(0.1 * step), rtol=0, atol=0)
    assert len(function.graphs) <= 2


def test_template_arguments_are_deduced_and_given():
    function = compiled(lambda x, times: axpy(np.float32(2), x, torch.zeros_like(x), TIMES=times))
    for dtype, times in (torch.float32, 2), (torch.float32, 3), (torch.bfloat16, 2):
        close(function(x := values(2, 3, dtype=dtype), times), x * (2 * times))
    for dtype in torch.float32, np.float32, "float":
        x = values(2, 3)
        close(compiled(lambda x, dtype=dtype: axpy(2, x, x * 0, T=dtype, TIMES=2))(x), 4 * x)


@dataclasses.dataclass
class Pair:
    y: float
    x: float


@pytest.mark.parametrize(
    "pair", [(1.5, 2), {"y": 2, "x": 1.5}, Pair(2.0, 1.5)], ids=["a tuple", "a dict", "a dataclass"]
)
def test_numbers_and_aggregates_arrive_whole(pair):
    out = values(5, dtype=torch.float64)
    compiled(lambda out: ops.numbers[1, 1](out, 0.1, 2**63, True, pair))(out)
    assert out.tolist() == [0.1, 2.0**63, 1, 1.5, 2]


def test_tensors_in_a_list_are_traced():
    def function(x):
        ops.sum_of[1, 8]([x + 1, x * 2], 2, y := torch.empty_like(x))
        return y

    close(compiled(function)(x := values(8)), 3 * x + 1)


def test_autograd_functions_work_under_autocast():
    def loss(x, weight):
        with torch.autocast(PLACE, torch.bfloat16):
            return Triple.apply(x @ weight).float().sum()

    x, weight = values(4, 4).round(), values(4, 4).round().requires_grad_()
    result = compiled(loss)(x, weight)
    close(result, 3 * (x @ weight).sum())
    close(torch.autograd.grad(result, weight)[0], 3 * x.sum(0)[:, None].expand(4, 4))


def test_a_pointer_that_lacks_const_by_habit_takes_a_parameter():
    def function(weight):
        ops.by_habit[1, 8](weight, y := torch.empty(8, device=PLACE), 8)
        return (y * weight).sum()

    weight = values(8).requires_grad_()
    compiled(function)(weight).backward()
    close(weight.grad, 2 * values(8))


def test_launches_that_share_only_a_variable_are_kept_in_order():
    def function(counter):
        counter.step[1, 1](1.0)
        counter.step[1, 1](5.0)
        counter.read[1, 1](y := torch.empty(1, device=PLACE))
        counter.step[1, 1](0.5)
        return y

    first, second, function = cudakit.module(COUNTER), cudakit.module(COUNTER), compiled(function)
    assert [function(each).item() for each in (first, first, second)] == [7, 65, 7]


@pytest.mark.parametrize("mode", [None, pytest.param("reduce-overhead", marks=pytest.mark.gpu)])
def test_a_module_with_a_variable_serves_an_autograd_function(mode):
    module = cudakit.module(SOURCE + COUNTER)

    class Counted(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            module.step[1, 1](1.0)
            module.scale[1, 8](x, 2.0, y := torch.empty_like(x), 8)
            return y

        @staticmethod
        def backward(ctx, dy):
            module.step[1, 1](0.5)
            module.scale[1, 8](dy.contiguous(), 2.0, dx := torch.empty_like(dy), 8)
            return dx

    function = torch.compile(
        lambda x: Counted.apply(x).square().sum(), fullgraph=True, backend=BACKEND, mode=mode
    )
    for _ in range(4):
        function(x := values(8).requires_grad_()).backward()
        close(x.grad, 8 * x)
    assert module.variable("total").to_numpy() == 2.5 * (1 + 4 + 16 + 64)


def test_a_launch_that_writes_only_our_array_is_kept():
    array = cudakit.zeros(8, "f4")
    compiled(lambda x: ops.scale[1, 8](x + 1, 2.0, array, 8))(x := values(8))
    assert array.to_numpy().tolist() == (2 * (x + 1)).tolist()


def test_inductor_keeps_order_and_layout_and_copies_nothing():
    def function(x, state):
        y = scaled(x.T.contiguous() + 1)
        before = y + state
        ops.add.over(y.numel())(y, 1.0, y.numel())
        ops.add.over(y.numel())(state, 1.0, y.numel())
        return before, y

    from torch._inductor.utils import run_and_get_code

    x, state = values(5, 7), torch.zeros(7, 5, device=PLACE)
    results, (code,) = run_and_get_code(torch.compile(function, fullgraph=True), x, state)
    close((*results, state), (3 * (x.T + 1), 3 * (x.T + 1) + 1, torch.ones_like(state)))
    # The contiguous sum, `y` and `before`.
    assert code.count(f"= empty_strided_{PLACE}(") <= 3, code


def test_opcheck_passes():
    function = compiled(scaled, backend="eager")
    function(x := values(8))
    (node,) = [node for node in function.graphs[0].graph.nodes if "cudakit" in str(node.target)]
    written = [
        each.alias_info is not None for each in node.target._schema.arguments if "Tensor" in str(each.type)
    ]
    assert written == [False, True]
    arguments = [values(8) if isinstance(each, torch.fx.Node) else each for each in node.args]
    assert set(torch.library.opcheck(node.target, arguments).values()) == {"SUCCESS"}
    close(function(x), 3 * x)


def test_a_graph_break_or_a_named_stream_falls_back_to_an_eager_launch(stream):
    def function(x, count):
        launch = ops.add.over(int(count.item()))
        torch._dynamo.graph_break()
        launch(x, 1.0, 8)
        ops.add[1, 8, stream](x, 1.0, 8)

    compiled(function, fullgraph=False)(x := values(8), torch.tensor(8))
    stream.sync()
    close(x, values(8) + 2)
    with pytest.raises(Exception, match="runs on torch's current stream"):
        compiled(lambda x: ops.add[1, 8, stream](x, 1.0, 8))(x)


def test_what_a_compiled_function_makes_from_source_acts_as_the_real_thing(tmp_path):
    (path := tmp_path / "ops.cu").write_text(SOURCE)
    kept = {}

    def function(x):
        kept["module"], kept["kernel"] = cudakit.module(path), cudakit.kernel(path, "add")
        kept["module"].add[1, 8](x, 1.0, 8)

    compiled(function)(x := values(8))
    kept["kernel"][1, 8](x, 1.0, 8)
    close(x, values(8) + 2)
    assert kept["kernel"].kernel.num_arguments == kept["module"].add.kernel.num_arguments == 3
    assert kept["module"].object_code.code


@pytest.mark.filterwarnings("ignore:Dynamo detected a call")
def test_a_cached_module_with_variables_is_not_made_again():
    counter = functools.cache(lambda: cudakit.module(COUNTER))
    counter().variable("total").copy_from(7)
    with pytest.raises(Exception, match=r"has variables.* outside the compiled function"):
        compiled(lambda y: counter().read[1, 1](y))(values(1))
    compiled(lambda y: counter().read[1, 1](y), fullgraph=False)(y := values(1))
    assert y.item() == 7


def test_errors_have_our_words():
    broken = cudakit.kernel("__global__ void broken(float* x) { *x = missing_name; }")
    with pytest.raises(Exception, match=r"NVRTCError(.|\n)*missing_name"):
        compiled(lambda x: broken[1, 1](x))(values(1))
    with pytest.raises(Exception, match="takes 3 arguments, not 1"):
        compiled(lambda x: ops.add[1, 1](x))(values(1))
    with pytest.raises(cudakit.KernelArgumentError, match="float64"):
        compiled(scaled)(values(1, dtype=torch.float64))
    with pytest.raises(cudakit.KernelArgumentError, match="not C-contiguous"):
        compiled(scaled)(values(2, 3).T)


@pytest.mark.timeout(300)
def test_torchs_cache_never_runs_an_older_kernel(run_python, tmp_path, monkeypatch):
    program = f"""
        import pathlib, cudakit
        kernel = cudakit.kernel(pathlib.Path({str(tmp_path / "fill.cu")!r}))
        import torch

        torch.compile(lambda x: kernel[1, 1](x), fullgraph=True)(x := torch.zeros(1, device={PLACE!r}))
        print(x.item())
    """
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "fill.cu").write_text('#include "value.h"\n__global__ void fill(float* x) { *x = VALUE; }')
    for value in 1, 2:
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        torch.compiler.reset()
        exec(textwrap.dedent(program), names := {})
        assert names["x"].item() == value
    assert len(list((tmp_path / "cache/aotautograd").iterdir())) == 2
    # It is the first kernel of a later process, and was the second of this one.
    assert run_python(program).stdout == "2.0\n"


@pytest.mark.gpu
def test_torchs_current_stream_may_be_named():
    function = compiled(lambda x: ops.add[1, 8, torch.cuda.current_stream()](x, 1.0, 8))
    with torch.cuda.stream(torch.cuda.Stream()):
        function(x := values(8))
        close(x, values(8) + 1)


@pytest.mark.gpu
def test_reduce_overhead_replays_forward_and_backward():
    function = torch.compile(lambda x: Triple.apply(x * x).sum(), fullgraph=True, mode="reduce-overhead")
    torch._dynamo.utils.counters.clear()
    for step in range(5):
        x = (values(8, 8) + step).requires_grad_()
        function(x).backward()
        close(x.grad, 6 * x)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    assert torch._inductor.cudagraph_trees.get_manager(0).roots


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [float, np.float32])
def test_reduce_overhead_sees_each_value_of_a_changing_number(kind):
    function = torch.compile(lambda x, a: scaled(x + 1, a) + 1, fullgraph=True, mode="reduce-overhead")
    for step in range(12):
        close(function(x := values(8), kind(step + 0.5)), (x + 1) * (step + 0.5) + 1)


@pytest.mark.gpu
def test_reduce_overhead_takes_a_launch_inside_the_users_own_operator():
    @torch.library.custom_op("test::scaled", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return scaled(x)

    operator.register_fake(lambda x: torch.empty_like(x))
    function = torch.compile(lambda x: operator(x + 1) + 1, fullgraph=True, mode="reduce-overhead")
    for step in range(4):
        close(function(x := values(8) + step), 3 * x + 4)


def test_a_path_or_an_array_wrapper_that_the_function_makes_breaks_the_graph_and_works(tmp_path):
    class Wrapper:
        def __init__(self, tensor):
            self.tensor = tensor

        def __dlpack__(self, **options):
            return self.tensor.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.tensor.__dlpack_device__()

    (tmp_path / "k.cu").write_text("__global__ void k(float* x) { *x += 1; }")
    name, x = str(tmp_path / "k.cu"), torch.zeros(1, device=PLACE)
    compiled(lambda x: cudakit.kernel(Path(name))[1, 1](x), fullgraph=False)(x)
    wrapped = cudakit.zeros(1, "float32")
    compiled(lambda x: ops.scale[1, 1](x + 1, 3.0, Wrapper(wrapped), 1), fullgraph=False)(x)
    assert (x.item(), wrapped.to_numpy().item()) == (1, 6)

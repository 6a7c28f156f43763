"""The tracers that go round Dynamo, and what autograd learns of an eager launch."""

import pytest
from framework_scene import PLACE, library, ops

import cudakit
from cudakit.core import LaunchConfig, launch

torch = library("torch")
pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.filterwarnings("error::UserWarning")]


def wrapper(x):
    y = torch.empty_like(x)
    ops.scale[(x.numel() + 3) // 4, 4](x, 3.0, y, x.numel())
    ops.axpy.over(x.shape[1], x.shape[0])(1.0, x, y, TIMES=2)
    return y


class Layer(torch.nn.Module):
    def forward(self, x):
        return wrapper(x)


def make_fx(function, x, **options):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function, **options)(x)


def exported(x, strict):
    shapes = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}]
    return (
        torch.export.export(Layer(), (x,), dynamic_shapes=shapes, strict=strict)
        .run_decompositions({})
        .module()
    )


# Each with whether its graph takes other shapes.
TRACERS = {
    "make_fx": (lambda x: make_fx(wrapper, x), False),
    "before dispatch": (lambda x: make_fx(wrapper, x, pre_dispatch=True), False),
    "fake": (lambda x: make_fx(wrapper, x, tracing_mode="fake"), False),
    "symbolic": (lambda x: make_fx(wrapper, x, tracing_mode="symbolic"), True),
    "export": (lambda x: exported(x, strict=False), True),
    "strict export": (lambda x: exported(x, strict=True), True),
    "jit": (lambda x: torch.jit.trace(wrapper, x), True),
}


def ramp(*shape):
    return torch.arange(float(shape[0] * shape[1]), device=PLACE).reshape(shape)


@pytest.mark.parametrize("tracer", TRACERS)
def test_each_tracer_records_the_launch(tracer):
    trace, is_dynamic = TRACERS[tracer]
    x = ramp(5, 40) if is_dynamic else ramp(2, 3) + 1
    torch.testing.assert_close(trace(ramp(2, 3))(x), 5 * x)


def test_fake_tensors_launch_nothing():
    from torch._subclasses import FakeTensorMode

    fake = FakeTensorMode().from_tensor(ramp(2, 3))
    assert wrapper(fake).shape == (2, 3)


def test_a_launch_that_cannot_be_recorded_raises(stream):
    kernel, config = ops.add.kernel, LaunchConfig(grid=1, block=1)
    with pytest.raises(RuntimeError, match="would miss this launch"):
        make_fx(lambda x: launch(stream, config, kernel, x, 1.0, 1), ramp(1, 1))
    with pytest.raises(RuntimeError, match="runs on torch's current stream"):
        make_fx(lambda x: ops.add[1, 1, stream](x, 1.0, 1), ramp(1, 1))


def test_jit_records_an_autograd_function_whole(stream):
    class Whole(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            launch(stream, LaunchConfig(grid=1, block=6), ops.add.kernel, y := x.clone(), 1.0, 6)
            stream.sync()
            return y

    assert torch.jit.trace(Whole.apply, ramp(2, 3))(-ramp(2, 3)).equal(1 - ramp(2, 3))


@pytest.mark.parametrize(
    "trace",
    [torch.jit.trace, make_fx, lambda f, x: make_fx(f, x, pre_dispatch=True)],
    ids=["jit", "make_fx", "before dispatch"],
)
def test_a_launch_inside_the_users_operator_is_not_recorded_again(trace):
    @torch.library.custom_op("test::add_one", mutates_args=())
    def add_one(x: torch.Tensor) -> torch.Tensor:
        ops.add[1, 6](y := x.clone(), 1.0, 6)
        return y

    assert trace(lambda x: add_one(x), ramp(2, 3))(-ramp(2, 3)).equal(1 - ramp(2, 3))


def test_a_mode_that_only_watches_changes_nothing(stream):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False):
        ops.add[1, 6, stream](x := ramp(2, 3), 1.0, 6)
    stream.sync()
    assert x.equal(ramp(2, 3) + 1)


def test_autograd_notices_a_written_tensor_and_not_a_raw_pointer():
    saved = ramp(2, 3).requires_grad_().exp()
    ops.add[1, 6](saved, 0.0, 6)
    ops.axpy.over(3, 2)(1.0, saved, ramp(2, 3))
    with pytest.raises(cudakit.KernelArgumentError):
        ops.axpy.over(3, 2)("one", ramp(2, 3), saved)
    saved.sum().backward(retain_graph=True)
    ops.axpy.over(3, 2)(1.0, ramp(2, 3), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_an_inference_tensor_can_be_written():
    with torch.inference_mode():
        assert wrapper(ramp(2, 3)).equal(5 * ramp(2, 3))

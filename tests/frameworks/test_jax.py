"""cudakit.jax.call."""

import numpy as np
import pytest
from framework_scene import COUNTER, SOURCE, library, ops

import cudakit

jax = library("jax")
jnp, call = jax.numpy, pytest.importorskip("cudakit.jax").call
pytestmark = pytest.mark.usefixtures("device")
close = np.testing.assert_allclose
X = np.arange(24, dtype="f4").reshape(2, 3, 4)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def scaled(x, a=3.0):
    return call(ops.scale.over(x.size), x, a, like(x), x.size)


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, jax.jit, jax.vmap, lambda f: jax.jit(jax.vmap(jax.vmap(f)))],
    ids=["eager", "jit", "vmap", "jit of two vmaps"],
)
def test_it_works_eagerly_and_transformed(transform):
    close(transform(lambda x: scaled(x + 1) - 1)(jnp.array(X)), 3 * X + 2)


def test_written_arrays_come_back_in_order_and_the_arguments_stay():
    x, y = jnp.array(X.ravel()), -jnp.array(X.ravel())
    new_x, new_y = call(ops.swap[1, 32], y=y, unused=None, x=x)
    close([new_x, new_y, x, y], np.outer([-1, 1, 1, -1], X))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.int32])
def test_templates_and_tensors_take_static_and_traced_scalars(dtype):
    def function(a, x):
        return call(ops.axpy.over(*x.shape), a, x.T, jnp.ones_like(x.T), TIMES=2)

    x = jnp.array(X[0], dtype)
    for result in function(2, x), jax.jit(function)(2, x), function(jnp.array(2, dtype), x):
        assert result.dtype == dtype and result.tolist() == (4 * X[0].T + 1).tolist()


def test_a_scan_passes_each_step_its_own_scalar():
    def step(x, a):
        return call(ops.add[1, 32], 2 * x, a, x.size), x.sum()

    last, sums = jax.lax.scan(step, jnp.zeros(4), jnp.arange(1.0, 5.0))
    assert (last.tolist(), sums.tolist()) == ([26] * 4, [0, 4, 16, 44])


def test_traced_values_are_converted_to_wider_parameters():
    kernel = cudakit.kernel(SOURCE.replace("double* out", "float* out"), "numbers")
    function = jax.jit(lambda *values: call(kernel[1, 1], like(np.empty(5)), *values))
    assert function(0.5, 7, True, jnp.array([2, 3])).tolist() == [0.5, 7, 1, 2, 3]
    batched = jax.vmap(function, (0, 0, None, None))
    rows = batched(jnp.array([-3, 4]), jnp.array([2**31, 1], "u4"), False, jnp.ones(2))
    assert rows.tolist() == [[-3, 2**31, 0, 1, 1], [4, 1, 0, 1, 1]]


def test_custom_vjp_gives_a_gradient():
    triple = jax.custom_vjp(lambda x: scaled(x))
    triple.defvjp(lambda x: (scaled(x), None), lambda _, dy: (scaled(dy),))
    close(jax.jit(jax.grad(lambda x: (triple(x) ** 2).sum()))(X), 18 * X)


def test_a_donated_buffer_is_written_in_place():
    function = jax.jit(lambda x: call(ops.add.over(x.size), x, 1.0, x.size), donate_argnums=0)
    x = jnp.array(X) + 0
    assert " copy(" not in function.lower(x).compile().as_text()
    address = x.unsafe_buffer_pointer()
    close(result := function(x), X + 1)
    assert result.unsafe_buffer_pointer() == address


def test_empty_launches_and_large_shared_memory_work():
    assert scaled(jnp.zeros((0, 3))).shape == (0, 3)
    close(call(ops.shared_size[1, 4, None, 60_000], like(X[0, 0])), 4)


def test_each_module_keeps_its_own_variables():
    def function(counter):
        assert call(counter.step[1, 1], 1.0) == ()
        jax.effects_barrier()
        return call(counter.read[1, 1], like(X[0, 0, 0])).item()

    first, second = cudakit.module(COUNTER), cudakit.module(COUNTER)
    assert [function(each) for each in (first, first, second)] == [1, 3, 1]


def test_a_launch_that_writes_a_variable_runs_even_if_its_result_is_unused():
    module = cudakit.module("__device__ int calls; __global__ void k(float* y) { *y = ++calls; }")
    jax.jit(lambda x: (call(module.k[1, 1], x), x + 1)[1])(X).block_until_ready()
    assert module.variable("calls").to_numpy() == 1


WRONG = {
    "int32 array": lambda x: call(ops.add[1, 1], x.astype(int), 1.0, 1),
    "takes 3 arguments": lambda x: call(ops.add[1, 1], x),
    "has 3 axes": lambda x: call(ops.axpy[1, 1], 1.0, x, x),
    "cannot write it": lambda x: call(ops.scale[1, 1], like(x), 1.0, x, 1),
    r"float32 with the shape \(\)": lambda x: call(ops.add[1, 1], x, 1.0, x.sum()),
    r"shape \(2, 3, 4\)": lambda x: call(ops.add[1, 1], x, x, 1),
    "must be JAX's": lambda x: call(ops.scale[1, 1], cudakit.zeros(1, "f4"), 1.0, x, 1),
    "inside it": lambda x: call(ops.sum_of[1, 1], [x], 1, x),
    "random key": lambda x: call(ops.add[1, 1], jax.random.key(0), 1.0, 1),
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_argument_raises_when_tracing(words):
    with pytest.raises(cudakit.KernelArgumentError, match=words):
        jax.eval_shape(WRONG[words], X)


def test_only_a_prepared_launch_with_no_stream_is_taken(stream):
    with pytest.raises(TypeError, match=r"kernel\[grid, block\]"):
        call(ops.add, X, 1.0, 1)
    with pytest.raises(ValueError, match="XLA's stream"):
        call(ops.add[1, 1, stream], X, 1.0, 1)


def test_a_failed_launch_is_jaxs_error():
    narrow = cudakit.kernel("__global__ void __launch_bounds__(32) narrow(float* x) { *x = 1; }")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"narrow.*CUDA_ERROR"):
        jax.jit(lambda x: call(narrow[1, 64], x))(X).block_until_ready()
    close(scaled(jnp.array(X)), 3 * X)


def test_a_failed_bounds_check_is_jaxs_error():
    source = "#include <cudakit/tensor.h>\n__global__ void past(cudakit::tensor<float, 1> x) { x(4) = 1; }"
    kernel = cudakit.kernel(source, define_macro="CUDAKIT_CHECK_BOUNDS")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"index \(4,\) is outside x"):
        jax.jit(lambda x: call(kernel[1, 1], x))(jnp.zeros(4)).block_until_ready()

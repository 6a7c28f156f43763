"""The kernels of rmsnorm.cu as a differentiable JAX function, checked against JAX's own gradient."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import cudakit
from cudakit.jax import call

ops = cudakit.module(Path(__file__).with_name("rmsnorm.cu"))
BLOCK, SHARES, EPS = 256, 64, 1e-6
output = jax.ShapeDtypeStruct


def forward(x, weight):
    outputs = output(x.shape, x.dtype), output((len(x),), jnp.float32)
    y, scales = call(ops.forward[len(x), BLOCK], x, weight, EPS, *outputs)
    return y, (x, weight, scales)


def backward(saved, dy):
    x, weight, scales = saved
    dx = call(ops.input_gradient[len(x), BLOCK], dy, x, weight, scales, output(x.shape, x.dtype))
    shares = output((SHARES, len(weight)), jnp.float32)
    shares = call(ops.weight_gradient.over(len(weight), SHARES), dy, x, scales, shares)
    return dx, shares.sum(0).astype(weight.dtype)


@jax.custom_vjp
def rmsnorm(x, weight):
    return forward(x, weight)[0]


rmsnorm.defvjp(forward, backward)


def jaxs(x, weight):
    return x * jax.lax.rsqrt((x * x).mean(1, keepdims=True) + EPS) * weight


def gradients(layer, x, weight):
    return jax.jit(jax.grad(lambda *values: jnp.sin(layer(*values)).sum(), argnums=(0, 1)))(x, weight)


random = np.random.default_rng(0)
x, weight = random.standard_normal((100, 300), np.float32), random.standard_normal(300, np.float32)
for ours, expected in zip(gradients(rmsnorm, x, weight), gradients(jaxs, x, weight), strict=True):
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)
print("Both gradients match JAX's.")

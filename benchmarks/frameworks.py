"""What a launch costs under torch and JAX, beside their own ways to run a kernel. Needs a GPU, torch and JAX.

Run it with `python -m benchmarks.frameworks`.
"""

import torch
import triton
import triton.language as tl

import cudakit

from .harness import race, statement

SIZE, BLOCK = 1024, 256
ops = cudakit.module("""
#include <cudakit/tensor.h>
using cudakit::tensor;
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void pointers(const float* x, float a, float* y, int n) { if (I < n) y[I] = a * x[I]; }
__global__ void tensors(tensor<const float, 1> x, float a, tensor<float, 1> y) { if (y.contains(I)) y(I) = a * x(I); }
__global__ void unwritten(tensor<const float, 1> x, float a, tensor<const float, 1> y) {}
__global__ void writable(tensor<const float, 1> x, float a, tensor<float, 1> y) {}
""")


@triton.jit
def in_triton(x, a, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n), i < n)


def with_pointers(x):
    ops.pointers[-(-len(x) // BLOCK), BLOCK](x, 2.0, y := torch.empty_like(x), len(x))
    return y


def with_tensors(x):
    ops.tensors.over(len(x))(x, 2.0, y := torch.empty_like(x))
    return y


def with_triton(x):
    in_triton[(-(-len(x) // BLOCK),)](x, 2.0, y := torch.empty_like(x), len(x), BLOCK)
    return y


def show(title, times):
    print(f"{title}: {', '.join(f'{name} {time:,.0f} ns' for name, time in times.items())}", flush=True)


def compiled_calls(x):
    functions = {
        each.__name__: torch.compile(each, fullgraph=True)
        for each in (with_pointers, with_tensors, with_triton)
    }
    contenders = {name: statement("f(x)", {"f": f, "x": x}) for name, f in functions.items()}
    show("torch.compile", race(contenders, torch.cuda.synchronize, rounds=60))


def eager_launches(x):
    """An operator's launch does not look for tracers, and a const tensor's version is not raised."""
    launches = {
        "neither": ops.unwritten[4, BLOCK]._for_operator(),
        "looking for tracers": ops.unwritten[4, BLOCK],
        "also raising a version": ops.writable[4, BLOCK],
    }
    names = {"x": x, "y": x.clone()}
    contenders = {name: statement("f(x, 2.0, y)", names | {"f": f}) for name, f in launches.items()}
    show("an eager launch", race(contenders, torch.cuda.synchronize))


def jax_calls():
    import jax

    from cudakit.jax import call

    def scaled(x, a=2.0):
        return call(ops.pointers[4, BLOCK], x, a, jax.ShapeDtypeStruct(x.shape, x.dtype), SIZE)

    names = {"x": jax.numpy.ones(SIZE), "two": jax.numpy.float32(2), "scaled": scaled}
    names |= {"ours": jax.jit(scaled), "theirs": jax.jit(lambda x: 2 * x)}
    calls = ["theirs(x)", "ours(x)", "ours(x, two)", "2 * x", "scaled(x)"]
    show("JAX", race({text: statement(text, names) for text in calls}, torch.cuda.synchronize, rounds=30))


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    ones = torch.ones(SIZE, device="cuda")
    eager_launches(ones)
    compiled_calls(ones)
    jax_calls()

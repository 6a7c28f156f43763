"""numba-cuda's compiler, which needs no GPU."""

from cuda.bindings.runtime import cudaRoundMode
from numba import cuda, float32, int32, void
from numba.cuda.typing.typeof import typeof


def scale(values, factor):
    i = cuda.grid(1)
    if i < values.size:
        values[i] *= factor


ptx, returned = cuda.compile_ptx(scale, void(float32[::1], float32), cc=(9, 0))
assert ".target sm_90" in ptx and ".entry" in ptx and "mul.f32" in ptx and returned == void

ptx, returned = cuda.compile_ptx(lambda a, b: a / b, (int32, int32), device=True, cc=(8, 0))
assert ".func" in ptx and "div.rn.f64" in ptx and str(returned) == "float64"

# Kernels take the bindings' enums as constants.
assert type(typeof(cudaRoundMode.cudaRoundZero)).__name__ == "IntEnumMember"

"""One function at a time. That these pass on a GPU too is what shows that the expectations are CUDA's."""

import math
from statistics import NormalDist

import ml_dtypes
import numpy as np
import pytest
from cpu.kernels.expressions import assert_all_equal, evaluate
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import kernel, to_device


def lane_mask(flags):
    return (np.asarray(flags).astype(np.int64) << np.arange(32)).sum(-1)


def test_warp_operations(random):
    x, i = random.integers(-3, 4, 32, np.int32), np.arange(32)
    expected = {
        "__shfl_sync(~0u, x, 37)": x[5],
        "__shfl_sync(~0u, x, i + 3, 8)": x[i // 8 * 8 + (i + 3) % 8],
        "__shfl_sync(~0u, x, -1, 4)": x[i | 3],
        "__shfl_up_sync(~0u, x, 3, 16)": x[np.where(i % 16 < 3, i, i - 3)],
        "__shfl_down_sync(~0u, x, 5, 8)": x[np.where(i % 8 < 3, i + 5, i)],
        "__shfl_xor_sync(~0u, x, 9)": x[i ^ 9],
        "__shfl_xor_sync(~0u, x, 8, 8)": x[i & ~8],
        "__shfl_sync(~0u, (long long)x << 40, 31 - i)": x[::-1].astype(np.int64) << 40,
        "__shfl_sync(i % 2 ? 0xaaaaaaaa : 0x55555555, x, 6 + i % 2)": x[6 + i % 2],
        "__ballot_sync(~0u, x > 0)": lane_mask(x > 0),
        "i < 8 ? __ballot_sync(0xff, x) : 0": (i < 8) * (lane_mask(x != 0) & 0xFF),
        "__any_sync(~0u, i == 9) + 2 * __all_sync(~0u, i) + 4 * __all_sync(~0u, 7)": 5,
        "__uni_sync(~0u, i) + 2 * __uni_sync(~0u, 0)": 2,
        "__match_any_sync(~0u, x)": lane_mask(x[:, None] == x),
        "[&] { int all; return __match_all_sync(~0u, x, &all) + all; }()": 0,
        "[&] { int all; return __match_all_sync(~0u, 2.5, &all) + (long long)all; }()": 2**32,
        "__reduce_add_sync(~0u, x)": x.sum(),
        "__reduce_min_sync(~0u, x)": x.min(),
        "__reduce_max_sync(~0u, (unsigned)x)": x.astype(np.uint32).max(),
        "__reduce_xor_sync(~0u, x)": np.bitwise_xor.reduce(x.astype(np.uint32)),
        "__syncthreads_count(x > 0) + 100 * !!__syncthreads_and(i < 32) + !!__syncthreads_and(i)": (
            x > 0
        ).sum()
        + 100,
    }
    assert_all_equal(evaluate(expected, "long long", np.int64, "int x", x), expected)


def test_cooperative_groups(random):
    x, i = random.integers(0, 4, 64, np.int32), np.arange(64)
    tiles, warps = x.reshape(8, 8), x.reshape(2, 32)
    header = """
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cooperative_groups/scan.h>
    namespace cg = cooperative_groups;
    #define WARP cg::tiled_partition<32>(cg::this_thread_block())
    #define TILE cg::tiled_partition<8>(WARP)
    __device__ int rank_in(cg::thread_group group) {
        group.sync();
        return group.size() * 100 + group.thread_rank();
    }
    """
    expected = {
        "rank_in(cg::this_thread_block())": 6400 + i,
        "rank_in(cg::tiled_partition(cg::this_thread_block(), 4))": 400 + i % 4,
        "TILE.meta_group_size() * 10 + TILE.meta_group_rank()": 40 + i % 32 // 8,
        "TILE.shfl(x, 2)": tiles[:, 2].repeat(8),
        "TILE.shfl_down(x, 3)": x[np.where(i % 8 < 5, i + 3, i)],
        "TILE.shfl_up(x, 3)": x[np.where(i % 8 < 3, i, i - 3)],
        "TILE.shfl_xor(x, 5)": x[i ^ 5],
        "TILE.ballot(x & 1)": (tiles % 2 << np.arange(8)).sum(1).repeat(8),
        "cg::reduce(TILE, x, cg::greater<int>())": tiles.max(1).repeat(8),
        "cg::inclusive_scan(WARP, x)": warps.cumsum(1).ravel(),
        "cg::exclusive_scan(TILE, x)": tiles.cumsum(1).ravel() - x,
        "cg::labeled_partition(WARP, x).size()": (warps[..., None] == warps[:, None]).sum(2).ravel(),
        "cg::reduce(cg::binary_partition(WARP, i % 2), x, cg::plus<int>())": (
            x.reshape(2, 16, 2).sum(1)[i // 32, i % 2]
        ),
    }
    assert_all_equal(evaluate(expected, "int", np.int32, "int x", x, header=header), expected)


def test_integer_intrinsics(random):
    a, b = random.integers(-(2**31), 2**31, (2, 32)) >> np.arange(32)
    a[-1] = 0
    ua, ub = a % 2**32, b % 2**32
    joined = ub.astype(object) << 32 | ua.astype(object)
    expected = {
        "__popc(a)": [int(v).bit_count() for v in ua],
        "__clz(a)": [32 - int(v).bit_length() for v in ua],
        "__ffs(a)": [int(v & -v).bit_length() for v in ua],
        "__brev(a)": [int(f"{v:032b}"[::-1], 2) for v in ua],
        "__mulhi(a, b)": a * b >> 32,
        "__umulhi(a, b)": (ua.astype(object) * ub.astype(object) >> 32).astype(np.int64),
        "__umul24(a, b)": a % 2**24 * (b % 2**24) % 2**32,
        "__sad(a, b, 3)": (abs(a - b) + 3) % 2**32,
        "__rhadd(a, b)": (a + b + 1) >> 1,
        "__funnelshift_l(a, b, 37)": ((joined >> 27) % 2**32).astype(np.int64),
        "__funnelshift_r(a, b, 5)": ((joined >> 5) % 2**32).astype(np.int64),
        "__byte_perm(a, b, 0x5432)": ((joined >> 16) % 2**32).astype(np.int64),
        "min(a, (unsigned)b)": np.minimum(ua, ub),
        "abs((long long)a * b)": abs(a * b),
    }
    results = evaluate(
        expected, "long long", np.int64, "int a, int b", a.astype(np.int32), b.astype(np.int32)
    )
    assert_all_equal(results, expected)


def test_conversions_round_and_saturate():
    x = np.array([0.5, 1.5, -2.5, -0.1, 3e9, -3e9, 1e30, np.inf, np.nan, 16777216], np.float32)

    def saturated(values, low=-(2**31), high=2**31 - 1, nan=0):
        return np.where(np.isnan(x), nan, np.clip(values.astype(np.float64), low, high))

    expected = {
        "__float2int_rn(x)": saturated(np.rint(x)),
        "__float2int_rd(x)": saturated(np.floor(x)),
        "__float2uint_ru(x)": saturated(np.ceil(x), 0, 2**32 - 1),
        "__float2ll_rz(x)": saturated(np.trunc(x), -(2.0**63), 2.0**63, nan=-(2.0**63)),
        "__double2int_rz(x)": saturated(np.trunc(x), nan=-(2**31)),
        "__saturatef(x)": saturated(x, 0, 1),
        "__int2float_ru(16777217 + 2 * i)": 16777218 + 2 * np.arange(10),
        "__int2float_rz(-16777217 - 2 * i)": -16777216 - 2 * np.arange(10),
        "max(x, 1.0f)": np.fmax(x, 1),
    }
    assert_all_equal(evaluate(expected, "double", np.float64, "float x", x), expected)


@pytest.mark.parametrize(("kind", "dtype", "tolerance"), [("float", "f4", 3e-6), ("double", "f8", 1e-13)])
def test_math_functions(kind, dtype, tolerance):
    names = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin tan acos atanh tanh erf erfc"
    inverse_normal = NormalDist().inv_cdf
    functions = {f"{name}(x)": getattr(math, name) for name in names.split()} | {
        "tgamma(x)": math.gamma,
        "rsqrt(x)": lambda x: x**-0.5,
        "exp10(x)": lambda x: 10**x,
        "pow(x, 3)": lambda x: x**3,
        "atan2(x, -x)": lambda x: 0.75 * math.pi,
        "norm3d(x, 2, 3)": lambda x: math.hypot(x, 2, 3),
        "sinpi(x + 3)": lambda x: -math.sin(math.pi * x),
        "cospi(x)": lambda x: math.sin(math.pi * (0.5 - x)),
        "erfinv(x)": lambda x: inverse_normal((1 + x) / 2) / math.sqrt(2),
        "erfcinv(x / 1024)": lambda x: -inverse_normal(x / 2048) / math.sqrt(2),
        "erfcx(8 * x)": lambda x: math.exp(64 * x * x) * math.erfc(8 * x),
        "normcdf(x)": NormalDist().cdf,
        "normcdfinv(x)": inverse_normal,
        "sizeof(sqrt(x)) + sizeof(abs(x)) + sizeof(fmax(x, x))": lambda x: 3 * np.dtype(dtype).itemsize,
    }
    x = np.arange(1, 64, dtype=dtype) / 64
    for name, values in evaluate(functions, "double", np.float64, f"{kind} x", x).items():
        assert_allclose(values, [functions[name](float(v)) for v in x], rtol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("word", "kind", "dtype"),
    [("half", "__half", np.float16), ("bfloat16", "__nv_bfloat16", ml_dtypes.bfloat16)],
)
@np.errstate(all="ignore")
def test_sixteen_bit_floats_round_as_numpy_does(random, word, kind, dtype):
    a, b = random.integers(0, 2**16, (2, 4096), np.uint16).view(dtype)
    # Neighbours of halfway points, where a conversion is most easily wrong.
    halfway = (a.astype(np.float32) + np.nextafter(a, dtype(np.inf)).astype(np.float32)) / 2
    x = np.nextafter(halfway, halfway * random.integers(0, 3, 4096).astype(np.float32))
    nearest = x.astype(dtype)
    down = np.where(nearest.astype(np.float32) > x, np.nextafter(nearest, dtype(-np.inf)), nearest)
    up = np.where(nearest.astype(np.float32) < x, np.nextafter(nearest, dtype(np.inf)), nearest)
    expected = {
        f"__float2{word}(x)": nearest,
        f"__float2{word}_rd(x)": down,
        f"__float2{word}_ru(x)": up,
        f"__float2{word}_rz(x)": np.where(x < 0, up, down),
        f"__int2{word}_rn(i * 9)": (np.arange(4096, dtype=np.float32) * 9).astype(dtype),
        "a + b": a + b,
        "__hmul(a, b)": a * b,
        "-a": -a,
        "__hmax(a, b)": np.where(np.isnan(b) | (a > b), a, b),
        "hfloor(a)": np.floor(a),
        "a < b": a < b,
        "a != b": a != b,
        "__hne(a, b)": (a < b) | (a > b),
        f"__high2float(__hsub2({kind}2(b, a), __halves2{word}2(a, b)))": a - b,
        "__shfl_xor_sync(~0u, a, 1)": a[np.arange(4096) ^ 1],
    }
    header = f"#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#define T(bits) __ushort_as_{word}(bits)"
    results = evaluate(
        [f"[=]({kind} a, {kind} b) {{ return float({name}); }}(T(a), T(b))" for name in expected],
        *("float", np.float32, "unsigned short a, unsigned short b, float x"),
        *(a.view(np.uint16), b.view(np.uint16), x),
        header=header,
        block=256,
    )
    as_floats = {name: values.astype(np.float32) for name, values in expected.items()}
    assert_all_equal(dict(zip(expected, results.values(), strict=True)), as_floats)


@pytest.mark.parametrize("kind", ["__half", "__nv_bfloat16"])
def test_sixteen_bit_floats_saturate_as_integers_and_order_their_zeros(kind):
    x = np.float32([300, -300, np.inf, -np.inf, np.nan, -2.5])
    expected = {
        "(unsigned char)H(x)": [255, 0, 255, 0, 0, 0],
        "(signed char)H(x)": [127, -128, 127, -128, 0, -2],
        "(unsigned short)H(x)": [300, 0, 65535, 0, 0, 0],
        "(int)H(x)": [300, -300, 2**31 - 1, -(2**31), 0, -2],
        "(long long)H(x)": [300, -300, 2**63 - 1, -(2**63), -(2**63), -2],
        "__heq2_mask({H(x), H(1)}, {H(300), H(1)})": [2**32 - 1] + [0xFFFF0000] * 5,
    }
    for a, b in [("ZERO", "-ZERO"), ("-ZERO", "ZERO")]:
        for name in ("fmaxf", "fminf", "max", "min"):
            expected[f"signbit({name}({a}, {b})) != 0"] = "min" in name
        for name in ("__hmax", "__hmin", "__hmax_nan", "__hmin_nan"):
            expected[f"signbit(float({name}(H({a}), H({b})))) != 0"] = "min" in name
    header = (
        f"#include <cuda_bf16.h>\n#include <cuda_fp16.h>\nusing H = {kind};\n#define ZERO float(blockIdx.x)"
    )
    assert_all_equal(evaluate(expected, "long long", np.int64, "float x", x, header=header), expected)


def test_intrinsics_on_the_parts_of_a_word(random):
    a, b = random.integers(0, 2**32, (2, 64), np.uint32)
    a[0], b[1] = 0x80008080, a[1]
    expected = {}
    for count, signed, unsigned in [(4, np.int8, np.uint8), (2, np.int16, np.uint16)]:
        (s, t), (u, v) = ([each.view(kind).astype(int) for each in (a, b)] for kind in (signed, unsigned))
        low, high = np.iinfo(signed).min, np.iinfo(signed).max
        parts = {
            "add": u + v,
            "addss": (s + t).clip(low, high),
            "subus": (u - v).clip(0),
            "absdiffs": abs(s - t),
            "avgs": np.sign(s + t) * ((abs(s + t) + 1) // 2),
            "haddu": (u + v) // 2,
            "maxs": np.maximum(s, t),
            "cmpltu": -1 * (u < v),
            "setges": s >= t,
        }
        expected |= {
            f"__v{name}{count}(a, b)": each.astype(unsigned).view(np.uint32) for name, each in parts.items()
        }
        expected[f"__vnegss{count}(a)"] = (-s).clip(low, high).astype(unsigned).view(np.uint32)
        expected[f"__vsadu{count}(a, b)"] = abs(u - v).reshape(-1, count).sum(1)
    expected["__vimin3_u16x2(a, b, 0x70007000)"] = (
        np.minimum(u, v).clip(0, 0x7000).astype(np.uint16).view(np.uint32)
    )
    expected["__viaddmax_u32(a, b, 1u << 31)"] = np.maximum(a + b, 2**31)
    expected["__dp2a_hi(a, b, 1u)"] = (u.reshape(-1, 2) * b.view(np.uint8).reshape(-1, 4)[:, 2:]).sum(1) + 1
    expected["__fns(a, 0, 3)"] = [[i for i in range(32) if each >> i & 1][2] for each in a]
    assert_all_equal(evaluate(expected, "unsigned", np.uint32, "unsigned a, unsigned b", a, b), expected)


def test_arithmetic_with_a_directed_rounding(random):
    a, b = random.uniform(-4, 4, (2, 64)).astype(np.float32)
    x, y = a.astype(np.float64), b.astype(np.float64)
    exact = {"__fadd_{}(a, b)": x + y, "__fmul_{}(a, b)": x * y, "__fdiv_{}(a, b)": x / y}
    exact |= {"__fmaf_{}(a, b, a)": x * y + x, "__fsqrt_{}(fabsf(a))": abs(x) ** 0.5}
    expected = {}
    for call, value in exact.items():
        nearest = value.astype(np.float32)
        down = np.where(nearest > value, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        up = np.where(nearest < value, np.nextafter(nearest, np.float32(np.inf)), nearest)
        expected |= {
            call.format("rd"): down,
            call.format("ru"): up,
            call.format("rz"): np.where(value < 0, up, down),
        }
    expected["__dadd_ru(1, fabs(a) * 1e-30)"] = np.nextafter(1, 2)
    assert_all_equal(evaluate(expected, "double", np.float64, "float a, float b", a, b), expected)


def test_atomics_from_many_blocks(random):
    update = kernel("""
    #include <cuda_fp16.h>
    __global__ void update(const int* x, int* ints, unsigned* counts, double* sum, __half* halves) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, v = x[i];
        atomicAdd(ints, v), atomicSub(ints + 1, v), atomicMin(ints + 2, v), atomicMax_block(ints + 3, -1);
        atomicMax(ints + 3, v), atomicOr(ints + 4, v), atomicXor_system(ints + 5, v);
        atomicAnd(ints + 6, v | 12);
        atomicInc(counts, 6), atomicDec(counts + 1, 6);
        atomicAdd(sum, v);
        if (i % 64 == 0) atomicAdd(halves + 1, __float2half(1)), atomicAdd((__half2*)halves, __half2(2, 0));
    }""")
    x = random.integers(-1000, 1000, 64 * 500, np.int32)
    arrays = [
        np.array([0] * 6 + [-1], np.int32),
        np.zeros(2, np.uint32),
        np.zeros(1),
        np.zeros(2, np.float16),
    ]
    ints, counts, total, halves = map(to_device, arrays)
    update[500, 64](to_device(x), ints, counts, total, halves)
    bitwise = np.bitwise_or.reduce(x), np.bitwise_xor.reduce(x), np.bitwise_and.reduce(x | 12)
    assert_array_equal(ints.to_numpy(), [x.sum(), -x.sum(), x.min(), x.max(), *bitwise])
    assert_array_equal(counts.to_numpy(), [len(x) % 7, -len(x) % 7])
    assert_array_equal(total.to_numpy(), [x.sum()])
    assert_array_equal(halves.to_numpy(), [1000, 500])


def test_vector_types_have_their_sizes_and_alignments():
    layouts = {"char3": (3, 1), "uchar4": (4, 4), "short4": (8, 8), "float2": (8, 8), "int3": (12, 4)}
    layouts |= {"float4": (16, 16), "double2": (16, 16), "longlong3": (24, 8), "dim3": (12, 4)}
    expected = {f"sizeof({name}) * 100 + alignof({name})": s * 100 + a for name, (s, a) in layouts.items()}
    assert_all_equal(evaluate(expected, "int", np.int32, "int x", np.zeros(1, np.int32)), expected)

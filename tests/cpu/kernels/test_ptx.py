"""Inline PTX. Results have the same bits on both devices, but for the approximate instructions."""

import ml_dtypes
import numpy as np
from cpu.kernels.expressions import assert_all_equal, evaluate
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import kernel, to_device, zeros

REGISTERS = {"h": "unsigned short", "r": "unsigned", "l": "long long", "f": "float", "d": "double"}


def run(expected, result, dtype, parameters, *arrays, **options):
    """Each key is the result's constraint and some PTX. The variables are `%1` and so on."""
    kinds = [parameter.rsplit(" ", 1) for parameter in parameters.split(", ")]
    letters = {kind: letter for letter, kind in REGISTERS.items()} | {"int": "r"}
    inputs = ", ".join(f'"{letters[kind]}"({name})' for kind, name in kinds)
    expressions = [
        f'[=] {{ {REGISTERS[key[0]]} d; asm volatile("{{ {key[2:]} }}" : "={key[0]}"(d) : {inputs}); return d; }}()'
        for key in expected
    ]
    results = evaluate(expressions, result, dtype, parameters, *arrays, **options)
    return dict(zip(expected, results.values(), strict=True))


def test_integer_instructions(random):
    a, b = random.integers(-(2**31), 2**31, (2, 64))
    n = np.arange(64)
    ua, ub = a % 2**32, b % 2**32
    signed = {
        "add.sat.s32 %0, %1, %2;": (a + b).clip(-(2**31), 2**31 - 1),
        "mad.lo.s32 %0, %1, %3, -7;": a * n - 7,
        "mul.hi.s32 %0, %1, %2;": a * b >> 32,
        "div.s32 %0, %1, 0x10;": np.trunc(a / 16).astype(int),
        "min.u32 %0, %1, %2;": np.minimum(ua, ub),
        "shr.s32 %0, %1, %3;": a >> n,
        "shl.b32 %0, %1, %3;": np.where(n < 32, a << n % 32, 0),
        "bfe.s32 %0, %1, 4, 8;": (a >> 4).astype(np.int8),
        "bfi.b32 %0, %1, %2, 8, 4;": ub & ~0xF00 | (ua & 15) << 8,
        "bfind.u32 %0, %3;": [int(each).bit_length() - 1 for each in n],
        "lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) ^ 0xaa;": a & b ^ n,
        "prmt.b32 %0, %1, %2, 0xb740;": ua & 255 | (ub & 255) << 8 | ub >> 24 << 16 | (a >> 31 & 255) << 24,
        "shf.l.wrap.b32 %0, %1, %1, 8;": ua << 8 | ua >> 24,
        "dp4a.s32.u32 %0, %1, 0x01020304, %3;": a.astype("i4").view("i1").reshape(-1, 4) @ [4, 3, 2, 1] + n,
        ".reg .u32 t; add.cc.u32 t, %1, %2; addc.u32 %0, %3, 0;": n + (ua + ub >> 32),
        ".reg .pred p, q; setp.lt.s32 p|q, %1, %2; selp.b32 %0, 1, 2, p; @q add.s32 %0, %0, 5;": np.where(
            a < b, 1, 7
        ),
        ".reg .b16 h<2>; mov.b32 {h0, h1}, %1; mov.b32 %0, {h1, h0};": ua << 16 | ua >> 16,
        ".reg .pred p; .reg .u32 i; mov.u32 i, 1; again: shl.b32 i, i, 1; setp.gt.u32 p, i, %3; @!p bra again;"
        " mov.u32 %0, i;": [2 ** max(1, int(each).bit_length()) for each in n],
        "mov.u32 %0, %3; { bra end; add.u32 %0, %0, 1; end: { bra end; add.u32 %0, %0, 2; end: add.u32 %0, %0, 4; } }"
        " { bra end; add.u32 %0, %0, 8; end: add.u32 %0, %0, 16; }": n + 20,
        "cvt.sat.u8.s32 %0, %1;": a.clip(0, 255),
    }
    expected = {f"r {code}": np.asarray(values).astype(np.int64) % 2**32 for code, values in signed.items()}
    expected |= {"l mul.wide.s32 %0, %1, %2;": a * b, "l mov.b64 %0, {%1, %2};": b << 32 | ua}
    arrays = (each.astype(np.int32) for each in (a, b, n))
    assert_all_equal(run(expected, "long long", np.int64, "int a, int b, int n", *arrays), expected)


@np.errstate(all="ignore")
def test_floating_instructions_and_conversions(random):
    a, b = (random.standard_normal((2, 64)) * 2.0 ** random.integers(-9, 19, (2, 64))).astype(np.float32)
    a[:2] = np.inf, 1e-40

    def bits(values, dtype):
        return values.astype(dtype).view(f"u{np.dtype(dtype).itemsize}").astype(np.int64)

    halves = a.astype(np.float16)
    expected = {
        "f fma.rn.f32 %0, %1, %2, 0f3F800000;": (a.astype(np.float64) * b + 1).astype(np.float32),
        "f mul.ftz.f32 %0, %1, 0.5;": np.where(abs(a) < 1e-38, 0, a / 2),
        "f add.sat.f32 %0, %1, %2;": (a + b).clip(0, 1),
        "f div.rn.f32 %0, %1, %2;": a / b,
        "f max.f32 %0, %1, %2;": np.maximum(a, b),
        "f cvt.rmi.f32.f32 %0, %1;": np.floor(a),
        "d cvt.f64.f32 %0, %1;": a,
        "r cvt.rni.sat.u8.f32 %0, %1;": np.rint(a).clip(0, 255),
        "r cvt.rna.tf32.f32 %0, %2;": bits(b, np.float32) + 0x1000 & ~0x1FFF,
        "h cvt.rn.f16.f32 %0, %1;": bits(a, np.float16),
        "r cvt.rn.bf16x2.f32 %0, %1, %2;": bits(a, ml_dtypes.bfloat16) << 16 | bits(b, ml_dtypes.bfloat16),
        "h cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;": bits(a.clip(-448, 448), ml_dtypes.float8_e4m3fn),
        "r .reg .b32 t; cvt.rn.f16x2.f32 t, %1, %1; mul.f16x2 %0, t, t;": bits(halves * halves, np.float16)
        * 0x10001,
    }
    assert_all_equal(run(expected, "double", np.float64, "float a, float b", a, b), expected)


def test_approximate_instructions_are_within_a_hundred_thousandth():
    x = np.linspace(0.1, 3, 64, dtype=np.float32)
    functions = {
        "ex2": np.exp2,
        "lg2": np.log2,
        "sin": np.sin,
        "cos": np.cos,
        "tanh": np.tanh,
        "sqrt": np.sqrt,
    }
    functions |= {"rcp": np.reciprocal, "rsqrt": lambda x: x**-0.5}
    expected = {f"f {name}.approx.f32 %0, %1;": function(x) for name, function in functions.items()}
    for name, values in run(expected, "float", np.float32, "float x", x).items():
        assert_allclose(values, expected[name], rtol=1e-5, atol=1e-6, err_msg=name)


def test_special_registers_and_warp_instructions(random):
    x, i = random.integers(0, 4, 128, np.int32), np.arange(128)
    lane, warps = i % 32, x.reshape(4, 32).repeat(32, 0)
    signed = {
        "mov.u32 %0, %%laneid;": lane,
        "mov.u32 %0, %%tid.x;": i % 64,
        "mov.u32 %0, %%nctaid.x;": 2,
        "mov.u32 %0, %%lanemask_lt;": 2**lane - 1,
        "mov.u32 %0, %%lanemask_gt;": 2**32 - 2 * 2**lane,
        "shfl.sync.bfly.b32 %0, %1, 5, 0x1f, 0xffffffff;": x[i ^ 5],
        "shfl.sync.idx.b32 %0, %1, 3, 0x181f, -1;": x[i // 8 * 8 + 3],
        "shfl.sync.down.b32 %0, %1, 2, 20, -1;": x[np.where(lane <= 18, i + 2, i)],
        ".reg .pred p; .reg .b32 t; shfl.sync.up.b32 t|p, %1, 1, 0x1000, -1; selp.b32 %0, t, 9, p;": (
            np.where(i % 16, x[i - 1], 9)
        ),
        ".reg .pred p; setp.eq.s32 p, %1, 0; vote.sync.ballot.b32 %0, !p, -1;": (warps != 0)
        @ 2 ** np.arange(32),
        "match.any.sync.b32 %0, %1, -1;": (warps == x[:, None]) @ 2 ** np.arange(32),
        "redux.sync.add.s32 %0, %1, -1;": warps.sum(1),
        ".reg .pred p; setp.eq.s32 p, %1, 2; bar.red.popc.u32 %0, 0, p;": (x == 2)
        .reshape(2, 64)
        .sum(1)
        .repeat(64),
    }
    expected = {f"r {code}": values for code, values in signed.items()}
    assert_all_equal(run(expected, "unsigned", np.uint32, "int x", x, block=64), expected)


def test_loads_stores_and_atomics(random):
    move = kernel(r"""
    __global__ void move(const int* x, int* out) {
        __shared__ alignas(16) int tile[4 * 32];
        int t = threadIdx.x, a, b, c, d, old;
        unsigned at = __cvta_generic_to_shared(tile);
        asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(x + 4 * t));
        asm volatile("st.shared.v4.b32 [%0], {%4, %3, %2, %1};"
                     :: "r"(at + 16 * (31 - t)), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
        asm volatile("bar.sync 0;" ::: "memory");
        asm volatile("{\n\t.reg .u64 wide;  // as older code does\n\t.reg .u32 narrow;\n\t"
                     "cvta.to.shared.u64 wide, %2; cvt.u32.u64 narrow, wide;\n\t"
                     "ld.volatile.shared.b32 %0, [narrow + 4]; ld.shared.s8 %1, [narrow + %3];\n}"
                     : "=r"(a), "=r"(b) : "l"(tile + t), "n"(3) : "memory");
        asm volatile("st.global.cs.v2.b32 [%0], {%1, %2};" :: "l"(out + 2 * t), "r"(a), "r"(b) : "memory");
        asm volatile("red.release.gpu.global.add.s32 [%0], %1;" :: "l"(out + 64), "r"(t) : "memory");
        asm volatile("atom.global.max.s32 %0, [%1+4], %2; fence.acq_rel.gpu;"
                     : "=r"(old) : "l"(out + 64), "r"(a) : "memory");
        if (t) asm volatile("exit;");
        out[66] = __isShared(__cvta_shared_to_generic(at)) + 2 * __isGlobal(x) + t;
    }""")
    x, out = random.integers(-(2**31), 2**31, 128, np.int32), zeros(67, np.int32)
    move[1, 32](to_device(x), out)
    tile = x[::-1]
    pairs = np.stack([tile[1:33], tile[:32] >> 24], 1).ravel()
    assert_array_equal(out.to_numpy(), [*pairs, sum(range(32)), tile[1:33].max(), 3])


def test_a_warp_that_fetches_for_another_through_numbered_barriers(random):
    total = kernel("""
    __global__ void total(const int* x, int* out) {
        __shared__ alignas(16) int tile[32];
        int lane = threadIdx.x % 32, sum = 0;
        unsigned to = __cvta_generic_to_shared(tile) + 8 * lane;
        for (int row = 0; row < 5; ++row) {
            if (threadIdx.x < 32) {
                if (row) asm volatile("bar.sync 2, 64;" ::: "memory");
                if (lane < 16) asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;"
                                            :: "r"(to), "l"(x + 32 * row + 2 * lane), "r"(lane ? 8 : 4));
                asm volatile("cp.async.wait_all; bar.arrive 1, 64;" ::: "memory");
            } else {
                __barrier_sync_count(1, 64);
                sum += tile[31 - lane];
                if (row < 4) asm volatile("bar.arrive 2, 64;" ::: "memory");
            }
        }
        if (threadIdx.x >= 32) out[31 - lane] = sum;
    }""")
    x, out = random.integers(1, 99, (5, 32), np.int32), zeros(32, np.int32)
    total[1, 64](to_device(x), out)
    assert_array_equal(out.to_numpy(), x.sum(0) * (np.arange(32) != 1))

"""Races in global memory, unwritten memory and asynchronous copies: what is reported, and what must not be."""

import re

import numpy as np
import pytest

from cudakit import empty, to_device, zeros
from cudakit.core import CUDAError, LaunchConfig, ManagedMemoryResource, Program, launch

pytestmark = pytest.mark.cpu

HEAD = """
#include <cuda_fp16.h>
#define COPY(to, from) asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" \\
    :: "r"(unsigned(__cvta_generic_to_shared(to))), "l"(from) : "memory")
#define WAIT(n) asm volatile("cp.async.wait_group " #n ";" ::: "memory")
__device__ int total;
struct Padded { char tag; double value; };
__device__ __attribute__((noinline)) int3 triple(int v) { return {v, 0, v}; }
"""
LAST_BLOCK = """
    __shared__ bool is_last;
    x[64 + i] = i + 1;
    FENCE;
    __syncthreads();
    if (t == 0) is_last = atomicAdd(x, 1) == gridDim.x - 1;
    __syncthreads();
    if (is_last) { fresh[t] = x[64 + t] + x[63 + 64 * gridDim.x - t]; if (t == 0) *x = 0; }"""

# Each has the check that finds it, its number of blocks, its body, and a pattern for the report.
FAULTS = {
    "sum": (
        "global-races",
        1,
        "*x += 1;",
        r"this read at offset 0 of a 4096-byte allocation from the write by thread \(0,",
    ),
    "sum_of_blocks": (
        "global-races",
        4,
        "if (t == 0) *x += 1;",
        r"by thread \(0, 0, 0\) of block \(\d, 0, 0\) at \S+:\d+",
    ),
    "variable": ("global-races", 1, "total = t;", "offset 0 of the variable 'total'"),
    "shift": ("global-races", 1, "x[t] += x[t + 1] + 1;", "this write at offset 4 .* from the read"),
    "halves": ("global-races", 1, "((half*)x)[t / 2] += half(1);", "global-memory race"),
    "late_zero": (
        "global-races",
        4,
        "if (i == 0) *x = 9;\n__syncthreads(); atomicAdd(x, 1);",
        "atomic update",
    ),
    "late_lowest": ("global-races", 1, "if (t == 0) *x = -9;\natomicMax(x, t);", "atomic update"),
    "early_total": ("global-races", 1, "atomicAdd(x, 1); fresh[t] = *x;", "global-memory race"),
    "barrier_of_one_block": (
        "global-races",
        2,
        "x[i] = 1; __syncthreads(); fresh[i] = x[i ^ 64];",
        "of block",
    ),
    "no_fence": ("global-races", 4, LAST_BLOCK.replace("FENCE", ""), "of block"),
    "read": (
        "uninitialized",
        1,
        "x[t] = fresh[t];",
        "read of uninitialized memory: .* 4 bytes at offset 0 of a 4096-byte",
    ),
    "added_to": ("uninitialized", 1, "atomicAdd(fresh, 1);", "atomic update of uninitialized memory"),
    "last_byte": (
        "uninitialized",
        1,
        "if (t < 63) ((char*)fresh)[t] = 1;\n__syncthreads(); x[t] = ((char*)fresh)[t];",
        "offset 63",
    ),
    "shared": (
        "uninitialized",
        3,
        "if (!blockIdx.x) s[t] = 1;\n__syncthreads(); x[i] = s[t];",
        "shared variable 's'",
    ),
    "shared_sum": ("uninitialized", 1, "x[t] = atomicAdd(s, 1);", "atomic update of uninitialized memory"),
    "no_wait": (
        "async-copies",
        1,
        "COPY(s + t, x + t); __syncthreads(); fresh[t] = s[t];",
        "before the wait",
    ),
    "wrong_group": (
        "async-copies",
        1,
        "COPY(s + t, x); COPY(s + 64 + t, x); WAIT(1); fresh[t] = s[t] + s[64 + t];",
        "offset 256",
    ),
    "wait_alone": (
        "shared-races",
        1,
        "COPY(s + t, x + t); __syncthreads(); WAIT(0); fresh[t] = s[t / 2];",
        "shared-memory race",
    ),
    "no_barrier": ("shared-races", 1, "s[t] = t; fresh[t] = s[t / 2];", "shared-memory race"),
    "overrun": ("bounds", 1, "if (t == 0) x[1024] = 1;", "out-of-bounds"),
    "misaligned": ("alignment", 1, "fresh[t] = *(int*)((char*)x + 1);", "misaligned"),
    "returned": ("barriers", 1, "if (t) __syncthreads();", "only part of the block"),
}
CORRECT = {
    "one_value": "*x = 1; fresh[i] = *x; ((char*)x)[4 + t % 3] = 2;",
    "one_table": "x[t] = t; __syncthreads(); fresh[i] = x[63 - t];",
    "neighbouring_bytes": "((char*)x)[t * gridDim.x + blockIdx.x] += 1;",
    "barriers": "x[i] = i; __syncthreads(); int v = x[i ^ 63]; __syncthreads(); x[i] = v;",
    "warps": "x[i] = i; __syncwarp(); int v = x[i ^ 31]; __syncwarp(); x[i] = v;",
    "atomics": "atomicAdd(x, 1); if (i > x[1]) atomicMax(x + 1, i);\n"
    "fresh[atomicAdd(x + 2, 1)] = i; atomicExch(fresh + 1023, i);",
    "last_block": LAST_BLOCK.replace("FENCE", "__threadfence()"),
    "last_thread": "fresh[i] = 1; __threadfence();\n"
    "if (atomicAdd(x, 1) == 64 * gridDim.x - 1) *x = fresh[0] + fresh[i ^ 1];",
    "lock": "while (atomicCAS(x, 0, 1)) {} __threadfence(); x[1] += 1; __threadfence(); atomicExch(x, 0);",
    "flags": "if (t) return; int b = blockIdx.x; while (b && !__ldcv(x + b - 1)) {}\n"
    "fresh[b] = b ? fresh[b - 1] + 1 : 0; __threadfence(); __stcg(x + b, 1);",
    "padding": "Padded *p = (Padded*)fresh + t; if (blockIdx.x) return;\n"
    "p->tag = p->value = 1; __syncwarp(); p[64] = *p;",
    "stores_by_callees": "float* f = (float*)fresh + 2 * i; sincosf(t, f, f + 1); x[i] = f[0] + f[1];",
    "returned_struct": "if (i < 64) { ((int3*)fresh)[t] = triple(t); __syncwarp(); x[t] = fresh[3 * t + 1]; }",
    "copies": "COPY(s + t, x + t); COPY(s + 64 + t, x); WAIT(1); __syncthreads(); fresh[i] = s[63 - t]; WAIT(0);",
}


def compiled(bodies):
    start = "int t = threadIdx.x, i = blockIdx.x * 64 + t; __shared__ int s[128];"
    kernels = (
        f'extern "C" __global__ void k_{name}(int* x, int* fresh) {{ {start}\n{body}\n}}\n'
        for name, body in bodies.items()
    )
    return Program(HEAD + "".join(kernels), "c++").compile("cubin")


@pytest.fixture
def run(stream, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CHECK", "1")

    def run(code, name, blocks, fresh=None, **options):
        fresh = empty(1024, np.int32) if fresh is None else fresh
        config = LaunchConfig(grid=blocks, block=64, **options)
        launch(stream, config, code.get_kernel(f"k_{name}"), zeros(1024, np.int32), fresh)
        stream.sync()

    return run


@pytest.fixture
def faulty(run):
    return lambda: compiled({name: body for name, (_, _, body, _) in FAULTS.items()})


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported(run, faulty, name):
    _, blocks, _, pattern = FAULTS[name]
    with pytest.raises(CUDAError, match=rf"kernel 'k_{name}' at default_program:\d+, .*{pattern}"):
        run(faulty(), name, blocks)


@pytest.mark.parametrize("check", sorted({check for check, *_ in FAULTS.values()}))
def test_each_check_can_be_turned_off_alone(run, monkeypatch, check):
    monkeypatch.setenv("CUDAKIT_CHECK_SKIP", check)
    one_of_each = {finder: name for name, (finder, *_) in FAULTS.items()}
    code, unreported = compiled({name: FAULTS[name][2] for name in one_of_each.values()}), []
    for finder, name in one_of_each.items():
        try:
            run(code, name, FAULTS[name][1])
            unreported.append(finder)
        except CUDAError as error:
            assert re.search(FAULTS[name][3], str(error))
    assert unreported == [check]


def test_an_unknown_check_is_refused(run, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CHECK_SKIP", "bounds, races")
    with pytest.raises(ValueError, match="names 'races', but the checks are bounds, alignment"):
        compiled(CORRECT)


def test_no_correct_kernel_is_reported(run, each_compiler):
    code, reports = compiled(CORRECT), []
    for name in [*CORRECT] * 20:  # the blocks meet differently each time
        try:
            run(code, name, 8)
        except CUDAError as error:
            reports.append(str(error))
    assert not reports


def test_a_grids_barrier_orders_its_blocks(run):
    step = "x[i] = i + 1; cudakit::cudakit_sync_grid({}); int v = x[i ^ 64];"
    code = compiled(
        {"right": step + "cudakit::cudakit_sync_grid({}); x[i] = v;", "wrong": step + "x[i] = v;"}
    )
    run(code, "right", 4, is_cooperative=True)
    with pytest.raises(CUDAError, match="global-memory race"):
        run(code, "wrong", 4, is_cooperative=True)


def test_memory_counts_as_written_once_anything_may_have_written_it(run, faulty, stream, monkeypatch):
    code, pattern = faulty(), empty(1024, np.int32).to_numpy()
    run(code, "read", 1, to_device(pattern))
    run(code, "read", 1, ManagedMemoryResource().allocate(4096, stream=stream))
    fresh = empty(1024, np.int32)
    monkeypatch.setenv("CUDAKIT_CHECK", "0")
    run(compiled({"unchecked": f"fresh[t] = {pattern[0]};"}), "unchecked", 1, fresh)
    run(code, "read", 1, fresh)


VOLATILE_WARPS = {
    "unsynchronized": ("", "", 1),
    "with __syncwarp": ("__syncwarp();", "", 0),
    "check skipped": ("", "volatile-warps", 0),
}


@pytest.mark.parametrize(("between", "skipped", "count"), VOLATILE_WARPS.values(), ids=VOLATILE_WARPS)
def test_a_warp_that_relies_on_volatile_gets_one_warning(run, monkeypatch, capfd, between, skipped, count):
    monkeypatch.setenv("CUDAKIT_CHECK_SKIP", skipped)
    name = f"warp{len(between)}_{len(skipped)}"
    code = compiled({name: f"volatile int* v = s; v[t] = t; {between} fresh[i] = v[t ^ 1];"})
    run(code, name, 4)
    run(code, name, 4)
    assert capfd.readouterr().err.count("with no __syncwarp() between") == count


def test_an_instruction_that_the_device_lacks_fails_only_a_thread_that_reaches_it(run):
    code = compiled(
        {
            "maybe": 'if (i == 70)\nasm volatile("wgmma.fence.sync.aligned;");',
            "qualifier": 'asm("add.rs.f32 %0, %0, %0;" : "+f"(*(float*)x));',
            "register": 'asm("mov.u32 %0, %%clusterid.x;" : "=r"(x[i]));',
            "stuck": 'asm volatile("bar.sync 3, 96;");',
        }
    )
    run(code, "maybe", 1)
    line = HEAD.count("\n") + 3
    for name, words in [
        (
            "maybe",
            f":{line}, block (1, 0, 0), thread (6, 0, 0): the CPU device lacks the PTX instruction 'wgmma.fence",
        ),
        ("qualifier", "lacks the PTX instruction 'add.rs.f32'"),
        ("register", "lacks the PTX operand '%clusterid.x'"),
        ("stuck", "too few threads ever reach barrier 3"),
    ]:
        with pytest.raises(CUDAError, match=re.escape(words)):
            run(code, name, 2)

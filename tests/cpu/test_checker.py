"""Each faulty kernel marks with a comment the line that its report must name."""

import re
import shutil

import numpy as np
import pytest

from cudakit import kernel, zeros
from cudakit.core import CUDAError
from cudakit.cpu import _headers

pytestmark = pytest.mark.cpu


@pytest.fixture
def report(device, monkeypatch):
    def run(body, *, x=None, grid=1, shared=0, checked=True):
        monkeypatch.setenv("CUDAKIT_CHECK", str(int(checked)))
        source = (
            "__device__ int table[8]; __global__ void faulty(int* x) { int t = threadIdx.x;\n" + body + "\n}"
        )
        x = zeros(100, np.int32) if x is None else x
        kernel(source)[grid, 64, None, shared](x)
        with pytest.raises(CUDAError) as caught:
            device.sync()
        message = str(caught.value)
        line = source[: source.index("// here")].count("\n") + 1
        assert re.search(
            rf"kernel 'faulty' at \S+:{line}, block \(\d+, 0, 0\), thread \(\d+, 0, 0\)", message
        )
        return message

    return run


BAD_ACCESSES = {
    "write past the end": (
        "x[t] = 0; __syncthreads();\nx[t + 37] = 1; // here",
        "(63, 0, 0): out-of-bounds write of 4 bytes at offset 400",
    ),
    "read before the start": (
        "x[t] = x[t - 1]; // here",
        "(0, 0, 0): out-of-bounds read of 4 bytes at offset -4 of a 400-byte",
    ),
    "atomic": ("x[1] = 1;\natomicAdd(x + 2 * t, 1); // here", "(50, 0, 0): out-of-bounds atomic update"),
    "cached read": ("int v = __ldg(x + 2 * t); // here\nx[t] = v;", "(50, 0, 0): out-of-bounds read"),
    "memset of a varying size": (
        "memset(x, 0, 340 + t); // here",
        "(61, 0, 0): out-of-bounds write of 401 bytes",
    ),
    "memset of a constant size": (
        "memset(x + 96, 0, 20); // here",
        "out-of-bounds write of 20 bytes at offset 384",
    ),
    "memcpy of a constant size": (
        "memcpy(x, x + 96, 20); // here",
        "out-of-bounds read of 20 bytes at offset 384",
    ),
    "misaligned long long": (
        "((long long*)(x + 1))[t] = 1; // here",
        "(0, 0, 0): misaligned write of 8 bytes",
    ),
    "misaligned float4": (
        "float4 v = *(float4*)(x + 2); // here\nx[t] = v.x + v.w;",
        "misaligned access of 16 bytes",
    ),
    "misaligned cached read": (
        "int4 v = __ldg((int4*)(x + 2)); // here\nx[t] = v.x;",
        "misaligned access of 16 bytes",
    ),
    "misaligned int2": ("*(int2*)(x + 1) = make_int2(t, t); // here", "misaligned write of 8 bytes"),
    "member of a misaligned struct": (
        "struct alignas(16) P { int a, b; };\nx[0] = ((P*)(x + 2))->b; // here",
        "misaligned access of 16 bytes",
    ),
    "misaligned shared int4": (
        "__shared__ int s[8];\n*(int4*)(s + 1) = {}; // here\n*x = s[t % 8];",
        "misaligned write of 16 bytes",
    ),
    "device variable": (
        "table[t] = 1; // here",
        "4 bytes at offset 32 of the 32-byte variable",
    ),
    "shared variable": (
        "__shared__ int a[63], b[64];\nb[t] = 1;\na[t] = t; // here\n__syncthreads(); x[t] = *a + *b;",
        "write of 4 bytes at offset 252 of the 252 bytes of the shared variable 'a'",
    ),
    "dynamic shared memory": (
        "extern __shared__ int s[];\ns[t] = 1; // here",
        "(10, 0, 0): out-of-bounds write of 4 bytes at offset 40",
    ),
    "deleted array": (
        "int* p = new int[t + 1]; *(int**)x = p; delete[] p;\nx[2] = **(int**)x; // here",
        "read",
    ),
}


@pytest.mark.parametrize(("body", "expected"), BAD_ACCESSES.values(), ids=BAD_ACCESSES)
def test_a_bad_access_is_reported(report, body, expected):
    assert expected in report(body, shared=40)


def test_use_after_free_is_reported(report, device, stream):
    buffer = device.allocate(256, stream=stream)
    address = int(buffer.handle)
    buffer.close()
    device.sync()
    assert "use-after-free write" in report("x[t] = 1; // here", x=address)


RACES = {
    "read after write": "s[t] = t;\nx[t] = s[t / 2]; // here",
    "write after read": "s[t] = 1; __syncthreads();\nx[t] = s[(t + 1) % 64];\ns[t] = t; // here\n"
    "__syncthreads(); x[t] += s[0];",
    "two writes": "s[t / 2] = t; // here\n__syncthreads(); x[t] = s[0];",
    "bytes": "((char*)s)[t] = 1;\nx[t] = ((char*)s)[t / 2]; // here",
    "across warps": "s[t] = t; __syncwarp();\nx[t] = s[t ^ 32]; // here",
    "across masks": "s[t] = t; __syncwarp(0xffffu << (t & 16));\nx[t] = s[t ^ 16]; // here",
    "atomic before the zero": "if (t == 0) s[0] = 0;\natomicAdd(s, 1); // here",
}


@pytest.mark.parametrize("race", RACES)
def test_a_race_is_reported_with_both_threads(report, race):
    message = report("__shared__ int s[64];\n" + RACES[race])
    assert re.search(
        r"shared-memory race: .* variable 's' from the \w+ by thread \(\d+, 0, 0\) at \S+:\d", message
    )


MISSED_BARRIERS = {
    "some have returned": ("if (t < 40)\n__syncthreads(); // here", "thread (40, 0, 0) has returned"),
    "two barriers": (
        "if (t % 2 == 0) __syncthreads(); // here\nelse __syncthreads();",
        "thread (1, 0, 0) waits at",
    ),
    "two barriers on one line": (
        "if (t % 2 == 0) __syncthreads(); else __syncthreads(); // here",
        "thread (1, 0, 0) waits at",
    ),
    "half of a shuffle": (
        "if (t < 16) x[t] = __shfl_sync(~0u, t, 0); // here\n__syncthreads();",
        "its mask 0xffffffff",
    ),
}


@pytest.mark.parametrize(("body", "expected"), MISSED_BARRIERS.values(), ids=MISSED_BARRIERS)
def test_a_barrier_that_part_of_the_block_misses_is_reported(report, body, expected):
    assert expected in report(body)


def test_the_faulty_block_is_named_and_the_next_kernel_runs(report):
    assert "block (77, 0, 0), thread (5, 0, 0)" in report(
        "if (t == 5) x[23 + blockIdx.x] = 1; // here", grid=78
    )
    x = zeros(64, np.int32)
    kernel("__global__ void fine(int* x) { __syncthreads(); x[threadIdx.x] = 1; }")[1, 64](x)
    assert x.to_numpy().all()


def test_the_optimizer_makes_no_race_out_of_correct_code(device, monkeypatch, each_compiler):
    monkeypatch.setenv("CUDAKIT_CHECK", "1")
    x = zeros(64, np.int32)
    kernel("""
    __global__ void fine(int* x) {
        __shared__ int sum, cleared[16];
        int t = threadIdx.x;
        if (t == 0) sum = 0;
        for (int i = 0; i < x[t] + 3; ++i)
            if (t == 0) sum += i;
        memset(cleared, 0, sizeof cleared);
        __syncthreads();
        atomicAdd(cleared + t % 16, 1);
        __syncthreads();
        x[t] = sum + cleared[t / 4];
    }""")[1, 64](x)
    assert (x.to_numpy() == 7).all()


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_checks_too(report, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CXX", "clang++")
    assert "race" in report("__shared__ int s[64];\n" + RACES["across warps"])
    assert "misaligned" in report("*x = ((int4*)(x + 2))->y; // here")
    assert "waits at" in report("if (t % 2 == 0) __syncthreads(); else __syncthreads(); // here")


FAULTS = {
    "null pointer": ("int* p = *(int**)x;\np[t] = 1; // here", "ILLEGAL_ADDRESS", "illegal address 0x0"),
    "assertion": (
        "__syncthreads();\nassert(t != 9); // here",
        "ASSERT",
        "(9, 0, 0): assertion `t != 9` failed",
    ),
    "trap": ("if (t == 3) __trap(); // here", "LAUNCH_FAILED", "(3, 0, 0): __trap()"),
    "endless recursion": (
        "struct R { static void f(int* x) { if (!*x) f(x); __threadfence(); } }; R::f(x); // here",
        "ILLEGAL_ADDRESS",
        "stack overflow",
    ),
    "huge local array": (
        "struct L { static __attribute__((noinline)) void f(int* x) { int big[1 << 21]; big[*x] = 1; "
        "__threadfence(); *x = big[x[1]]; } }; L::f(x); // here",
        "ILLEGAL_ADDRESS",
        "stack overflow",
    ),
}


@pytest.mark.parametrize(("body", "status", "text"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_an_error_even_unchecked(report, body, status, text):
    message = report(body, grid=4, checked=False)
    assert status in message
    assert text in message


@pytest.mark.parametrize("checked", [0, 1], ids=["unchecked", "checked"])
def test_a_file_may_have_host_objects_with_constructors_and_destructors(run_python, checked):
    source = """
    #include <vector>
    std::vector<float> on_host(1000);
    struct Timer { volatile int ticks = 0; ~Timer() { ticks = on_host.size(); } } timer;
    __global__ void k(int* x) { *x = 7; }"""
    program = f"""
        import cudakit
        x = cudakit.zeros(1, "int32")
        cudakit.kernel({source!r})[1, 1](x)
        print(x.to_numpy())
    """
    assert run_python(program, CUDAKIT_CHECK=checked).stdout == "[7]\n"


def test_a_report_names_the_users_line_when_cudakit_is_in_a_folder_with_accents(
    report, monkeypatch, tmp_path, each_compiler
):
    monkeypatch.setattr(_headers, "INCLUDE", shutil.copytree(_headers.INCLUDE, tmp_path / "josé's/include"))
    assert "atomic update" in report(f"x[1] = 1;\natomicAdd(x + 2 * t, 1); // here, in {tmp_path.name}")


def test_a_crash_outside_a_kernel_still_ends_the_process(run_python):
    done = run_python(
        """
        import ctypes, cudakit
        x = cudakit.zeros(1, "int32")
        cudakit.kernel('__global__ void k(int* x) { printf("%d %.1f\\\\n", *x, 2.5f); }')[2, 1](x)
        x.to_numpy()
        ctypes.string_at(8)
        """,
        check=False,
    )
    assert (done.returncode, done.stdout) == (-11, "0 2.5\n" * 2)

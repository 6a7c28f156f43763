import os
import re

import pytest

from cudakit import cpu
from cudakit.cpu import _headers
from cudakit.cpu._compiler import BuildError, build, identity

KERNEL = "__global__ void k(int* x) { *x = 1; }"


def error_of(source, **options):
    with pytest.raises(BuildError) as caught:
        build(source, "mine.cu", **options)
    return caught.value.log


def test_finds_every_kernel_however_it_is_written(each_compiler):
    source = r"""
    #define MAKE(name, T) extern "C" __global__ void name##_##T(T* x) {}
    MAKE(fill, float)
    __global__ void declared(int);
    void __global__ __launch_bounds__(64, 2) declared(int) { printf("} __global__ {%c", '}'); }
    __global__ void overloaded(int (*rows)[3], int = 1'0) {}
    __device__ int overloaded(char) { return R"x(}")x"[0]; }
    __global__ void overloaded(void) { overloaded('a'); }
    namespace a { static __global__ void hidden() noexcept { asm volatile("" ::: "memory"); } }
    template <class... T> __global__ void pack(T... values) {}
    template __global__ void pack<int, char>(int, char);
    template <> __global__ void pack<bool>(bool) {}
    template <class T, class = void> __global__ void traits(typename T::type) {}
    template <class T> __global__ void unused() { asm("exit;"); }
    struct Pair { int a, b; };
    namespace b { extern "C" __launch_bounds__(32) __global__ auto trailing(Pair = {1, 2}) -> void {} }
    struct Traits { using type = short; };
    __device__ int counter;
    """
    built = build(source, "mine.cu", name_expressions=["traits<Traits>", "&counter"])
    assert built.log == ""
    assert built.symbols == {"traits<Traits>": "_Z6traitsI6TraitsvEvNT_4typeE", "&counter": "counter"}
    assert {symbol: re.search("IFv(.*)EEvv", probe)[1] for symbol, probe in built.kernels.items()} == {
        "fill_float": "Pf",
        "trailing": "4Pair",
        "_Z8declaredi": "i",
        "_Z10overloadedPA3_ii": "PA3_ii",
        "_Z10overloadedv": "v",
        "_ZN1aL6hiddenEv": "v",
        "_Z4packIJicEEvDpT_": "ic",
        "_Z4packIJbEEvDpT_": "b",
        "_Z6traitsI6TraitsvEvNT_4typeE": "s",
    }


def test_alignas_may_follow_a_memory_space():
    source = """
    __constant__ alignas(32) float table[4];
    extern __shared__ alignas(16) char outer[];
    __global__ void k(float* x) {
        __shared__ alignas(128) float tile[4];
        static __shared__ alignas(double) char bytes[8];
        extern __shared__ alignas(2 > 1 ? 16 : 8) char inner[];
        static_assert(__alignof__(table) == 32 && __alignof__(tile) == 128 && __alignof__(bytes) == 8);
        *x = *table + *tile + *bytes + *inner + *outer;
    }"""
    assert build(source, "mine.cu").log == ""


def test_options_and_files_as_people_save_them(tmp_path):
    folder = tmp_path / 'my "café" headers'
    folder.mkdir()
    (folder / "outer.h").write_bytes(b'\xef\xbb\xbf// caf\xe9\r\n#include "inner.h"\r\n')
    (folder / "inner.h").write_text("__global__ void NAME(Number) {}")
    (tmp_path / "first.h").write_text("typedef double Number;")
    built = build(
        "\ufeff#include <outer.h>\r\n#ifdef GONE\r\n#error\r\n#endif\r\n"
        "template <class> concept C = true; // é\\",
        'odd "name"\\\n.cu',
        macros=["NAME=renamed", "GONE", "T=1", "size=2"],
        undefined_macros=["GONE"],
        include_paths=[str(folder)],
        pre_includes=[str(tmp_path / "first.h")],
        std="c++20",
        warnings=False,
    )
    assert list(built.kernels) == ["_Z7renamedd"]
    assert built.includes == tuple(map(str, [tmp_path / "first.h", folder / "outer.h", folder / "inner.h"]))


def test_the_hosts_headers_may_follow_ours():
    headers = (
        "math.h stdlib.h stdio.h string.h time.h assert.h cuda_runtime.h cuda/std/array math_constants.h"
    )
    source = "".join(f"#include <{name}>\n" for name in headers.split())
    source += (
        "__global__ void k(float* x) { *x = abs(*x) + cuda::std::array<float, 1>{sqrt(CUDART_PI_F)}[0]; }"
    )
    assert build(source, "mine.cu").log == ""


def test_an_error_gives_the_users_line_and_none_of_our_rewriting(each_compiler):
    log = error_of(
        "template <class T> __global__ void k(T* x) {\n\n  x->oops = 1;\n}", name_expressions=["k<int>"]
    )
    assert re.search(r"mine\.cu:3: error: .*\n  x->oops = 1;", log)
    assert "cudakit" not in log


REFUSED = {
    "cube map": (
        "__global__ void k(cudaTextureObject_t t) { texCubemap<float>(t, 0, 0, 1); }",
        "lacks cube maps",
    ),
    "cluster": ("__global__ void k() { __cluster_barrier_wait(); }", "lacks thread block clusters"),
    "malformed asm": ('__global__ void k(int* x) { asm("mov.u32 %0, 1;" : "=r"(*x) oops); }', "mine.cu:1"),
    "launch from a kernel": (
        KERNEL + "__global__ void outer() { k<<<1, 1>>>(0); }",
        "lacks launches from a kernel",
    ),
    "missing header": ("#include <nowhere.h>", "nowhere.h"),
    "open brace": ("__global__ void k(int* x) { if (x) { ", "mine.cu:1"),
    "open parenthesis": ("__global__ void k(", "mine.cu:1"),
    "undefined function": ("__device__ int absent(); __global__ void k() { absent(); }", "absent"),
    "too much shared memory": (
        "__global__ void k(int* x) { __shared__ int s[12289]; s[*x] = 1; *x = s[0]; }",
        "49156 bytes",
    ),
    "initialized shared variable": (
        "__global__ void k(int* x) { __shared__ int s = 3; *x = s++; }",
        "'s' cannot have an initial value",
    ),
}


@pytest.mark.parametrize(("source", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_run_is_refused_by_name(source, message):
    assert message in error_of(source)


def test_without_nvidias_headers_simple_ones_have_stand_ins_and_the_others_name_their_package(monkeypatch):
    monkeypatch.setattr(_headers, "nvidia_folders", list)
    assert (
        build("#include <cuda/std/array>\n#include <cuda.h>\n#include <mma.h>\n" + KERNEL, "mine.cu").log
        == ""
    )
    assert re.search("was not found.*cuda-cccl", error_of("#include <cub/block/block_reduce.cuh>"))
    assert re.search("was not found.*cuda-runtime", error_of("#include <cuda_fp8.h>"))


def test_only_a_volatile_access_that_a_kernel_reaches_puts_a_program_in_lockstep():
    function = "__device__ int peek(volatile int* x) { return *x; }\n"
    assert b"__tsan" not in build(function + KERNEL, "mine.cu").image
    assert b"__tsan" in build(function + KERNEL.replace("1", "peek(x + 1)"), "mine.cu").image


def test_an_asm_statement_over_several_lines_moves_no_later_line(each_compiler):
    source = """__global__ void k(int* x) {
        __asm__ __volatile__(R"(add.s32 %0,)"
            "%1, 1;" "/* ) */" : "=r"(x[\')\']) :
            "r"(x[0] ? x[1] : x[2]));
        oops;
    }"""
    assert re.findall(r"mine\.cu:(\d+): error", error_of(source)) == ["5"]


def test_a_missing_compiler_gets_the_install_command(monkeypatch, tmp_path):
    monkeypatch.delenv("CUDAKIT_CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install g++" in error_of(KERNEL)


def test_a_failure_of_an_old_compiler_gets_the_install_command(monkeypatch):
    assert "apt install" not in error_of("oops")
    monkeypatch.setenv("CUDAKIT_CXX", "c++ -w -U__clang_major__ -U__GNUC__ -D__GNUC__=8")
    assert re.search(r"g\+\+ 11 .* is g\+\+ 8\. .*apt install g\+\+", error_of("oops"))


def test_a_blank_include_path_takes_no_other_option_for_its_folder():
    assert list(build(KERNEL, "mine.cu", include_paths=[""]).kernels) == ["_Z1kPi"]


def test_the_compiler_may_have_a_launcher_and_options(monkeypatch, tmp_path):
    launcher = tmp_path / "my launcher"
    launcher.write_text('#!/bin/sh\nexec "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("CUDAKIT_CXX", f"'{launcher}' c++ -Dk=renamed")
    first = identity()
    assert list(build(KERNEL, "mine.cu").kernels) == ["_Z7renamedPi"]
    monkeypatch.setenv("CUDAKIT_CXX", f"'{launcher}' c++")
    assert identity() != first
    monkeypatch.setenv("CUDAKIT_CXX", f"'{launcher} c++")
    assert "which is not a program" in error_of(KERNEL)


def test_each_kernel_is_charged_only_its_own_shared_memory(each_compiler):
    source = "__global__ void NAME(int* x) { __shared__ int s[8192]; s[*x] = 1; *x = s[0]; }"
    assert len(build(source.replace("NAME", "a") + source.replace("NAME", "b"), "mine.cu").kernels) == 2


def test_identity_follows_checking_and_the_compiler(monkeypatch, tmp_path):
    compiler = tmp_path / "c++"
    compiler.touch(0o755)
    monkeypatch.setenv("CUDAKIT_CXX", str(compiler))
    monkeypatch.setenv("CUDAKIT_CHECK", "0")
    first = identity()
    assert identity() == first
    monkeypatch.setenv("CUDAKIT_CHECK", "False")
    assert identity() == first
    os.utime(compiler, (1, 1))
    second = identity()
    monkeypatch.setenv("CUDAKIT_CHECK", "1")
    assert len({first, second, identity()}) == 3


@pytest.mark.parametrize(
    ("setting", "expected"), [("cpu", True), ("CPU ", True), ("", False), ("gpu", False)]
)
def test_the_device_is_selected_in_either_case(monkeypatch, setting, expected):
    monkeypatch.setenv("CUDAKIT_DEVICE", setting)
    assert cpu.is_selected() is expected


def test_a_misspelt_device_is_refused(monkeypatch):
    monkeypatch.setenv("CUDAKIT_DEVICE", "cpuu")
    with pytest.raises(ValueError, match="CUDAKIT_DEVICE is 'cpuu', but must be 'cpu'"):
        cpu.is_selected()

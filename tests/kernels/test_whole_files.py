"""Files as they are written for nvcc."""

import shutil
import subprocess

import numpy as np
import pytest
from core.compiler.test_headers import LIKE_NVCC

import cudakit
from cudakit.cli import main
from cudakit.core import NVRTCError

COMMON = r"""
#pragma once
#include <cstdio>
#include <cublas_v2.h>
#include <string>
#define CHECK(call) do { cudaError_t e = (call); if (e) { fprintf(stderr, "%s", #call); exit(1); } } while (0)
#define BOTH __host__ __device__ inline
namespace util {
struct Timer { std::string name; cudaEvent_t start; Timer() { CHECK(cudaEventCreate(&start)); } };
struct Affine {
    float a, b;
    static int made;
    std::string describe() const { return std::to_string(a); }
    BOTH float operator()(float x) const { return a * x + b; }
    __device__ float twice(float x) const;
};
__device__ inline float Affine::twice(float x) const { return (*this)((*this)(x)); }
constexpr int square(int x) { return x * x; }
#ifdef __GNUC__
__attribute__((unused)) static std::string compiler() { return "GCC"; }
#else
static std::string compiler() { return "other"; }
#endif
inline void report(const Timer& timer) { printf("%s", timer.name.c_str()); }
}
"""
PROGRAM = r"""
#include <iostream>
#include <vector>
#include <torch/extension.h>
#include "common/common.h"
#include "common/../common/common.h"
using namespace std;
using std::cout;
const int OFFSET = 2;
static vector<float> host_data(OFFSET);
int n = 5;
enum Mode { plain, squared };
__constant__ float unit = 1;

#define DEFINE(name, T) \
    __global__ void name(T* out, uint n) { \
        if (threadIdx.x < n) out[threadIdx.x] = util::Affine{2, unit}.twice(threadIdx.x) + util::square(OFFSET); \
    } \
    void launch_##name(T* out) { name<<<1, n>>>(out, n); }
DEFINE(fill, float)

__attribute__((noinline)) void run(torch::Tensor x) {
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "run", ([&] { fill<<<1, 1>>>(x.data_ptr<scalar_t>(), 1); }));
#ifdef cudaStreamPerThread
    cout << "a branch that only the compiler can choose";
#endif
#pragma unroll
    for (int i = 0; i < 2; i++) cout << i;
}
__global__ void last(uint8_t* line, double* numbers) {
    *line = __LINE__ + squared - 1;
    numbers[0] = std::min(M_PI, (double)INFINITY);
    numbers[1] = FLT_EPSILON;
}
int main() { util::Timer timer; CHECK(cudaDeviceSynchronize()); std::cout << "done" << std::endl; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run, "a } in a string"); }
"""
LINE = PROGRAM.split("\n").index("    *line = __LINE__ + squared - 1;") + 1


@pytest.fixture
def program(tmp_path):
    folder = tmp_path / 'my "kernels"'
    (folder / "common").mkdir(parents=True)

    def write(text=PROGRAM, header=COMMON, **form):
        (folder / "common/common.h").write_text(header, **form)
        (folder / "main.cu").write_text(text, **form)
        return folder / "main.cu"

    return write


@pytest.mark.parametrize(
    "form", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}], ids=["plain", "from Windows"]
)
def test_a_program_for_nvcc_runs(device, program, form):
    out, line, numbers = cudakit.zeros(3, np.float32), cudakit.zeros(1, np.uint8), cudakit.zeros(2)
    cudakit.module(program(**form)).fill[1, 32](out, 3)
    cudakit.module(program(**form)).last[1, 1](line, numbers)
    assert out.to_numpy().tolist() == [4 * i + 3 + 4 for i in range(3)]
    assert line.to_numpy() == LINE and numbers.to_numpy().tolist() == [np.pi, 2.0**-23]


def test_latin_1_comments_are_read_and_a_utf_16_header_is_named(device, program):
    path = program(f"// café{PROGRAM}", f"// Größe{COMMON}", encoding="latin-1")
    cudakit.module(path).fill[1, 1](out := cudakit.zeros(1, np.float32), 1)
    assert out.to_numpy() == 7
    (path.parent / "common/common.h").write_text(COMMON, encoding="utf-16")
    with pytest.raises(ValueError, match=r"common\.h holds zero bytes.*UTF-16"):
        cudakit.module(path).fill[1, 1](out, 1)


def test_an_error_keeps_its_file_and_line(device, program):
    with pytest.raises(NVRTCError, match=rf"main\.cu[(:]{LINE}\b.*oops.*\n +\*line = oops"):
        cudakit.module(program(PROGRAM.replace("__LINE__", "oops"))).last.kernel  # noqa: B018
    line = COMMON.split("\n").index("constexpr int square(int x) { return x * x; }") + 1
    with pytest.raises(NVRTCError, match=rf"common\.h[(:]{line}\b.*oops"):
        cudakit.module(program(header=COMMON.replace("x * x", "oops"))).last.kernel  # noqa: B018


def test_an_edited_header_is_compiled_again(device, program):
    out = cudakit.zeros(1, np.float32)
    for body, expected in ("x * x", 7), ("x * x * x", 11):
        cudakit.module(program(header=COMMON.replace("x * x", body))).fill[1, 1](out, 1)
        assert out.to_numpy() == expected


def test_the_command_compiles_it(program, tmp_path, capsys):
    assert main(["compile", str(program()), "--arch", "sm_80", "-o", str(tmp_path / "out.cubin")]) == 0
    printed = capsys.readouterr().out
    assert "fill(float*, unsigned int)" in printed and "last(unsigned char*, double*)" in printed


def test_a_name_that_the_source_declares_is_not_supplied(device):
    source = """
        #include <iostream>
        typedef float uint;
        const double M_PI = 3;
        __global__ void k(uint* out) { *out = M_PI / 2; }
        void run() { k<<<1, 1>>>(0); }"""
    cudakit.kernel(source)[1, 1](out := cudakit.zeros(1, np.float32))
    assert out.to_numpy() == 1.5


def test_what_takes_effect_without_being_named_is_kept(device):
    source = """
        #include <cublas_v2.h>
        #include <cuda/std/utility>
        #include <cuda/std/limits>
        enum Flag { one = 1, two = 2 };
        constexpr int operator+(Flag, Flag) { return 7; }
        struct Host { cublasHandle_t handle; };
        constexpr bool operator==(Host a, Flag) { return !a.handle; }
        _Pragma("pack(push, 1)") struct Packed { char c; int i; };
        _Pragma("pack(pop)") void run(Host) {}
        struct Padded { char c; int i; };
        struct Item { int value; };
        __host__ __device__ inline void swap(Item& a, Item&) { a.value = 9; }
        template <> struct cuda::std::tuple_size<Item> { static constexpr int value = 4; };
        __global__ void k(int* out) {
            cuda::std::pair<Item, int> a{{1}, 1}, b{{2}, 2};
            a.swap(b);
            out[0] = one + two, out[1] = sizeof(Packed), out[2] = sizeof(Padded), out[3] = a.first.value;
            out[4] = cuda::std::tuple_size_v<Item>;
        }"""
    cudakit.kernel(source)[1, 1](out := cudakit.zeros(5, np.int32))
    assert out.to_numpy().tolist() == [7, 5, 8, 9, 4]


def test_a_projects_own_folder_may_be_named_cuda(device, tmp_path):
    (tmp_path / "cuda").mkdir()
    (tmp_path / "k.cu").write_text('#include "cuda/n.cuh"\n__global__ void k(int* out) { *out = n; }')
    for value in 1, 2:
        (tmp_path / "cuda/n.cuh").write_text(
            f"#include <cublas_v2.h>\ncublasHandle_t h; const int n = {value};"
        )
        cudakit.kernel(tmp_path / "k.cu")[1, 1](out := cudakit.zeros(1, np.int32))
        assert out.to_numpy() == value


def test_a_missing_header_that_may_define_a_macro_warns_and_counts_once_it_is_there(device, tmp_path):
    source = "#include <config.h>\n#ifndef N\n#define N 1\n#endif\n__global__ void k(int* p) { *p = N; } int main() {}"
    with pytest.warns(UserWarning, match="without config.h"):
        cudakit.kernel(source, include_path=tmp_path)[1, 1](out := cudakit.zeros(1, np.int32))
    (tmp_path / "config.h").write_text("#define N 2")
    cudakit.kernel(source, include_path=tmp_path)[1, 1](out)
    assert out.to_numpy() == 2


def test_torchs_half_mixes_with_floats(device):
    source = """
        #include <ATen/ATen.h>
        __global__ void k(at::Half* x) { *x = *x / 4.0f + 2 * *x; }
        void run(at::Tensor x) { k<<<1, 1>>>(x.data_ptr<at::Half>()); }"""
    cudakit.kernel(source)[1, 1](x := cudakit.to_device(np.float16([2])))
    assert x.to_numpy() == 4.5


@pytest.mark.nvidia_compiler
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "int twice(int a) { return 2 * a; } __global__ void k(int* p) { *p = twice(*p); }",
            "mark it __device__",
        ),
        ('#include "absent.h"\n__global__ void k() {}', "absent.h"),
        ("#include <absent.h>\n__global__ void k(Thing) {} int main() {}", "left out: absent.h"),
        ("__global__ void k() {} __globl__ void other(int* p) { p[threadIdx.x] = 1; }", "__globl__"),
    ],
    ids=["a host function", "a missing own header", "a missing library header", "a misspelled keyword"],
)
def test_a_mistake_is_not_taken_for_host_code(source, message, tmp_path, capsys):
    (tmp_path / "k.cu").write_text(source)
    assert main(["compile", str(tmp_path / "k.cu"), "--arch", "sm_80"]) == 1
    assert message in capsys.readouterr().err


def test_an_own_header_that_is_missing_gives_a_warning(device):
    with pytest.warns(UserWarning, match="without config.h"):
        cudakit.kernel('#include "config.h"\n__global__ void k() {}\nvoid run() { k<<<1, 1>>>(); }')[1, 1]()


@pytest.mark.gpu
def test_a_kernel_launches_a_child(device, device_runtime):
    source = """
        __global__ void child(int* p) { p[threadIdx.x] = threadIdx.x + 1; }
        __global__ void parent(int* p) { child<<<1, 3>>>(p); }"""
    for options in {}, {"relocatable_device_code": True}:
        cudakit.kernel(source, "parent", **options)[1, 1](out := cudakit.zeros(3, np.int32))
        assert out.to_numpy().tolist() == [1, 2, 3]


@pytest.mark.nvidia_compiler
def test_a_child_launch_is_linked_with_the_device_runtime(tmp_path, device_runtime):
    from cudakit._kernels.source import Source

    if not shutil.which("nm"):
        pytest.skip("needs nm")
    code = Source("__global__ void a() {} __global__ void b() { a<<<1, 1>>>(); }", {}, "sm_80").compile()
    (tmp_path / "k.cubin").write_bytes(code.code)
    assert b"CDP2LaunchDevice" in code.code
    assert b"CDP2LaunchDevice" not in subprocess.check_output(["nm", "-u", tmp_path / "k.cubin"])


@pytest.mark.nvidia_compiler
def test_a_gpu_newer_than_nvrtc_gets_ptx():
    from cudakit._kernels.source import Source

    code = Source("__global__ void k(float* p) {}", {}, "sm_990").compile()
    assert code.code_type == "ptx" and code._kernel_names() == ["k"]


def test_the_standard_headers_that_kernels_use_give_the_same_on_either_device(device):
    cudakit.kernel(LIKE_NVCC)[1, 1](
        out := cudakit.zeros(1, np.float32), z := cudakit.to_device(np.complex64([2 + 2j]))
    )
    assert (z.to_numpy().item(), out.to_numpy().item()) == (4 - 3j, 5)

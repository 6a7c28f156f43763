import os

import pytest
from core.compiler.compiling import build, log_of, needs_nvrtc, nvrtc_version

from cudakit.core import NVRTCError
from cudakit.core._compiler import headers
from cudakit.pathfinder._headers import HeaderSet

FROM_CCCL = {"array", "limits", "tuple", "type_traits", "utility"}
STAND_INS = "".join(f"#include <{name}>\n" for name in sorted({*os.listdir(headers.STAND_INS)} - FROM_CCCL))
USES = """
template<class A, class B> struct Same { static const bool value = false; };
template<class A> struct Same<A, A> { static const bool value = true; };
static_assert(Same<int64_t, long long>::value && Same<std::uint8_t, unsigned char>::value, "");
static_assert(INT32_MAX == 2147483647 && UINT64_MAX == ~0ULL && INT_MIN < 0 && CHAR_BIT == 8, "");
static_assert(FLT_EPSILON == 1.0 / (1 << 23) && DBL_EPSILON == 1.0 / (1LL << 52), "");
static_assert(FLT_MAX == 340282346638528859811704183484516925440.0 && M_PI == 3.141592653589793, "");
struct Pair { char a; double b; };
__global__ void k(float* p, std::size_t* n) {
    p[0] = -INFINITY; p[1] = NAN; p[2] = std::sqrt(p[3]); *n = offsetof(Pair, b) + 1234;
    assert(p[4]); std::printf("%f", HUGE_VAL);
}"""


@pytest.mark.parametrize("std", ["c++11", "c++17"])
def test_the_stand_ins_give_the_right_types_and_values(std):
    assert log_of(STAND_INS + USES, std=std) == ""
    ptx = build(STAND_INS + USES, std=std).code
    assert b"1242" in ptx and (b"-8388608" in ptx or b"0fFF800000" in ptx)


@pytest.mark.parametrize("is_cccl_first", [False, True])
def test_the_stand_ins_agree_with_cccl(is_cccl_first):
    cccl = "#include <cuda/std/cstdint>\n#include <cuda/std/climits>\n#include <cuda/std/cfloat>\n"
    check = 'static_assert(Same<std::int_fast16_t, cuda::std::int_fast16_t>::value, "");'
    assert log_of((cccl + STAND_INS if is_cccl_first else STAND_INS + cccl) + USES + check) == ""


@pytest.mark.parametrize("header", ["cstddef", "cstdint", "cstdio", "cstdlib", "cstring"])
def test_size_t_is_in_std_wherever_a_host_has_it(header):
    assert log_of(f"#include <{header}>\n__global__ void k(std::size_t) {{}}") == ""


def test_the_toolkits_headers_need_no_include_path():
    source = """
        #include <stdint.h>
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        #include <cooperative_groups.h>
        #include <cuda/std/array>
        __global__ void k(cuda::std::array<int64_t, 2> a, __half* h, __nv_bfloat16 b) {
            *h = float(b) + a[cooperative_groups::this_thread_block().thread_rank() % 2];
        }"""
    assert b"cvt.rn.f16.f32" in build(source).code


def test_cub_needs_no_include_path_and_is_cached(compiles):
    source = """
        #include <cub/block/block_reduce.cuh>
        __global__ void k(float* p) {
            using Reduce = cub::BlockReduce<float, 64>;
            __shared__ Reduce::TempStorage scratch;
            *p = Reduce(scratch).Sum(p[threadIdx.x]);
        }"""
    if nvrtc_version() == (12, 4):
        with pytest.raises(NVRTCError, match="pip install -U nvidia-cuda-cccl-cu12"):
            build(source)
        pytest.skip("the CUB of CUDA 12.4 is for nvcc only; the error says how to get a later one")
    assert all(b"shfl.sync" in build(source).code for _ in range(2))
    assert len(compiles) == 1


LIKE_NVCC = """
#include <algorithm>
#include <cuda.h>
#include <limits>
#include <thrust/complex.h>
#include <type_traits>
#include <utility>
template <class T, std::enable_if_t<std::is_floating_point_v<T>, int> = 0> __device__ T low(T a, T b) {
    std::swap(a, b);
    std::pair<T, T> both{std::move(a), b};
    return std::min(both.first, std::max({both.second, std::numeric_limits<T>::lowest()}));
}
__global__ void k(float* out, thrust::complex<float>* z) {
    *z = thrust::conj(*z) * 2 + thrust::complex<double>(0, 1);
    *out = low(thrust::abs(*z), 9.0f);
}"""


def test_the_standard_headers_that_kernels_use_compile():
    assert "warning" not in log_of(LIKE_NVCC)


def test_the_drivers_header_gives_the_tensor_map_with_either_default_space():
    source = '#include <cuda.h>\nstatic_assert(sizeof(CUtensorMap) == 128 && CUDA_VERSION > 12000, "");'
    build(source)
    build(source + "CUresult status;", device_as_default_execution_space=True)


def test_a_missing_library_is_named_with_its_command(monkeypatch):
    monkeypatch.setattr(headers, "find_nvidia_header_directory", lambda name: None)
    monkeypatch.setattr(headers, "_toolkit_then_stand_ins", lambda: ())
    with pytest.raises(NVRTCError, match=r"curand_kernel.h is not installed.*pip install nvidia-curand"):
        build("#include <curand_kernel.h>")


def test_a_long_log_leads_with_the_first_error_in_the_users_file():
    warnings = "".join(f"__device__ void f{number}() {{ int unused; }}\n" for number in range(100))
    with pytest.raises(NVRTCError) as caught:
        build(warnings + "__global__ void k() { first; }\n__global__ void l() { second; }", name="mine.cu")
    assert str(caught.value).partition("\n\n")[2].startswith('mine.cu(101): error: identifier "first"')
    assert len(str(caught.value)) < 1000 and "second" in caught.value.log


def test_an_error_inside_a_library_is_led_by_the_users_line():
    needs_nvrtc(13, 0)
    source = "#include <cuda/std/array>\nstruct Odd {};\n"
    source += "".join(
        f"__device__ bool f{n}(cuda::std::array<Odd, {n}> a) {{ return a < a; }}\n" for n in range(1, 4)
    )
    with pytest.raises(NVRTCError) as caught:
        build(source, name="mine.cu")
    assert str(caught.value).partition("\n\n")[2].startswith("mine.cu(3): error")


def test_an_architecture_that_nvrtc_lacks_says_what_to_do():
    with pytest.raises(NVRTCError, match=r"For a newer GPU.*'ptx' with arch='compute_\d+'"):
        build("", arch="sm_990")
    if nvrtc_version() >= (13, 0):
        with pytest.raises(NVRTCError, match=r"sm_70 needs CUDA 12: install the extra cudakit\[cu12\]"):
            build("", arch="sm_70")


def test_the_users_headers_come_first(tmp_path):
    (tmp_path / "cuda_fp16.h").write_text("#warning my half")
    (tmp_path / "stdint.h").write_text("#warning my integers")
    log = log_of("#include <cuda_fp16.h>\n#include <stdint.h>", include_path=tmp_path)
    assert "my half" in log and "my integers" in log


def test_a_missing_set_is_named_with_its_command(monkeypatch):
    missing = HeaderSet("cccl", None, "pip install nvidia-cuda-cccl")
    monkeypatch.setattr(headers, "kernel_header_sets", lambda: (missing,))
    monkeypatch.setattr(headers, "find_nvidia_header_directory", lambda name: None)
    monkeypatch.setattr(headers, "_toolkit_then_stand_ins", headers._toolkit_then_stand_ins.__wrapped__)
    assert log_of(STAND_INS + USES) == ""
    with pytest.raises(NVRTCError, match=r"cccl headers are not installed.*pip install nvidia-cuda-cccl"):
        build("#include <cub/cub.cuh>")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("is_brief", [False, True])
def test_a_header_with_a_byte_order_mark_is_named_and_explained(tmp_path, encoding, is_brief):
    (tmp_path / "marked (1).h").write_text("struct A {};", encoding=encoding)
    (tmp_path / "faulty.h").write_text("@")
    with pytest.raises(NVRTCError) as caught:
        build(
            "#include <faulty.h>\n#include <marked (1).h>", include_path=tmp_path, brief_diagnostics=is_brief
        )
    assert f"byte-order mark: {tmp_path}/marked (1).h. Save" in str(caught.value)


def test_bundled_headers_name_the_nvrtc_that_they_need(monkeypatch):
    monkeypatch.setattr("cudakit.core._compiler.backends.nvrtc.version", lambda: (13, 0))
    with pytest.raises(NVRTCError, match=r"use_bundled_headers needs NVRTC 13\.3") as caught:
        build("", use_bundled_headers=True)
    assert isinstance(caught.value, RuntimeError)


def test_bundled_headers_replace_the_toolkits(cache_dir, compiles):
    needs_nvrtc(13, 3)
    source = "#include <cuda_fp16.h>\n__global__ void k(__half* p) { *p = __hadd(*p, *p); }"
    with pytest.raises(NVRTCError, match=f"{cache_dir}/bundled-headers/cuda_fp16"):
        build(f"#define __half_raw ;\n{source}", use_bundled_headers=True, minimal=True)
    for _ in range(2):
        assert b"add.f16" in build(source, use_bundled_headers=True).code
    assert len(compiles) == 2


@pytest.mark.parametrize("is_checked", ["0", "1"])
def test_the_tensor_header_compiles_cleanly(is_checked, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CHECK", is_checked)
    source = """#include <cudakit/tensor.h>
        __device__ float first(cudakit::tensor<const float, 2> x) { return x(0, 0u); }
        __global__ void k(cudakit::tensor<float, 2> x, cudakit::tensor<int, 0, int> n) { x(1, n()) = first(x); }"""
    assert log_of(source, std="c++11", name="mine.cu").count("warning") == 0
    has_file = ", ".join(map(str, b"mine.cu")).encode() in build(source, name="mine.cu").code
    assert has_file == (is_checked == "1") or nvrtc_version() < (13, 0)

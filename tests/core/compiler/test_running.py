"""Compiled, linked and stored code gives the right numbers on a device."""

import pickle
import re

import numpy as np
import pytest
from core.compiler.compiling import (
    CALLEE,
    CALLER,
    STORE,
    as_object_and_library,
    build,
    log_of,
    needs_cub,
    needs_nvjitlink,
    nvcc_major,
    nvvm_kernel,
    reference,
    run_tool,
)

import cudakit
from cudakit.core import (
    CUDAError,
    KernelArgumentError,
    LaunchConfig,
    Linker,
    LinkerOptions,
    NVRTCError,
    ObjectCode,
    Program,
    ProgramOptions,
    launch,
)
from cudakit.core.utils import FileStreamProgramCache, InMemoryProgramCache


@pytest.fixture
def result(stream):
    """Launches a kernel whose first parameter is its output, and returns that."""

    def run(kernel, *arguments, block=1):
        out = cudakit.zeros(1, np.float32)
        out.to_numpy()
        launch(stream, LaunchConfig(grid=1, block=block), kernel, out, *arguments)
        stream.sync()
        return out.to_numpy()[0]

    return run


def cubin(source, names=(), **options):
    return Program(source, "c++", ProgramOptions(**options)).compile("cubin", names)


def relocatable(target):
    """The caller and the callee, compiled apart."""
    options = ProgramOptions(relocatable_device_code=True)
    return [Program(source, "c++", options).compile(target) for source in (CALLER, CALLEE)]


def assert_checked(result, code, expected):
    assert result(code.get_kernel("store"), 7) == expected
    with pytest.raises(KernelArgumentError, match=re.escape("store(float*, int)")):
        result(code.get_kernel("store"), 7.5)


def test_the_default_architecture_is_the_devices(device):
    assert ProgramOptions().arch == f"sm_{device.arch}"
    assert LinkerOptions().as_bytes() == [f"-arch=sm_{device.arch}".encode()]


def test_a_launch_is_checked_alike_from_a_compile_each_cache_and_a_pickle(result, tmp_path, compiles):
    routes = [cubin(STORE), cubin(STORE), pickle.loads(pickle.dumps(cubin(STORE)))]
    for cache in InMemoryProgramCache(), FileStreamProgramCache(tmp_path):
        routes += [Program(STORE, "c++").compile("cubin", cache=cache) for _ in range(2)]
    assert len(compiles) == 3
    for code in routes:
        assert_checked(result, code, 7)


def test_a_kernel_has_one_object_under_all_its_names(result):
    code = cubin(
        "namespace ns { template<class T> __global__ void k(float* p, T a) { *p = a; } }", ["&ns::k<int>"]
    )
    names = ["&ns::k<int>", "ns::k<int>", b"k<int>", code.symbol_mapping["&ns::k<int>"]]
    assert len({id(code.get_kernel(name)) for name in names}) == 1
    assert result(code.get_kernel("k<int>"), -3) == -3
    assert int(code.handle) and int(code.get_module())


def test_a_cubin_in_a_file_is_searched_by_written_name(result, tmp_path):
    (tmp_path / "k.cubin").write_bytes(cubin("__global__ void half(float* p, float a) { *p = a / 2; }").code)
    code = ObjectCode.from_cubin(tmp_path / "k.cubin")
    assert result(code.get_kernel("half"), 5) == 2.5
    with pytest.raises(CUDAError, match=r"no kernel named 'whole'\. It has: half"):
        code.get_kernel("whole")


def test_variables_are_buffers(result, stream):
    code = cubin("""
        __constant__ float weights[2];
        namespace stats { __device__ int calls = 40; }
        __global__ void k(float* p) { *p = weights[0] * weights[1]; stats::calls += 2; }""")
    weights, calls = code.get_variable("weights"), code.get_variable("stats::calls")
    assert (weights.size, calls.size) == (8, 4)
    weights.copy_from(np.float32([3, 5]), stream=stream)
    assert result(code.get_kernel("k")) == 15
    with pytest.raises(CUDAError, match="no variable named 'absent'"):
        code.get_variable("absent")
    del code
    seen = np.zeros(1, np.int32)
    calls.copy_to(seen, stream=stream)
    stream.sync()
    assert seen[0] == 42


def test_options_and_edited_or_shadowed_headers_reach_the_device(result, tmp_path, compiles):
    source = "#include <v.h>\n__global__ void k(float* p) { *p = VALUE * SCALE; }"
    folders = [tmp_path / "first", tmp_path / "last"]
    for folder, number in (folders[1], 1), (folders[1], 1), (folders[1], 2), (folders[0], 3):
        folder.mkdir(exist_ok=True)
        (folder / "v.h").write_text(f"#define VALUE {number}")
        code = cubin(source, include_path=folders, define_macro=("SCALE", 10), max_register_count=32)
        assert result(code.get_kernel("k")) == 10 * number
    assert len(compiles) == 3


def test_a_syntax_error_names_its_line_on_either_device(device):
    with pytest.raises(NVRTCError, match=r"broken\.cu[(:]2"):
        cubin("\n__global__ void k() { int x = ; }", name="broken.cu")


@pytest.mark.cpu
def test_the_cpu_device_builds_whatever_the_architecture_and_leaves_ptx_to_nvrtc(result):
    assert result(cubin(STORE, arch="compute_75").get_kernel("store"), 2) == 2
    with pytest.raises(CUDAError):
        build(STORE).get_kernel("store")
    with pytest.raises(CUDAError, match="not supported by the CPU device: time"):
        cubin(STORE, time=True)


@pytest.mark.gpu
def test_the_assemblers_log_survives_nvrtcs_own_cache(device, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CACHE", "0")
    assert all("registers" in log_of(STORE, "cubin", ptxas_options="-v") for _ in range(2))


@pytest.mark.gpu
def test_a_cub_block_reduction(result):
    needs_cub()
    code = cubin("""
        #include <cub/block/block_reduce.cuh>
        __global__ void total(float* out, const int* in) {
            using Reduce = cub::BlockReduce<int, 256>;
            __shared__ Reduce::TempStorage scratch;
            int sum = Reduce(scratch).Sum(in[threadIdx.x]);
            if (threadIdx.x == 0) *out = sum;
        }""")
    values = np.random.default_rng(0).integers(1000, size=256, dtype=np.int32)
    assert result(code.get_kernel("total"), cudakit.to_device(values), block=256) == values.sum()


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["ltoir", "cubin", "ptx"])
def test_two_sources_link_and_run(result, target):
    linker = Linker(*relocatable(target), options=LinkerOptions(link_time_optimization=target == "ltoir"))
    assert_checked(result, linker.link("cubin"), 21)


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["ltoir", "cubin", "ptx"])
def test_an_incremental_link_is_linked_again_and_runs(result, target):
    needs_nvjitlink(13, 2)
    caller, callee = relocatable(target)
    options = {"link_time_optimization": target == "ltoir"}
    partial = Linker(caller, options={**options, "incremental": True}).link("cubin")
    assert_checked(result, Linker(partial, callee, options=options).link("cubin"), 21)


@pytest.mark.gpu
@pytest.mark.parametrize("is_incremental", [False, True])
def test_a_link_to_lto_ir_is_linked_again_and_runs(result, is_incremental):
    needs_nvjitlink(13, 3)
    parts, options = relocatable("ltoir"), {"link_time_optimization": True}
    first, rest = (parts[:1], parts[1:]) if is_incremental else (parts, [])
    joined = Linker(*first, options={**options, "incremental": is_incremental}).link("ltoir")
    assert_checked(result, Linker(joined, *rest, options=options).link("cubin"), 21)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["nvJitLink", "driver"])
def test_nvccs_objects_and_libraries_link_and_run(result, device, tmp_path, request, backend):
    if backend == "driver":
        request.getfixturevalue("driver_linker")
    else:  # nvJitLink cannot read the objects of a later major version.
        needs_nvjitlink(nvcc_major(), 0)
    assert Linker.which_backend() == backend
    (tmp_path / "callee.cu").write_text(CALLEE + "__global__ void half(float* p, float a) { *p = a / 2; }")
    run_tool("nvcc", "--device-c", f"-arch=sm_{device.arch}", "callee.cu", cwd=tmp_path)
    caller, _ = relocatable("cubin")
    for callee in as_object_and_library(tmp_path / "callee.o"):
        linked = Linker(caller, callee).link("cubin")
        assert_checked(result, linked, 21)
        assert result(linked.get_kernel("half"), 5) == 2.5


@pytest.mark.gpu
def test_the_drivers_linker_links_logs_and_compiles_ptx(result, driver_linker):
    caller, callee = relocatable("cubin")
    options = LinkerOptions(
        verbose=True, max_register_count=32, optimization_level=3, lineinfo=True, no_cache=True
    )
    with Linker(caller, callee, options=options) as linker:
        assert_checked(result, linker.link("cubin"), 21)
    assert "store" in linker.get_info_log()
    with pytest.raises(CUDAError, match="triple"):
        Linker(caller).link("cubin")
    program = Program(readable_ptx(), "ptx")
    assert program.backend == "driver"
    assert result(program.compile("cubin").get_kernel("store"), 4) == 4


def readable_ptx(version="8.0"):
    """PTX that any supported driver reads, though NVRTC may be newer."""
    return re.sub(r"\.version \S+", f".version {version}", build(STORE, arch="sm_75").code.decode())


@pytest.mark.gpu
def test_ptx_and_nvvm_ir_run(result):
    assert result(ObjectCode.from_ptx(readable_ptx().encode()).get_kernel("store"), 4) == 4
    ptx = Program(nvvm_kernel("%result = fadd float %x, %x"), "nvvm").compile("ptx")
    assert result(Program(ptx.code.decode(), "ptx").compile("cubin").get_kernel("k"), 4) == 8


@pytest.mark.gpu
def test_a_ptx_file_as_windows_saves_it_runs(result, tmp_path):
    (tmp_path / "k.ptx").write_text(readable_ptx().rstrip("\0"), "utf-8-sig", newline="\r\n")
    assert result(ObjectCode.from_ptx(tmp_path / "k.ptx").get_kernel("store"), 4) == 4


@pytest.mark.gpu
def test_ptx_that_is_newer_than_the_driver_names_both_versions(device):
    with pytest.raises(
        CUDAError, match=r"PTX 99\.0 from CUDA \d+\.\d+, and the driver supports CUDA \d+\.\d+"
    ):
        ObjectCode.from_ptx(readable_ptx("99.0").encode()).get_kernel("store")


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore")
def test_ptx_is_the_references(device):
    assert Program(STORE, "c++").compile("ptx").code == reference().Program(STORE, "c++").compile("ptx").code


@pytest.mark.gpu
def test_a_fatbin_from_the_command_runs(result, device, tmp_path):
    from cudakit.cli import main

    (tmp_path / "k.cu").write_text("__global__ void half(float* p, float a) { *p = a / 2; }")
    architectures = ["--arch", "sm_75", "--arch", f"sm_{device.arch}"]
    assert main(["compile", str(tmp_path / "k.cu"), *architectures, "-o", str(tmp_path / "k.fatbin")]) == 0
    assert result(ObjectCode.from_fatbin(tmp_path / "k.fatbin").get_kernel("half"), 5) == 2.5

"""NVRTC keeps `restrict` and `optimization_info` for the rest of the process. No other compile may get them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from core.compiler.compiling import build, log_of, nvrtc_version

import cudakit
from cudakit.bindings import nvrtc
from cudakit.core import Program
from cudakit.core._compiler.backends import sticky_options

pytestmark = pytest.mark.nvidia_compiler

COPY = "__device__ int f(int a) { return a * a; } __global__ void k(int* p, const int* q) { *p = f(*q); }"
# A load that assumes that nothing writes its memory
RESTRICTED = b"ld.global.nc"


@pytest.fixture
def uncached(cache_dir, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CACHE", "0")


def as_another_library(*flags):
    """The PTX and the log of a compile that goes straight to NVRTC."""
    flags += (b"--no-cache",) * (nvrtc_version() >= (12, 9))  # A hit would hide what a compile does.
    _, program = nvrtc.nvrtcCreateProgram(COPY.encode(), b"other.cu", 0, [], [])
    assert not nvrtc.nvrtcCompileProgram(program, len(flags), list(flags))[0]
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    nvrtc.nvrtcDestroyProgram(program)
    return bytes(ptx + log)


@pytest.mark.parametrize("target", ["ptx", "cubin"])
def test_restrict_reaches_no_later_compile(uncached, target):
    plain = build(COPY, target).code
    assert build(COPY, target, restrict=True).code != plain
    assert build(COPY, target).code == plain


def test_another_librarys_restrict_does_not_reach_us(uncached):
    assert RESTRICTED in as_another_library(b"--restrict")
    assert RESTRICTED not in build(COPY).code


@pytest.mark.parametrize("is_replayed", [False, True], ids=["compiled", "replayed for its handle"])
def test_our_options_do_not_reach_another_library(uncached, is_replayed):
    program = Program(COPY, "c++", {"arch": "sm_80", "restrict": True, "optimization_info": "inline"})
    assert RESTRICTED in program.compile("ptx").code
    assert not is_replayed or program.handle
    later = as_another_library()
    assert RESTRICTED not in later and b"inlined" not in later


def test_remarks_reach_no_later_log(uncached):
    assert "inlined" in log_of(COPY, optimization_info="inline")
    assert log_of(COPY) == ""


def test_threads_each_get_their_own_option(uncached):
    wanted = [False, False, True] * 6
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda each: RESTRICTED in build(COPY, restrict=each).code, wanted)) == wanted


@pytest.mark.parametrize("unknown", [("-Xnvvm2=x",), ("-Xnvvm=-Xopt2",)], ids=["to NVRTC", "to NVVM"])
def test_an_nvrtc_that_lacks_the_clearing_flags_still_compiles(uncached, monkeypatch, unknown):
    if unknown[0].startswith("-Xnvvm=") and nvrtc.nvrtcVersion()[1] == 12:
        pytest.skip("CUDA 12 does not name the flag that NVVM refuses, and it has the real ones")
    monkeypatch.setattr(sticky_options, "CLEAR_RESTRICT", unknown)
    assert "k<int>" in build("template <class T> __global__ void k(T*) {}", names=["k<int>"]).symbol_mapping


@pytest.mark.gpu
def test_overlapping_arguments_give_the_right_sum_after_a_compile_with_restrict(device):
    source = "__global__ void twice(int* p, const int* q) { p[0] += q[0]; p[0] += q[0]; }"
    cudakit.kernel(source, restrict=True)[1, 1](cudakit.zeros(1, "i4"), cudakit.zeros(1, "i4"))
    x = cudakit.to_device(np.ones(1, "i4"))
    cudakit.kernel(source)[1, 1](x, x)
    assert x.to_numpy().item() == 4

from pathlib import Path

import pytest

from cudakit.cli import main

SOURCE = """
#include "sizes.h"
extern "C" __global__ void reverse(float* p, int n) {
    __shared__ float tile[TILE];
    tile[threadIdx.x] = p[threadIdx.x];
    __syncthreads();
    p[threadIdx.x] = tile[n - threadIdx.x];
}
template<class T> __global__ void __launch_bounds__(1024, 2) hungry(volatile T* p) {
    T a[COUNT];
    for (int i = 0; i < COUNT; i++) a[i] = p[i];
    for (int i = 0; i < COUNT; i++) p[i] = a[COUNT - 1 - i];
}
"""


@pytest.fixture
def compile_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my code").mkdir()
    Path("my code/sizes.h").write_text("#include <count.h>\n")
    Path("count.h").write_text("#define COUNT 40\n")

    def run(*arguments, source=SOURCE, encoding="utf-8"):
        Path("my code/k.cu").write_text(source, encoding=encoding)
        status = main(["compile", "my code/k.cu", "-I", ".", "-D", "TILE=256", *arguments])
        return status, *capsys.readouterr()

    return run


def test_it_prints_signatures_and_what_each_kernel_uses(compile_file):
    status, out, err = compile_file("--arch", "sm_80", "--kernel", "hungry<float>")
    lines = out.splitlines()
    assert (status, err, lines[0], lines[3]) == (
        0,
        "",
        "hungry<float>(volatile float*)",
        "reverse(float*, int)",
    )
    assert lines[1].startswith("  sm_80: 32 registers, 0 bytes of shared memory, spills ")
    assert lines[2] == "         100% occupancy with blocks of 256 threads"
    assert lines[4].endswith(" registers, 1,024 bytes of shared memory, no spills")
    assert Path("k.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("arguments", "output", "start"),
    [
        (["--arch", "compute_80"], "k.ptx", b"//"),
        (["--arch", "sm_80", "-o", "other.ptx"], "other.ptx", b"//"),
        (["--arch", "sm_80", "--arch", "sm_90"], "k.fatbin", b"\x50\xed\x55\xba"),
    ],
)
def test_the_outputs_name_chooses_its_format(compile_file, arguments, output, start):
    status, out, _ = compile_file(*arguments)
    assert status == 0 and out.count("1,024 bytes") == arguments.count("--arch")
    assert Path(output).read_bytes().startswith(start)


def test_the_ptx_for_later_gpus_is_not_tied_to_one(compile_file, monkeypatch):
    from cudakit.bindings import nvfatbin

    added = []
    monkeypatch.setattr(nvfatbin, "add_ptx", lambda handle, ptx, *_: added.append(ptx))
    assert compile_file("--arch", "sm_90a", "--arch", "sm_90")[0] == 0
    assert b".target sm_90\n" in added[0]


def test_it_uses_nvrtc_on_the_cpu_device_too(compile_file, monkeypatch):
    monkeypatch.setenv("CUDAKIT_DEVICE", "cpu")
    assert "registers" in compile_file("--arch", "sm_80")[1]


def test_warnings_go_to_standard_error(compile_file):
    status, out, err = compile_file("--arch", "sm_80", source="#warning careful\n__global__ void k() {}")
    assert status == 0 and "careful" in err and "ptxas" not in out + err


def test_a_compile_error_prints_the_message_and_keeps_the_old_output(compile_file):
    Path("k.cubin").write_text("old")
    status, out, err = compile_file("--arch", "sm_80", source="\n\n__global__ void k() { int x = ; }")
    assert (status, out, Path("k.cubin").read_text()) == (1, "", "old")
    assert err.startswith("my code/k.cu(3): error")


@pytest.mark.parametrize(
    ("arguments", "encoding", "message"),
    [
        (["--arch", "sm_80", "-o", "k.exe"], "utf-8", "end k.exe with one of"),
        (["--arch", "sm_80", "--arch", "sm_90", "-o", "k.ptx"], "utf-8", "only a .fatbin"),
        (["--arch", "sm_80", "-o", "absent/k.ptx"], "utf-8", "No such file"),
        (["--arch", "sm_12"], "utf-8", "architecture"),
        (["--arch", "sm_10"], "utf-8", "sm_75, sm_80, sm_86"),
        (["--arch", "sm_80a"], "utf-8", "sm_75, sm_80, sm_86"),
        (["--arch", "sm_80"], "utf-16", "UTF-16"),
    ],
)
def test_bad_input_is_explained(compile_file, arguments, encoding, message):
    status, _, err = compile_file(*arguments, encoding=encoding)
    assert status == 1 and message in err

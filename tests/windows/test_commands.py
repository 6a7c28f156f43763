import ctypes
import json
import subprocess
import sys

import pytest


def test_doctor_finds_everything_and_runs_its_kernel(command, wheels):
    done = command("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["compiled"], report["launched"]) == (0, True, True), report["findings"]
    assert report["driver"]["path"].lower() == r"c:\windows\system32\nvcuda.dll"
    found = {
        part["name"]
        for part in report["libraries"] + report["headers"]
        if str(wheels) in (part["path"] or "")
    }
    assert found >= {"nvrtc", "nvJitLink", "nvvm", "nvfatbin", "cudart", "cudss", "runtime", "crt", "cccl"}


def test_doctor_with_no_driver_compiles_and_gives_advice(command, wheels):
    done = command("doctor", WITHOUT_A_DRIVER="1")
    assert done.returncode == 1
    assert all(text in done.stdout for text in (str(wheels), "WSL", "Kernels compile, but cannot run."))


def test_the_cpu_device_names_wsl(command):
    done = command("demo", CUDAKIT_DEVICE="cpu")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "WSL" in done.stderr


def test_run_serves_the_references_names_to_a_script_and_its_children(command, tmp_path):
    (script := tmp_path / "mon script é.py").write_text(
        """
import multiprocessing, sys
from cuda.bindings import nvrtc
from cuda.core import Program

def compile_one():
    program = Program("__global__ void k() {}", "c++", {"arch": "sm_90"})
    return Program.__module__.split(".")[0], program.compile("ptx").code

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        package, ptx = pool.apply(compile_one)
    print(package, b".entry" in ptx, nvrtc.nvrtcVersion()[1], sys.argv[1:], input())
    sys.exit(7)
"""
    )
    arguments = ["two words", 'a "quote"', "é & %PATH%", "", "back\\"]
    done = command("run", str(script), *arguments, input="typed\n")
    assert (done.stdout, done.stderr, done.returncode) == (f"cudakit True 13 {arguments} typed\n", "", 7)


def test_run_passes_on_the_status_of_a_crash(command):
    assert (
        command("run", "-c", "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)").returncode
        == 0xC0000005
    )


def test_killing_run_ends_its_program():
    # The launcher of a virtual environment would end it too, so this goes round that.
    start = f"import sys; sys.path = {sys.path!a}; from cudakit.cli import main; main()"
    program = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
    line = [sys._base_executable, "-c", start, "run", "-c", program]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        synchronize, kernel32 = 0x100000, ctypes.windll.kernel32
        child = kernel32.OpenProcess(synchronize, False, int(process.stdout.readline()))
        process.kill()
    assert kernel32.WaitForSingleObject(child, 30_000) == 0


@pytest.mark.parametrize("suffix", [".cubin", ".ptx", ".fatbin"])
def test_compile_writes_each_format(command, tmp_path, suffix):
    (source := tmp_path / "日本 é.cu").write_bytes(
        b"\xef\xbb\xbf__global__ void fill(long* out) {\r\n *out = 1;\r\n}\r\n"
    )
    done = command(
        "compile",
        str(source),
        "--arch",
        "sm_90",
        "-o",
        str(source.with_suffix(suffix)),
        PYTHONIOENCODING="ascii",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "fill(long*)" in done.stdout
    marks = {".cubin": b"\x7fELF", ".ptx": b".entry _Z4fillPl", ".fatbin": b"\x50\xed\x55\xba"}
    assert marks[suffix] in source.with_suffix(suffix).read_bytes()


def test_check_starts_the_sanitizer_itself_and_not_its_batch_file(monkeypatch, tmp_path):
    from cudakit import cli
    from cudakit.cli import _check
    from cudakit.pathfinder import _installs

    for name in ("bin/compute-sanitizer.bat", "compute-sanitizer/compute-sanitizer.exe"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    monkeypatch.setattr(_installs, "get_cuda_path_or_home", lambda: str(tmp_path))
    monkeypatch.setattr(_check, "become", lambda line, environment: sys.exit(line[0]))
    with pytest.raises(SystemExit, match=r"compute-sanitizer\.exe"):
        cli.main(["check", "-m", "pytest"])

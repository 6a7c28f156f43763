import os
import shutil
import subprocess
import sys

import pytest

from cudakit import pathfinder
from cudakit.cli import main
from cudakit.pathfinder._toolkit import toolkit

PROGRAM = '''
import sys
import cudakit

fill = cudakit.kernel("""
__global__ void fill(float* p) {
    p[threadIdx.x] = 1;
}""")
x = ARRAY
fill[1, int(sys.argv[1])](x)
cudakit.core.Device().sync()
print("ran as", __name__, *sys.argv[2:])
'''
OURS = "cudakit.zeros(128, 'float32')"
TORCHS = "__import__('torch').zeros(128, device='cuda')"
CUPYS = "[__import__('cupy').zeros(100, 'float32'), __import__('cupy').zeros(127, 'float32')][1]"


@pytest.fixture
def sanitizer(device):
    """Its path, or None on the CPU device, which has checks of its own."""
    if os.environ.get("CUDAKIT_DEVICE") == "cpu":
        return None
    tool = pathfinder.find_nvidia_binary_utility("compute-sanitizer") or shutil.which("compute-sanitizer")
    return tool or pytest.skip("needs compute-sanitizer")


@pytest.fixture
def run(tmp_path, sanitizer):
    def run(array, *words, command=(sys.executable, "-m", "cudakit", "check")):
        (tmp_path / "program.py").write_text(PROGRAM.replace("ARRAY", array))
        done = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True, timeout=100)
        if "Device not supported" in done.stdout:
            pytest.skip("compute-sanitizer does not support this machine")
        return done.returncode, done.stdout + done.stderr

    return run


def test_a_correct_program_is_clean(run):
    status, output = run(OURS, "-m", "program", "128", "--tool", "x")
    assert status == 0 and "ran as __main__ --tool x" in output, output


@pytest.mark.parametrize(
    ("array", "threads"),
    [
        (OURS, "129"),
        pytest.param(TORCHS, "129", marks=pytest.mark.gpu),
        pytest.param(CUPYS, "128", marks=pytest.mark.gpu),
    ],
    ids=["ours", "torch", "cupy"],
)
def test_an_overrun_by_one_element_is_named_by_its_line(run, array, threads, request):
    if array != OURS:
        pytest.importorskip(request.node.callspec.id)
    status, output = run(array, "program.py", threads)
    assert status != 0 and "fill" in output and (".cu:3" in output or "default_program:3" in output), output


@pytest.mark.gpu
def test_a_launch_makes_no_failing_driver_call(run, sanitizer):
    status, output = run(
        OURS, "program.py", "128", command=(sanitizer, "--report-api-errors=all", sys.executable)
    )
    assert status == 0 and "ERROR SUMMARY: 0 errors" in output, output


def test_a_missing_tool_gives_its_install_command(monkeypatch, capsys):
    monkeypatch.setattr(type(toolkit()), "find", lambda *_, **__: None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CUDAKIT_DEVICE", raising=False)
    assert main(["check", __file__]) == 1
    assert "pip install nvidia-cuda-sanitizer-api" in capsys.readouterr().err
    assert main(["check", "missing.py"]) == 1
    assert "no file named missing.py" in capsys.readouterr().err

"""Runs pytest on a user's tests, in a process of its own."""

import os
import re
import subprocess
import sys

import pytest

USERS_TESTS = '''
import os
import numpy as np, pytest, cudakit

fill = cudakit.kernel("__global__ void fill(int* x, int value) { x[threadIdx.x] = value; }")
crash = cudakit.kernel("__global__ void crash() { __trap(); }")

def test_device(cudakit_device):
    print("device:", cudakit_device, os.environ.get("CUDAKIT_CHECK"))

@pytest.mark.needs_gpu
def test_marked():
    pass

def test_suspect_argument():
    fill[1, 4](cudakit.zeros(4, np.int32), 3_000_000_000)

def test_host_function():
    cudakit.kernel("int one() { return 1; } __global__ void k() { one(); }")[1, 1]()

def test_fault_with_no_sync():
    crash[1, 1]()

def test_fault_and_failure():
    crash[1, 1]()
    assert False

def test_afterwards():
    x = cudakit.zeros(4, np.int32)
    fill[1, 4](x, 7)
    assert x.to_numpy().tolist() == [7] * 4

def test_volatile_warp():
    cudakit.kernel("""__global__ void k(int* x) {
        __shared__ volatile int s[32];
        s[threadIdx.x] = 1;
        x[threadIdx.x] = s[threadIdx.x ^ 1];
    }""")[1, 32](cudakit.empty(32, np.int32))
'''


@pytest.fixture
def run_pytest(tmp_path):
    def run(*options, **variables):
        """Returns what was printed, and each test's outcome."""
        (tmp_path / "test_mine.py").write_text(USERS_TESTS)
        environment = {
            name: text for name, text in os.environ.items() if name not in ("CUDAKIT_DEVICE", "CUDAKIT_CHECK")
        }
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-v",
            "-rP",
            "--strict-markers",
            "-pno:hypothesispytest",
            *options,
        ]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True
        )
        return done.stdout + done.stderr, dict(
            re.findall(r"::test_(\w+) (PASSED|FAILED|SKIPPED|ERROR)", done.stdout)
        )

    return run


@pytest.mark.cpu
def test_on_the_cpu_device_each_mistake_fails_its_own_test(run_pytest):
    printed, outcomes = run_pytest("--cudakit=cpu")
    assert outcomes == {
        "device": "PASSED",
        "marked": "SKIPPED",
        "suspect_argument": "FAILED",
        "host_function": "FAILED",
        "fault_with_no_sync": "FAILED",
        "fault_and_failure": "FAILED",
        "afterwards": "PASSED",
        "volatile_warp": "PASSED",
    }
    for words in [
        "device: cpu 1",
        "KernelArgumentWarning",
        "would not compile for a GPU",
        "__trap() was called",
    ]:
        assert words in printed
    assert re.search(r"CUDAWarning: kernel 'k' at \S+:4: .* no __syncwarp\(\)", printed)


@pytest.mark.cpu
def test_unasked_it_changes_nothing(run_pytest):
    printed, outcomes = run_pytest("-k", "device or marked or suspect", CUDAKIT_DEVICE="cpu")
    assert outcomes == dict.fromkeys(["device", "marked", "suspect_argument"], "PASSED")
    assert "device: cpu None" in printed


@pytest.mark.cpu
def test_with_no_gpu_auto_takes_the_cpu_device_and_gpu_refuses(run_pytest):
    assert "device: cpu 1" in run_pytest("--cudakit=auto", "-k", "device", CUDA_VISIBLE_DEVICES="")[0]
    printed, outcomes = run_pytest("--cudakit=gpu", CUDA_VISIBLE_DEVICES="")
    assert "--cudakit=gpu found no GPU" in printed and not outcomes


@pytest.mark.gpu
def test_on_a_gpu_a_fault_fails_its_test_and_ends_the_run(run_pytest):
    printed, outcomes = run_pytest("--cudakit=auto")
    assert "device: cuda" in printed and "left the GPU's context unusable" in printed
    assert (outcomes["marked"], outcomes["suspect_argument"]) == ("PASSED", "FAILED")
    assert list(outcomes.items())[-1] == ("fault_with_no_sync", "FAILED")


def test_a_wrong_toolkit_is_a_usage_error(tmp_path):
    variables = os.environ | {"CUDAKIT_TOOLKIT": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "--cudakit=cpu"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "holds no NVRTC" in done.stderr

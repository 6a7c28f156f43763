"""Decides which tests this machine can run, and gives them a device."""

import ctypes
import enum
import functools
import numbers
import os
import subprocess
import sys
import textwrap

import numpy
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Otherwise the first process to use JAX takes most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Inductor's trials of the CPU's vector instructions take longer than all that the tests have it compile.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")
ON_CPU = os.environ.get("CUDAKIT_DEVICE") == "cpu"


@functools.cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def reason_to_skip(marks):
    if ON_CPU:
        if "gpu" in marks:
            return "needs a real GPU"
        return "needs NVIDIA's cubins: unset CUDAKIT_DEVICE" if "nvidia_compiler" in marks else None
    if "cpu" in marks:
        return "needs CUDAKIT_DEVICE=cpu"
    if marks & {"gpu", "device"} and not has_gpu():
        return "needs a real GPU" if "gpu" in marks else "needs a GPU or CUDAKIT_DEVICE=cpu"
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "device" in item.fixturenames or item.get_closest_marker("cpu"):
            item.add_marker("device")
        if reason := reason_to_skip({mark.name for mark in item.iter_markers()}):
            item.add_marker(pytest.mark.skip(reason=reason))


def spelled(value):
    """A value as one would write it, without the addresses that differ between xdist's workers."""
    if isinstance(value, numpy.uint64):  # It may be an address.
        return "uint64"
    if spelling := getattr(value, "spelling", None):  # A kernel's parameter
        return spelling
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {spelled(each)}" for name, each in value.items()) + "}"
    if isinstance(value, tuple | list):
        return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(map(spelled, value)))
    if isinstance(value, numpy.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    if isinstance(value, str | bytes | numbers.Number | numpy.generic | numpy.dtype | enum.Enum | None):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)


def pytest_make_parametrize_id(val):
    """Names the cases that pytest would only number."""
    is_named = isinstance(val, str | bytes | int | float | complex | enum.Enum | None)
    return None if is_named else ascii(spelled(val))[1:-1][:60]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def device():
    from cudakit.core import Device

    device = Device(0)
    device.set_current()
    return device


@pytest.fixture
def stream(device):
    with device.create_stream() as stream:
        yield stream


@pytest.fixture
def device_runtime():
    """For a test whose kernel launches another."""
    from cudakit import pathfinder

    try:
        pathfinder.find_static_lib("cudadevrt")
    except pathfinder.StaticLibNotFoundError:
        pytest.skip("needs libcudadevrt.a, which NVIDIA's wheels lack before CUDA 12.9")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def run_python():
    """Runs a program in a new interpreter. Keywords set its environment variables; None unsets one."""

    def run(program, *, check=True, **variables):
        environment = {name: str(text) for name, text in (os.environ | variables).items() if text is not None}
        command = [sys.executable, "-c", textwrap.dedent(program)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run

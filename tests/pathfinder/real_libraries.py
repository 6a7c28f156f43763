"""Installs NVIDIA's real libraries, loads each one and asks its version.

This downloads gigabytes, so it runs only through `make test-libraries`. Each install is deleted after use.
"""

import ast
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

WHEELS = {
    "nvrtc": ("nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"),
    "nvJitLink": ("nvidia-nvjitlink-cu12", "nvidia-nvjitlink"),
    "cublas": ("nvidia-cublas-cu12", "nvidia-cublas"),
    "cufft": ("nvidia-cufft-cu12", "nvidia-cufft"),
    "cusparse": ("nvidia-cusparse-cu12", "nvidia-cusparse"),
    "nccl": ("nvidia-nccl-cu12", "nvidia-nccl-cu13"),
    "cudss": ("nvidia-cudss-cu12", "nvidia-cudss-cu13"),
}

ASK_VERSION = """
import ctypes, sys
from cudakit.pathfinder import load_nvidia_dynamic_lib

name = {name!r}
sys.path = [entry for entry in sys.path if "site-packages" not in entry]  # Hides the tests' own wheels.
loaded = load_nvidia_dynamic_lib(name)
library = ctypes.CDLL(None, handle=loaded._handle_uint)
major, minor = ctypes.c_int(), ctypes.c_int()
if name == "nccl":
    assert library.ncclGetVersion(ctypes.byref(major)) == 0
    major.value, minor.value = divmod(major.value // 100, 100)
elif name in ("nvrtc", "nvJitLink"):
    assert library[name + "Version"](ctypes.byref(major), ctypes.byref(minor)) == 0
else:
    for index, part in enumerate((major, minor)):
        assert library[name + "GetProperty"](index, ctypes.byref(part)) == 0
mapped = {{line.split()[-1] for line in open("/proc/self/maps") if "/libcu" in line or "/libnv" in line}}
print((f"{{major.value}}.{{minor.value}}.", loaded.found_via, [loaded.abs_path, *mapped]))
"""


def ask_version(run_python, name, folder, **variables):
    """The library's version and origin, once it and all that it pulled in are seen to lie in `folder`."""
    version, found_via, paths = ast.literal_eval(
        run_python(ASK_VERSION.format(name=name), **variables).stdout
    )
    assert [path for path in paths if not path.startswith(str(folder)) and "libcuda.so" not in path] == []
    return version, found_via


@pytest.fixture(scope="module", params=[12, 13])
def wheels(request):
    names = {name: pair[request.param - 12] for name, pair in WHEELS.items()}
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-cache-dir", "--no-deps", "--target", folder]
        subprocess.run([sys.executable, "-m", *install, *names.values()], check=True)
        yield Path(folder), names


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheels_library_loads_and_reports_the_wheels_version(run_python, wheels, name):
    folder, names = wheels
    version, found_via = ask_version(run_python, name, folder, PYTHONPATH=folder, CUDAKIT_TOOLKIT=None)
    assert found_via == "site-packages"
    assert list(folder.glob(f"{names[name].replace('-', '_')}-{version}*.dist-info")), version


@pytest.fixture(scope="module", params=[12, 13])
def conda_environment(request):
    if not (conda := shutil.which("micromamba") or shutil.which("conda")):
        pytest.skip("needs micromamba or conda")
    packages = ["libcudss", "cuda-nvrtc", "libnvjitlink", "libcublas", "libcufft", "libcusparse", "nccl"]
    packages.append(f"cuda-version={request.param}")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONDA_PKGS_DIRS", f"{folder}/packages")
        create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([conda, *create, "--prefix", f"{folder}/environment", *packages], check=True)
        yield Path(folder, "environment")


@pytest.mark.parametrize("name", WHEELS)
def test_a_conda_library_loads_and_reports_the_packages_version(run_python, conda_environment, name):
    folder = conda_environment
    version, found_via = ask_version(run_python, name, folder, CONDA_PREFIX=folder, CUDAKIT_TOOLKIT=None)
    assert found_via == "conda"
    assert list(folder.glob(f"conda-meta/*{name.lower()}-{version}*.json")), version

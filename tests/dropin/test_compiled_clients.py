"""Extension modules that are compiled against the reference's .pxd files."""

import json
import re
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from cudakit import pathfinder

CLIENT = Path(__file__).with_name("clients") / "compiled.pyx"
LIBRARIES = ("cudla", "cufile", "driver", "nvfatbin", "nvjitlink", "nvml", "nvrtc", "nvvm", "runtime")
NAMES_OF_CAPSULES = f"""
import ctypes, importlib, importlib.util, json
name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
names = [f"cuda.bindings.cy{{library}}" for library in {LIBRARIES}]
modules = {{name: importlib.import_module(name) for name in names if importlib.util.find_spec(name)}}
found = {{f"{{m}}.{{f}}": name_of(c).decode() for m in modules for f, c in modules[m].__pyx_capi__.items()}}
print(json.dumps([found, open("/proc/self/maps").read()]))
"""


def runtime_headers():
    """The folder of CUDA's headers that declares all that the reference's .pxd files name."""
    major, minor = map(int, version("cuda-bindings").split(".")[:2])
    in_wheels = (
        Path(root, "nvidia", name, "include") for root in sys.path for name in ("cu13", "cuda_runtime")
    )
    for folder in filter(None, (*in_wheels, pathfinder.find_nvidia_header_directory("cudart"))):
        if (header := Path(folder, "cuda.h")).exists():
            number = int(re.search(rb"#define CUDA_VERSION (\d+)", header.read_bytes())[1])
            if number // 1000 == major and number % 1000 // 10 >= minor:
                return folder
    pytest.skip(
        f"the reference's .pxd files need the headers of CUDA {major}.{minor}, which are not installed"
    )


def build(source, folder):
    headers = [runtime_headers(), *map(pathfinder.find_nvidia_header_directory, ("nvrtc", "nvcc"))]
    reference = Path(next(iter(find_spec("cuda.bindings").submodule_search_locations))).parents[1]
    translated, module = folder / f"{source.stem}.cpp", folder / f"{source.stem}.so"
    cython = [sys.executable, "-m", "cython", "--cplus", "-3", f"-I{reference}", source, "-o", translated]
    subprocess.run(cython, check=True)
    includes = [f"-I{each}" for each in (sysconfig.get_path("include"), *headers) if each]
    subprocess.run(["c++", "-shared", "-fPIC", "-w", *includes, translated, "-o", module], check=True)
    return f"import sys; sys.path.append({str(folder)!r}); import {source.stem}\n"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return build(CLIENT, tmp_path_factory.mktemp("client"))


def test_each_capsule_has_the_references_name_and_no_library_is_loaded(run_python, cudakit_run):
    expected, _ = json.loads(run_python(NAMES_OF_CAPSULES).stdout)
    found, loaded = json.loads(cudakit_run("-c", NAMES_OF_CAPSULES).stdout)
    assert len(expected) > 1000 and {name: found.get(name) for name in expected} == expected
    assert not [name for name in ("libcudart", "libnvrtc", "/cuda/bindings/") if name in loaded]


def test_a_client_gets_what_it_does_from_the_reference(client, run_python, cudakit_run):
    program = client + "print(compiled.by_value(), compiled.error_name(2))"
    printed = cudakit_run("-c", program, CUDAKIT_DEVICE=None).stdout
    assert printed == run_python(program).stdout and "[1, 3, 4, 7, 16, 2]" in printed


def test_a_client_reaches_the_libraries_of_the_chosen_toolkit(client, cudakit_run):
    from cudakit.bindings import nvfatbin, nvjitlink, nvrtc, nvvm

    _, major, minor = nvrtc.nvrtcVersion()
    expected = [major, minor, *nvvm.version()], [*nvjitlink.version(), *nvfatbin.version()], major
    assert (
        cudakit_run("-c", client + "print(compiled.versions())", CUDAKIT_DEVICE=None).stdout
        == f"{expected}\n"
    )


@pytest.mark.device
def test_a_client_uses_the_device_from_several_threads(client, cudakit_run):
    program = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4, initializer=compiled.start) as pool:
    assert list(pool.map(compiled.filled, range(50))) == [bytes([value] * 4) for value in range(50)]
"""
    cudakit_run("-c", client + program)


@pytest.mark.gpu
def test_a_client_reads_the_runtimes_structs(client, cudakit_run, device):
    printed = cudakit_run("-c", client + "print(*compiled.runtime_view_of_device())").stdout
    assert printed == f"0 32 {device.properties.multiprocessor_count}\n"


def test_a_function_that_the_library_lacks_returns_a_status(client, cudakit_run):
    program = client + "compiled.start(); print(compiled.device_of_default_stream())"
    done = cudakit_run("-c", program, CUDAKIT_DEVICE="cpu", CUDAKIT_CPU_DRIVER_VERSION=12040)
    assert done.stdout == "500\n"


def test_a_library_that_cannot_be_loaded_raises_in_the_client(client, cudakit_run):
    done = cudakit_run("-c", client + "compiled.error_name(2)", check=False, CUDAKIT_DEVICE="cpu")
    assert "RuntimeError: bindings.runtime cannot run on the CPU device" in done.stderr.splitlines()[-1]

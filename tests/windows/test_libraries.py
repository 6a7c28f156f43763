"""pathfinder, with NVIDIA's real DLLs."""

import ast
import os
from pathlib import Path

import pytest

ASK = """
import ctypes
from cudakit.pathfinder import load_nvidia_dynamic_lib

name = {name!r}
loaded = load_nvidia_dynamic_lib(name)
library, major, minor = ctypes.CDLL(loaded.abs_path, handle=loaded._handle_uint), ctypes.c_int(), ctypes.c_int()
if name == "cudss":
    assert library.cudssGetProperty(0, ctypes.byref(major)) == library.cudssGetProperty(1, ctypes.byref(minor)) == 0
else:
    assert library[name + "Version"](ctypes.byref(major), ctypes.byref(minor)) == 0
modules, size, path = (ctypes.c_void_p * 500)(), ctypes.c_uint(), ctypes.create_unicode_buffer(1000)
ctypes.windll.psapi.EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
paths = []
for module in filter(None, modules):
    ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(module), path, len(path))
    paths.append(path.value)
print(ascii((f"{{major.value}}.{{minor.value}}.", loaded.found_via, paths)))
"""
COMPILE = """
from cudakit.core import Program
source = "#include <cuda_fp16.h>\\n#include <cuda/std/limits>\\n__global__ void twice(__half* x) { *x += *x; }"
print(Program(source, "c++", {"arch": "sm_90", "no_cache": True}).compile("cubin").code[:4])
"""
# The wheel of each library, and the DLLs that loading it must bring.
LIBRARIES = {
    "nvrtc": ("nvidia_cuda_nvrtc", ["nvrtc64_130_0.dll", "nvrtc-builtins64_130.dll"]),
    "nvJitLink": ("nvidia_nvjitlink", ["nvJitLink_130_0.dll"]),
    "cudss": ("nvidia_cudss_cu13", ["cudss64_*.dll", "cublas64_13.dll", "cublasLt64_13.dll"]),
}


@pytest.fixture(scope="session")
def conda(wheels, tmp_path_factory):
    """The wheels' files, where conda-forge's packages put them."""
    root, source = tmp_path_factory.mktemp("conda"), wheels / "nvidia/cu13"
    places = {path: f"bin/{path.name}" for path in source.glob("bin/**/*.dll")}
    places |= {path: path.relative_to(source) for path in source.glob("include/**/*") if path.is_file()}
    for path, place in places.items():
        (root / "Library" / place).parent.mkdir(parents=True, exist_ok=True)
        os.link(path, root / "Library" / place)
    return root


@pytest.fixture(params=["site-packages", "conda"])
def layout(request, wheels):
    """Its name in `found_via`, its root, and the environment in which it is the only one."""
    if request.param == "site-packages":
        return request.param, wheels, {}
    root = request.getfixturevalue("conda")
    return request.param, root, {"CONDA_PREFIX": root, "PYTHONPATH": None}


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_loads_with_its_dependencies(run_python, wheels, layout, name):
    (origin, root, variables), (wheel, needed) = layout, LIBRARIES[name]
    version, found_via, paths = ast.literal_eval(run_python(ASK.format(name=name), **variables).stdout)
    assert found_via == origin
    assert list(wheels.glob(f"{wheel}-{version}*.dist-info")), version
    for pattern in needed:
        (path,) = (path for path in map(Path, paths) if path.match(pattern))
        assert path.is_relative_to(root)


def test_a_program_compiles_with_the_layouts_headers(run_python, layout):
    assert run_python(COMPILE, **layout[2]).stdout == "b'\\x7fELF'\n"


def test_cuda_12s_wheels_compile_too(run_python):
    program = COMPILE + ASK.format(name="nvrtc")
    compiled, answer = run_python(program, CUDAKIT_TOOLKIT=12).stdout.splitlines()
    assert (compiled, ast.literal_eval(answer)[0]) == ("b'\\x7fELF'", "12.9.")


def test_nvrtc_that_other_code_has_loaded_gets_its_builtins_and_its_siblings_load(run_python, wheels):
    (nvrtc,) = wheels.glob("nvidia/cu13/bin/*/nvrtc64_130_0.dll")
    first = f"import ctypes; ctypes.CDLL({str(nvrtc)!a})"
    compiled, answer = run_python(first + COMPILE + ASK.format(name="cudss")).stdout.splitlines()
    assert (compiled, ast.literal_eval(answer)[1]) == ("b'\\x7fELF'", "site-packages")


def test_a_library_whose_dependency_is_missing_names_the_wheel(run_python, wheels, tmp_path):
    (cudss,) = wheels.glob("nvidia/cu13/bin/**/cudss64_*.dll")
    (tmp_path / "Library/bin").mkdir(parents=True)
    os.link(cudss, tmp_path / "Library/bin" / cudss.name)
    done = run_python(ASK.format(name="cudss"), check=False, CONDA_PREFIX=tmp_path, PYTHONPATH=None)
    assert "does not load" in done.stderr
    assert "pip install nvidia-cublas" in done.stderr

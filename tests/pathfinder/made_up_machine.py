"""A machine made of folders and tiny libraries, on which a new interpreter searches."""

import ast
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import cudakit

# The new interpreter sees cudakit through this folder, and so none of the wheels installed beside it.
SCRATCH = tempfile.TemporaryDirectory()
Path(SCRATCH.name, "cudakit").symlink_to(Path(cudakit.__file__).parent)

# Hides this machine's own CUDA: its loader path, its standard folders and its driver.
PRELUDE = """
import os, sys
from cudakit.pathfinder import *
from cudakit.pathfinder import _platform
from cudakit.pathfinder._headers import kernel_header_sets
if tag := os.environ.get("WINDOWS"):
    _platform.host = _platform.Windows(tag)
    _platform.host.loaded_path = lambda filename: None
else:
    _platform.host.loader_folders = lambda: list(filter(None, os.environ["LD_LIBRARY_PATH"].split(":")))
    _platform.host.standard_roots = lambda: _platform.newest_first("usr/local")
sys.prefix = os.getcwd()
def load(name): return os.path.relpath(load_nvidia_dynamic_lib(name).abs_path)
def locate(name): return os.path.relpath(locate_nvidia_dynamic_lib(name).abs_path)
def headers(): return [s.folder and os.path.relpath(s.folder) for s in kernel_header_sets()]
def mapped(): return sorted({os.path.relpath(l.split(None, 5)[-1].strip()) for l in open("/proc/self/maps")
                             if os.getcwd() in l})
def error(function, *arguments):
    try: function(*arguments)
    except Exception as caught: return f"{type(caught).__name__}: {caught}".replace(os.getcwd() + "/", "")
"""


@functools.cache
def built(soname, code, needs):
    output = Path(tempfile.mkdtemp(dir=SCRATCH.name), soname)
    linked = [built(name, "", ()) for name in needs]
    command = ["c++", "-shared", "-nostdlib", "-fPIC", f"-Wl,-soname,{soname},--no-as-needed", *linked]
    subprocess.run([*command, "-o", output, "-xc", "-"], input=code.encode(), check=True)
    return output


def version_function(name, version):
    major, minor = version.split(".")
    return f"int {name}(int* major, int* minor) {{ *major = {major}; *minor = {minor}; return 0; }}"


class Machine:
    def __init__(self, root):
        self.root = root
        self.driver(None)
        (root / "site").mkdir()

    def files(self, *paths, text=""):
        for path in map(self.root.joinpath, paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)

    def library(self, path, code="", needs=(), soname=None):
        self.files(path)
        shutil.copy(built(soname or Path(path).name, code, tuple(needs)), self.root / path)

    def nvrtc(self, folder, version):
        self.library(f"{folder}/libnvrtc.so.{version[:2]}", version_function("nvrtcVersion", version))
        self.library(f"{folder}/libnvrtc-builtins.so.{version}")

    def driver(self, version):
        if version:
            code = f"int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}"
            self.library("driver/libcuda.so.1", code)
        else:
            self.files("driver/libcuda.so.1", text="An invalid file stops the loader before a real driver.")

    def wheels_13(self, site="site", version="13.0"):
        self.nvrtc(f"{site}/nvidia/cu13/lib", version)
        self.library(
            f"{site}/nvidia/cu13/lib/libnvJitLink.so.13", version_function("nvJitLinkVersion", version)
        )
        self.include(f"{site}/nvidia/cu13/include", cccl="cccl/")

    def wheels_12(self, site="site", version="12.4"):
        self.nvrtc(f"{site}/nvidia/cuda_nvrtc/lib", version)
        code = version_function("nvJitLinkVersion", version)
        self.library(f"{site}/nvidia/nvjitlink/lib/libnvJitLink.so.12", code)
        self.files(
            f"{site}/nvidia/cuda_runtime/include/cuda_runtime.h",
            f"{site}/nvidia/cuda_nvcc/include/crt/host_defines.h",
            f"{site}/nvidia/cuda_cccl/include/cuda/std/version",
        )

    def toolkit(self, root, version):
        target = f"{root}/targets/{'sbsa' if os.uname().machine == 'aarch64' else 'x86_64'}-linux"
        self.nvrtc(f"{target}/lib", version)
        self.library(f"{target}/lib/libcudart.so.{version[:2]}")
        self.library(f"{root}/nvvm/lib64/libnvvm.so.4")
        self.include(f"{target}/include", cccl="cccl/" if version >= "13" else "")
        return target

    def include(self, folder, cccl):
        names = ("cuda_runtime.h", "crt/host_defines.h", f"{cccl}cuda/std/version")
        self.files(*(f"{folder}/{name}" for name in names))

    def ask(self, expression, *, first="", path=("site",), loader=(), **variables):
        """The value of an expression in a new interpreter, which sees only this machine's folders."""
        environment = {
            "PYTHONPATH": os.pathsep.join([SCRATCH.name, *(str(self.root / entry) for entry in path)]),
            "LD_LIBRARY_PATH": ":".join(str(self.root / entry) for entry in ("driver", *loader)),
            **variables,
        }
        command = [sys.executable, "-S", "-c", f"{PRELUDE}\n{first}\nprint(ascii(({expression})))"]
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return ast.literal_eval(done.stdout)


@pytest.fixture
def machine(tmp_path):
    root = tmp_path.resolve() / "a machiné"
    return Machine(root)

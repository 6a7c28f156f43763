"""Short ways to compile, and sources that several test modules use."""

import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cudakit.core import ObjectCode, Program, ProgramOptions
from cudakit.pathfinder import find_nvidia_header_directory

STORE = 'extern "C" __global__ void store(float* out, int n) { *out = n; }'
CALLER = (
    '__device__ float triple(float); extern "C" __global__ void store(float* p, int n) { *p = triple(n); }'
)
CALLEE = "__device__ float triple(float a) { return 3 * a; }"

NVVM_HEAD = """
target triple = "nvptx64-unknown-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!9}
!9 = !{i32 2, i32 0, i32 3, i32 1}
"""  # noqa: E501


def nvvm_kernel(body, declarations=""):
    """NVVM IR of `k(float* out, float x)`, whose body computes %result."""
    return f"""{NVVM_HEAD}
{declarations}
define void @k(float* %out, float %x) {{
  {body}
  store float %result, float* %out
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{void (float*, float)* @k, !"kernel", i32 1}}
"""


def build(source, target="ptx", names=(), *, code_type="c++", logs=None, cache=None, **options):
    program = Program(source, code_type, ProgramOptions(**{"arch": "sm_80", **options}))
    return program.compile(target, names, logs, cache=cache)


def log_of(source, target="ptx", **options):
    logs = io.StringIO()
    build(source, target, logs=logs, **options)
    return logs.getvalue()


def signature(code, name):
    """What a launch of this kernel would be checked against. It needs no device."""
    symbol = code._mapped(name)
    return code._signature(symbol if symbol in code._contents().kernels else code._resolve(symbol))


def spellings(code, name):
    return [parameter.spelling for parameter in signature(code, name).parameters]


def nvrtc_version():
    from cudakit.bindings import nvrtc

    return nvrtc.nvrtcVersion()[1:]


def needs_nvrtc(*version):
    if nvrtc_version() < version:
        pytest.skip(f"needs NVRTC {version[0]}.{version[1]}")


def needs_nvjitlink(*version):
    from cudakit.bindings import nvjitlink

    if nvjitlink.version() < version:
        pytest.skip(f"needs nvJitLink {version[0]}.{version[1]}")


def needs_cub():
    header = Path(find_nvidia_header_directory("cccl"), "cub", "util_type.cuh")
    if b"#include <iostream>" in header.read_bytes():
        pytest.skip("the CUB of CUDA 12.4 includes host headers, so only nvcc compiles it")


def run_tool(name, *arguments, **keywords):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    return subprocess.run(
        [name, *arguments], check=True, stdout=subprocess.PIPE, text=True, **keywords
    ).stdout


def nvcc_major():
    return int(re.search(r"release (\d+)", run_tool("nvcc", "--version"))[1])


def as_object_and_library(path):
    """A host object file, and a static library of it, each by its path and as bytes."""
    library = path.with_suffix(".a")
    run_tool("ar", "rcs", library, path)
    files = (ObjectCode.from_object, path), (ObjectCode.from_library, library)
    return [wrap(given) for wrap, file in files for given in (file, file.read_bytes())]


def reference():
    if os.environ.get("CUDAKIT_TOOLKIT"):
        pytest.skip("the reference would not use the toolkit that CUDAKIT_TOOLKIT chooses")
    return pytest.importorskip("cuda.core", reason="needs the reference")

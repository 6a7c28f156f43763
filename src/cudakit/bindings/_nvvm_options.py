"""Asks the installed NVVM whether it knows some options."""

from __future__ import annotations

from cudakit import pathfinder
from cudakit.bindings import nvvm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# CUDA 12.4 takes the data layout only in this long form.
_EMPTY_MODULE = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128\
-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 %d, i32 %d, i32 %d, i32 %d}
"""


def check_nvvm_compiler_options(options: Sequence[str]) -> bool:
    """Whether NVVM compiles an empty module with these options. False if NVVM is not installed."""
    options = [options] if isinstance(options, str) else list(options)
    try:
        program = nvvm.create_program()
    except pathfinder.DynamicLibNotFoundError:
        return False
    try:
        module = (_EMPTY_MODULE % nvvm.ir_version()).encode()
        nvvm.add_module_to_program(program, module, len(module), "empty")
        nvvm.compile_program(program, len(options), options)
    except nvvm.nvvmError:
        return False
    finally:
        nvvm.destroy_program(program)
    return True

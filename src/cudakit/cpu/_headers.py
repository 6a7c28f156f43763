"""The headers that kernels include: ours, NVIDIA's where they are installed, and stand-ins for the simple ones."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from cudakit.pathfinder import _headers as nvidia

INCLUDE = Path(__file__).parent / "include"

_IN_THE_PRELUDE = (
    "crt/host_config.h crt/host_defines.h cuda_runtime.h device_atomic_functions.h device_functions.h "
    "device_launch_parameters.h math_functions.h surface_indirect_functions.h texture_indirect_functions.h "
    "vector_functions.h vector_types.h cuda_device_runtime_api.h"
)
_FOR_HOST_CODE = "builtin_types.h cuda.h cuda_runtime.h cuda_runtime_api.h surface_types.h texture_types.h"
_LIKE_THE_HOSTS = (
    "array bit cassert cfloat climits cmath complex concepts cstddef cstdint cstdlib functional "
    "initializer_list limits numbers optional span tuple type_traits utility"
)
_CONSTANTS = {
    "INF": "__builtin_inf()",
    "NAN": '__builtin_nan("")',
    "ZERO": "0.0",
    "ONE": "1.0",
    "PI": "cudakit::pi",
    "PIO2": "cudakit::pi / 2",
    "PIO4": "cudakit::pi / 4",
    "SQRT_TWO": "cudakit::root_two",
    "SQRT_HALF": "cudakit::root_two / 2",
    "SQRT_2OPI": "cudakit::root_two / cudakit::root_pi",
    "L2E": "1.4426950408889634074",
    "LN2": "0.69314718055994530942",
}
_STD_ALIAS = "namespace std {}\nnamespace cuda { namespace std = ::std; }"


def _hiding(macros: str, lines: str) -> str:
    pushes = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in macros.split())
    return pushes + lines + "".join(f'\n#pragma pop_macro("{name}")' for name in macros.split())


def _as_nvcc(name: str) -> str:
    return _hiding("__CUDACC_RTC__ __NVCC__", f"#define __NVCC__ 1\n#include_next <{name}>")


# Under NVRTC these headers rely on its built-in declarations, so we include them as if we were nvcc.
_AS_FOR_NVCC = (
    "cuda_awbarrier.h cuda_awbarrier_primitives.h cuda_pipeline.h cuda_pipeline_primitives.h "
    "cuda_fp4.h cuda_fp6.h cuda_fp8.h cuda_tf32.h"
)
_CCCLS_FIRST = "cuda/std/__cccl/compiler.h"
# CCCL believes that it is being compiled by nvcc, which includes these headers implicitly.
_FOR_CCCL = (
    "#define CCCL_DISABLE_CTK_COMPATIBILITY_CHECK\n#include <math.h>\n#include <new>\n#include <utility>\n"
)
# It would also include NVTX, which comes with torch, and whose host code does not link into a checked kernel.
_FOR_CCCL += "#ifndef NVTX_DISABLE\n#define NVTX_DISABLE\n#endif\n"
_FOR_CCCL += _hiding("__CUDACC__ __CUDACC_RTC__", "#include_next <cuda_runtime.h>")
_REPLACEMENTS = {
    **dict.fromkeys(_IN_THE_PRELUDE.split(), ""),
    **{
        f"cooperative_groups/{name}.h": "#include <cooperative_groups.h>"
        for name in ("memcpy_async", "reduce", "scan")
    },
    **{name: f"#include <cuda_bf16.h>\n{_as_nvcc(name)}" for name in _AS_FOR_NVCC.split()},
    "cuda_runtime_api.h": _hiding("__CUDACC__ __CUDACC_RTC__", "#include_next <cuda_runtime_api.h>"),
    _CCCLS_FIRST: f"#pragma once\n{_FOR_CCCL}\n{_as_nvcc(_CCCLS_FIRST)}",
}
_HOSTS_LIBRARY = {f"cuda/std/{name}": f"#include <{name}>\n{_STD_ALIAS}" for name in _LIKE_THE_HOSTS.split()}
# These serve where NVIDIA's headers are not installed.
_FALLBACKS = {
    **dict.fromkeys(_FOR_HOST_CODE.split(), ""),
    "math_constants.h": "\n".join(
        f"#define CUDART_{name} ({value})\n#define CUDART_{name}_F float({value})"
        for name, value in _CONSTANTS.items()
    ),
}

# NVRTC has these built in. They are slow to parse, so each is included only if the source matches its
# pattern.
_BUILT_INTO_NVRTC = {
    "utility": r"(?<!::)std::(move|forward)\b",
    "initializer_list": r"initializer_list|\bfor\s*\([^;]*:\s*\{",
    "new": r"\bnew\s*\(",
}
# The same goes for these, except that a source with includes or token pasting gets all of them.
_OPTIONAL = {
    "cudakit/ptx.h": r"asm",
    "cudakit/simd.h": r"__v",
    "cudakit/textures.h": r"tex[123]D|surf[123]D|cudaTexture|cudaSurface",
}
_ASSERT = """
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, ""))
#endif
"""


def preamble(source: str, macros: Iterable[str], undefined_macros: Iterable[str], has_includes: bool) -> str:
    """Returns the text that goes before the source.

    The user's macros are defined after our prelude, because a macro with a name such as T would break it.
    """
    lines, macros = ["#include <cudakit/prelude.h>"], list(macros)
    text = " ".join([source, *macros])
    lines += [
        f"#include <{header}>"
        for header, use in _OPTIONAL.items()
        if has_includes or re.search(f"include|##|{use}", text)
    ]
    lines += [f"#include <{header}>" for header, use in _BUILT_INTO_NVRTC.items() if re.search(use, source)]
    for macro in macros:
        name, is_given, value = macro.partition("=")
        lines.append(f"#define {name} {value if is_given else 1}")
    lines += [f"#undef {name}" for name in undefined_macros]
    return "".join(line.replace("\n", " ") + "\n\n" for line in lines) + _ASSERT


def nvidia_folders() -> list[str]:
    """The folders of NVIDIA's headers that are installed."""
    folders = [each.folder for each in nvidia.kernel_header_sets()]
    folders.append(nvidia.find_nvidia_header_directory("curand"))
    # Leave out the C library's folder. The compiler searches it anyway, and it has to come last.
    return [folder for folder in dict.fromkeys(folders) if folder and not Path(folder, "stdint.h").exists()]


def outdated_cccl() -> str | None:
    """The folder of the installed CCCL, if it is CUDA 12.4's, which a host compiler cannot read as device code."""
    folder = nvidia.find_nvidia_header_directory("cccl")
    return folder if folder and not Path(folder, _CCCLS_FIRST).exists() else None


def search_options(scratch: Path) -> list[str]:
    """Writes the stand-ins under a folder, and returns the compiler's options that find every header."""
    replacements = _REPLACEMENTS | (_HOSTS_LIBRARY if outdated_cccl() else {})
    for folder, headers in (("replacements", replacements), ("fallbacks", _FALLBACKS | _HOSTS_LIBRARY)):
        for name, contents in headers.items():
            path = scratch / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#pragma GCC system_header\n{contents}\n")
    theirs = (f"-isystem{folder}" for folder in nvidia_folders())
    return [f"-I{INCLUDE}", f"-I{scratch}/replacements", *theirs, f"-idirafter{scratch}/fallbacks"]

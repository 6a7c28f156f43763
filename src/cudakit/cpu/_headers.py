"""The headers that kernels include: ours, stand-ins for the simple ones, and those that we lack."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

INCLUDE = Path(__file__).parent / "include"

_IN_THE_PRELUDE = (
    "builtin_types.h cuda.h cuda_device_runtime_api.h cuda_runtime.h cuda_runtime_api.h "
    "device_atomic_functions.h device_functions.h device_launch_parameters.h math_functions.h "
    "vector_functions.h vector_types.h"
)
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
_STAND_INS = {
    **dict.fromkeys(_IN_THE_PRELUDE.split(), ""),
    **{f"cooperative_groups/{name}.h": "#include <cooperative_groups.h>" for name in ("reduce", "scan")},
    **{f"cuda/std/{name}": f"#include <{name}>\n{_STD_ALIAS}" for name in _LIKE_THE_HOSTS.split()},
    "math_constants.h": "\n".join(
        f"#define CUDART_{name} ({value})\n#define CUDART_{name}_F float({value})"
        for name, value in _CONSTANTS.items()
    ),
}

# These are slow to read, so only a source that uses one gets it.
_BUILT_INTO_NVRTC = {
    "utility": r"(?<!::)std::(move|forward)\b",
    "initializer_list": r"initializer_list|\bfor\s*\([^;]*:\s*\{",
    "new": r"\bnew\s*\(",
}
_ASSERT = """
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, ""))
#endif
"""

# What the device lacks, by the names of its headers and then of its types and functions.
_LACKING_HEADERS = {
    r"cub/.+": "CUB",
    r"thrust/.+": "Thrust",
    r"mma\.h": "tensor cores (mma.h)",
    r"(cuda_)?(texture|surface)_\w+\.h": "textures and surfaces",
    r"cuda/[\w/]+|cooperative_groups/.+|cuda_\w+\.h|curand\w*\.h|cuComplex\.h": "<{}>",
}
_LACKING_NAMES = {
    r"cuda(Texture|Surface)Object_t|(tex|surf)([123]D|Cubemap)\w*": "textures and surfaces",
    r"__cluster_dims__|this_cluster|cluster_group": "thread block clusters",
    r"__cvta_\w+|__pipeline_\w+|memcpy_async|__v[a-z]+[24]|__(f|d|fmaf?)[a-z]*_r[zud]": "{}",
    r"__is(Global|Local|Constant)|__dp2a_\w+|__fns|__barrier_sync\w*|cyl_bessel_i[01]f?|r?normf": "{}",
    r"__h\w+2_mask|__hcmadd|barrier_(arrive|wait)|invoke_one\w*": "{}",
}


def preamble(source: str, macros: Iterable[str], undefined_macros: Iterable[str]) -> str:
    """What goes before the source. The user's macros follow our prelude, which one named T would break."""
    lines = ["#include <cudakit/prelude.h>"]
    lines += [f"#include <{header}>" for header, use in _BUILT_INTO_NVRTC.items() if re.search(use, source)]
    for macro in macros:
        name, is_given, value = macro.partition("=")
        lines.append(f"#define {name} {value if is_given else 1}")
    lines += [f"#undef {name}" for name in undefined_macros]
    return "".join(line.replace("\n", " ") + "\n\n" for line in lines) + _ASSERT


def write_stand_ins(folder: Path) -> None:
    for name, contents in _STAND_INS.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents + "\n")


def lacking_header(name: str) -> str | None:
    """What an include that was not found stands for, if it is a part of CUDA."""
    return _look_up(_LACKING_HEADERS, [name])


def lacking_library(path: str) -> str | None:
    """The library that a header belongs to, if it cannot work here although the include path has it."""
    match = re.search(r"/(cub/.+\.cuh|thrust/.+\.h)$", path)
    return lacking_header(match[1]) if match else None


def lacking_name(message: str) -> str | None:
    """The part of CUDA that a compiler's message names, if the device lacks it."""
    return _look_up(_LACKING_NAMES, re.findall(r"\w+", message))


def _look_up(table: dict[str, str], names: list[str]) -> str | None:
    found = (
        part.format(name) for pattern, part in table.items() for name in names if re.fullmatch(pattern, name)
    )
    return next(found, None)

"""Which library headers a file's device code needs, and the names that nvcc gives it unasked."""

from __future__ import annotations

import re
from collections.abc import Set

_ALWAYS_KEPT = re.compile(
    r"(cuda|cudakit|cute|cutlass|nv)/.*|c(assert|float|limits|math|stddef|stdint|stdio|stdlib|string)"
    r"|(assert|float|limits|math|stddef|stdint|stdio|stdlib|string|math_constants|vector_types|vector_functions)\.h"
    r"|cuda(_(runtime(_api)?|fp\d+|bf16|tf32|pipeline\w*|awbarrier\w*))?\.h"
)
# These are slow to compile, or one of the devices lacks them. Each is kept if device code has one of its words.
_KEPT_IF_USED = {
    r"cooperative_groups(\.h|/.*)": r"cooperative_groups",
    r"cub/(?!device/).*": r"cub",
    r"mma\.h": r"wmma",
    r"cuComplex\.h": r"cu(Float|Double)?Complex|cuC\w+|make_cu\w+",
    r"curand_(?!mtgp32_host|mtgp32dc)\w+\.h": r"curand\w*",
    r"thrust/(complex|pair|swap|tuple)\.h": r"thrust",
}
_FOR_THE_HOST = re.compile(
    r"[a-z_]+|(ATen|boost|c10|cub|nvtx3|pybind11|sys|TH\w*|thrust|torch)/.*"
    r"|(cu(blas|da|dnn|fft|rand|solver|sparse)\w*|device_\w+|math_functions|nccl|nv\w+|Python|mpi|omp)\.h"
    r"|(ctype|errno|fcntl|getopt|inttypes|malloc|memory|pthread|signal|stdarg|stdbool|time|unistd|windows)\.h"
)

_INTEGERS = r"u?int(_least|_fast)?\d+_t|u?int(ptr|max)_t"
_HEADERS = {
    "stdint.h": rf"{_INTEGERS}|U?INT(\d+|PTR)_(MAX|MIN|C)|SIZE_MAX",
    "stddef.h": r"offsetof",
    "math.h": r"INFINITY|NAN|HUGE_VALF?|M_(E|LOG2E|LOG10E|LN2|LN10|PI(_[24])?|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2)",
    "float.h": r"(FLT|DBL)_(MAX|MIN|EPSILON|DIG|MANT_DIG)\w*",
    "limits.h": r"[SU]?(CHAR|SHRT|INT|LONG|LLONG)_(MAX|MIN|BIT)",
    "math_constants.h": r"CUDART_(INF|NAN|PI|L2E|LN2|SQRT)\w*",
    "cuda_fp16.h": r"(__)?half2?|__half2\w+|__\w+2half\w*",
    "cuda_bf16.h": r"(__)?nv_bfloat162?|__bfloat162\w+|__\w+2bfloat16\w*",
    "cuda_fp8.h": r"__nv_fp8\w+",
    "cuComplex.h": r"cu(Float|Double)?Complex",
    "cuda.h": r"CUtensorMap",
}
_STANDARD_HEADERS = {
    "cstdint": _INTEGERS,
    "cstddef": r"size_t|ptrdiff_t",
    "cmath": r"f?abs|a?(sin|cos|tan)h?2?|exp(2|m1)?|log(2|10|1p)?|sqrt|cbrt|pow|hypot|erfc?|[lt]gamma|floor|ceil|trunc"
    r"|l*(round|rint)|nearbyint|fm(ax|in|od|a)|is(nan|inf|finite)|copysign|signbit|ldexp|frexp",
    "cstring": r"memcpy|memset",
    "cstdio": r"printf",
    "algorithm": r"min|max|clamp",
    "functional": r"plus|minus|multiplies|divides|modulus|(less|greater)(_equal)?|(not_)?equal_to|(bit|logical)_\w+",
    "limits": r"numeric_limits",
    "type_traits": r"is_\w+|(enable_if|conditional|decay|common_type|void)(_t)?|(remove|add)_\w+|make_(un)?signed\w*"
    r"|(integral|bool)_constant|(true|false)_type",
    "utility": r"(make_)?(pair|index_sequence|integer_sequence)|swap|declval|exchange|move|forward",
    "array": r"array|size",
    "tuple": r"(make_)?tuple\w*|tie",
}
_DEFINITIONS = {
    "uint": "typedef unsigned int uint;",
    "ushort": "typedef unsigned short ushort;",
    # Source with these two was written for Linux, and a `long` on Windows would be half as wide.
    "ulong": "typedef size_t ulong;",
    "ssize_t": "typedef ptrdiff_t ssize_t;",
    "C10_HOST_DEVICE": "#define C10_HOST_DEVICE __host__ __device__",
    "C10_DEVICE": "#define C10_DEVICE __device__",
    "gpuAtomicAdd": "#define gpuAtomicAdd atomicAdd",
    "register": "#define register",  # C++17 has dropped it, and nvcc has not.
    "std": "namespace std {}",
    "thrust": "namespace thrust {}",
}


def _any(pattern: str, words: Set[str]) -> bool:
    return any(map(re.compile(pattern).fullmatch, words))


def is_needed(header: str, words: Set[str]) -> bool:
    """Whether device code with these words needs a header that is not one of the source's own."""
    if header.startswith("thrust/") and not _any(rf"(make_)?{re.escape(header[7:-2])}", words):
        return False
    uses = (used for name, used in _KEPT_IF_USED.items() if re.fullmatch(name, header))
    return bool(_ALWAYS_KEPT.fullmatch(header)) or any(_any(used, words) for used in uses)


def is_for_the_host(header: str) -> bool:
    """Whether it is known to hold nothing that a kernel could miss without an error."""
    return bool(_FOR_THE_HOST.fullmatch(header))


def prelude(undeclared: Set[str], in_std: Set[str], included: Set[str]) -> str:
    """Returns the lines that declare these names, and these members of `std`, beside the headers that were kept."""
    headers = [name for name, words in _HEADERS.items() if _any(words, undeclared)]
    headers += [name for name, words in _STANDARD_HEADERS.items() if _any(words, in_std)]
    if undeclared & {"at", "c10"} and undeclared & {"Half", "BFloat16"}:
        headers.append("cudakit/torch_numbers.h")
    if "cub" in undeclared and not any(name.startswith("cub/") for name in included):
        headers.append("cub/cub.cuh")
    lines = [f"#include <{name}>" for name in headers if name not in included]
    return "".join(
        f"{line}\n" for line in lines + [text for name, text in _DEFINITIONS.items() if name in undeclared]
    )

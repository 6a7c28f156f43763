"""An instance of a kernel template, as the compiler is asked for it."""

from __future__ import annotations

import re
from typing import NamedTuple

_HEADERS = {
    r"\b(__)?half2?\b": "cuda_fp16.h",
    r"\b(__)?nv_bfloat162?\b": "cuda_bf16.h",
    r"\b__nv_fp8": "cuda_fp8.h",
    r"\bcuda::std::complex\b": "cuda/std/complex",
}


def includes_for(code: str) -> str:
    """Returns the lines that include the headers of the number types that some C++ names."""
    return "".join(
        f"#include <{header}>\n" for pattern, header in _HEADERS.items() if re.search(pattern, code)
    )


class Instance(NamedTuple):
    """`expression` names it, once `addition` follows the source. `title` is for people."""

    title: str
    expression: str
    addition: str = ""

    @classmethod
    def named(cls, name: str) -> Instance:
        return cls(name, name, includes_for(name))


def split_name(name: str) -> tuple[str, list[str] | None]:
    """Splits `ns::scan<float, 4>` into its name and its template arguments, which are None if it has no brackets."""
    plain, bracket, rest = name.partition("<")
    if not (bracket and rest.rstrip().endswith(">")):
        return name, None
    arguments, depth = [""], 0
    for character in rest.rstrip()[:-1]:
        depth += (character in "<([{") - (character in ">)]}")
        if character == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += character
    return plain, [each.strip() for each in arguments if each.strip()]

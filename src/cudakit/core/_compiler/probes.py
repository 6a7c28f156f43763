"""Learns kernels' C++ types from the compile that builds them.

The source gains a template that is declared and never defined. Asking for the symbol of its instance
for a kernel's type yields that type, mangled, and changes nothing in the output.
"""

from __future__ import annotations

import re

NAME = "__cudakit_probe"
DECLARATION = f"\n\ntemplate<class> __global__ void {NAME}();\n".encode()

_TOKEN = re.compile(
    r"""
      //.* | /\*(?s:.*?)(?:\*/|\Z) | \#(?:\\\r?\n|.)* | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'
    | \b(?: namespace\b (?P<namespace>[\w\s:]*) \{
          | (?P<hidden> template | static )\b
          | __global__\b (?P<head>[^;{]*) )
    | (?P<mark>[{};])
    """,
    re.VERBOSE,
)
_KERNEL_MACRO = re.compile(r"define[ \t]+(\w+)[ \t].*\b__global__\b")
# Attributes such as __launch_bounds__(256) look like the name and its parameters.
_KERNEL_NAME = re.compile(r"\b(?!__\w+__\b)(\w+)\s*\(")
_ATTRIBUTE = re.compile(r"/\*(?s:.*?)\*/|//.*|\b__\w+__\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")


def expression(name: str) -> str:
    """Returns the name expression whose symbol holds the type of `name`."""
    return f"&{NAME}<decltype({name})>"


def candidates(source: str) -> list[str]:
    """Returns the qualified names of what look like kernels that could be `extern "C"`.

    Other kernels carry their types in their symbols. A guess may be wrong, as this is no preprocessor.
    """
    if '"C"' not in source:
        return []
    if macros := set(_KERNEL_MACRO.findall(source)):
        source = re.sub(r"\w+", lambda word: "__global__" if word[0] in macros else word[0], source)
    names: dict[str, None] = {}
    scopes: list[str | None] = []  # None is an unnamed namespace, and "" any other brace.
    is_hidden = False
    for token in _TOKEN.finditer(source):
        if token["hidden"]:
            is_hidden = True
        elif token["namespace"] is not None:
            scopes.append("".join(token["namespace"].split()) or None)
        elif head := token["head"]:
            found = _KERNEL_NAME.search(_ATTRIBUTE.sub(" ", head))
            if found and not is_hidden and None not in scopes and "static" not in head.split():
                names["::".join([*filter(None, scopes), found[1]])] = None
        elif mark := token["mark"]:
            is_hidden = False
            if mark == "{":
                scopes.append("")
            elif mark == "}" and scopes:
                scopes.pop()
    return list(names)

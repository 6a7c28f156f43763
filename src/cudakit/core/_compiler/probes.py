"""Learns kernels' C++ types from the compile that builds them.

The source gains a template that is declared and never defined. Asking for the symbol of its instance
for a kernel's type yields that type, mangled, and changes nothing in the output.
"""

from __future__ import annotations

from . import mangling
from .contents import Record

NAME = "__cudakit_probe"
DECLARATION = f"\n\ntemplate<class> __global__ void {NAME}();\n".encode()


def expression(name: str) -> str:
    """Returns the name expression whose symbol holds the type of `name`."""
    return f"&{NAME}<decltype({name})>"


def untyped(kernels: dict[str, Record]) -> dict[str, str]:
    """Returns the symbols, by name, of the kernels whose types neither a probe nor the symbol gives in full."""
    names = {}
    for symbol, (probe, _) in kernels.items():
        if not probe and not mangling.gives_all_types(symbol):
            names[mangling.written_name(symbol)] = symbol
    return {name: symbol for name, symbol in names.items() if not name.startswith("_Z")}

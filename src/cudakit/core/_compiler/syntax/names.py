"""Matches compiled kernels with their declarations, to learn their parameters' names."""

from __future__ import annotations

from collections import defaultdict

from ..contents import Record
from ..kernels import signature_of
from ..signature import Parameter
from .outline import KernelDeclaration, Outline


def parameter_names(outline: Outline, kernels: dict[str, Record]) -> dict[str, list[str]]:
    """Returns the names by symbol, for each kernel that matches one declaration for certain."""
    declared = defaultdict(list)
    for kernel in outline.kernels:
        declared[kernel.name if kernel.has_c_linkage else kernel.qualified_name].append(kernel)
    names = {}
    for symbol, record in kernels.items():
        if signature := signature_of(symbol, record):
            name, is_instance, _ = signature.name.partition("<")
            candidates = [each for each in declared[name] if bool(each.template) == bool(is_instance)]
            found = {_names(each, signature.parameters, len(candidates) > 1) for each in candidates} - {None}
            if len(found) == 1:
                names[symbol] = list(found.pop() or ())
    return names


def _names(
    kernel: KernelDeclaration, compiled: tuple[Parameter, ...], is_overloaded: bool
) -> tuple[str, ...] | None:
    written = kernel.parameters
    if written and written[-1].is_pack:
        fixed = tuple(each.name for each in written[:-1])
        return fixed + ("",) * (len(compiled) - len(fixed)) if len(compiled) >= len(fixed) else None
    if len(written) != len(compiled):
        return None
    pairs = zip(written, compiled, strict=True)
    if is_overloaded and any(own.type.depth and other.kind != "pointer" for own, other in pairs):
        return None
    return tuple(each.name for each in written)

"""Takes apart a tuple, list, dict or dataclass that is given for a vector, a struct or a table of pointers.

Each part is then packed as a parameter of its own, so an array among them is checked, ordered and held.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._compiler.signature import Kind, Parameter
from .layouts import Member

if TYPE_CHECKING:
    from .rules import Rule

_LANE_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["float", "double"], "float"),
    **dict.fromkeys(["__nv_fp8_e4m3", "__nv_fp8_e5m2", "__nv_fp8_e8m0"], "named"),
    "__half": "half",
    "__nv_bfloat16": "bfloat16",
}


class Parts(NamedTuple):
    parameters: list[Parameter]
    offsets: list[int]


def _is_host_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ())) and value.ndim > 0  # type: ignore[attr-defined]


def _by_name(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    names = getattr(value, "_fields", None) if isinstance(value, tuple) else None
    return None if names is None else dict(zip(names, value, strict=True))


def values_in(value: Any, rule: Rule) -> tuple[object, ...] | None:
    """The value of each part, in the order of `parts_of`. None if it is nothing that can be taken apart."""
    if rule.is_table:
        return tuple(value) if isinstance(value, tuple | list) else None
    if rule.kind != "named":
        return None
    is_vector = bool(rule.known and rule.known.lane)
    named = None if is_vector and isinstance(value, tuple) else _by_name(value)
    if named is None and not (isinstance(value, tuple | list) or (is_vector and _is_host_array(value))):
        return None
    members = _members(rule, value)
    names = [member.parameter.name for member in members]
    if named is not None:
        if unknown := [name for name in named if name not in names]:
            raise rule.error(f"has {unknown[0]!r}, but the members of {rule.spelling} are {', '.join(names)}")
        if missing := [name for name in names if name not in named]:
            raise rule.error(f"lacks {', '.join(missing)} of {rule.spelling}")
        value = [named[name] for name in names]
    elif len(value) != len(members):
        raise rule.error(f"has {len(value)} items, but {rule.spelling} has {len(names)}: {', '.join(names)}")
    if is_vector:
        return tuple(value)
    pairs = zip(members, value, strict=True)
    return tuple(item for member, given in pairs for item in _elements(given, member.shape, member, rule))


def _elements(value: Any, shape: Sequence[int], member: Member, rule: Rule) -> list[object]:
    if not shape:
        return [value]
    is_sequence = isinstance(value, tuple | list | bytes | bytearray) or _is_host_array(value)
    if not is_sequence or len(value) != shape[0]:
        raise rule.error(f"needs a sequence of shape {member.shape} for {member.parameter.name}")
    return [element for item in value for element in _elements(item, shape[1:], member, rule)]


def _members(rule: Rule, value: object) -> tuple[Member, ...]:
    if rule.members is None and rule.known and (lane := rule.known.lane):
        size, kind = rule.size // rule.known.lanes, _LANE_KINDS.get(lane, "integer")
        names = "xyzw"[: rule.known.lanes]
        rule.members = tuple(
            Member(Parameter(kind, size, lane, name=name), size * number) for number, name in enumerate(names)
        )
    elif rule.members is None:
        layout = None if rule.known else rule.layout_of(rule.spelling)
        if not (layout and layout.members and layout.size == rule.size):
            error = rule.refusal(value)
            error.add_note(
                "Members can be set only for a kernel that this process compiled from source, and a struct with no "
                "union, bit field or private member. Otherwise pass a ctypes.Structure or a NumPy record."
            )
            raise error
        rule.members = layout.members
    return rule.members


def parts_of(rule: Rule, count: int) -> Parts:
    """The parameters for the `count` values that `values_in` has given, and where each goes."""
    if rule.is_table:
        entry = _pointer(rule.pointee)
        entries = [entry._replace(name=f"{rule.name}[{number}]") for number in range(count)]
        return Parts(entries, [entry.size * number for number in range(count)])
    parts = Parts([], [])
    for parameter, offset, shape in rule.members or ():
        for number, index in enumerate(itertools.product(*map(range, shape))):
            name = f"{rule.name}.{parameter.name}{''.join(f'[{each}]' for each in index)}"
            parts.parameters.append(parameter._replace(name=name))
            parts.offsets.append(offset + number * parameter.size)
    return parts


def _pointer(spelling: str) -> Parameter:
    """The parameter for a type such as `const float*`, or `float* const*`."""
    target = spelling.removesuffix("*")
    qualifiers = r"( const| volatile| __restrict__)*$" if "*" in target else r"^(const |volatile )*"
    is_const = any("const" in found[0] for found in re.finditer(qualifiers, target))
    return Parameter("pointer", 8, spelling, re.sub(qualifiers, "", target), is_const)

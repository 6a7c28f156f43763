"""Asks the compiler how a program's own types are laid out. A mangled name gives only a type's name.

The parser lists every name that the source gives to a member of any class. The compiler says which of them the type
has, and where. That takes a compile, which is cached, so it is done only for an argument that needs the answer.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from cudakit.cpu import is_selected

from .._compiler.mangling import parameters_in_probe
from .._compiler.signature import Parameter
from .._compiler.source import encode
from .._native.errors import NVRTCError

if TYPE_CHECKING:
    from .._compiler.job import Job

_PRELUDE = """
#line 1 "the layout of a parameter"
namespace cudakit_layout {
template <unsigned long N> using number = char (*)[N + 1];
template <class T> struct element { using type = T; };
template <class T, unsigned long N> struct element<T[N]> : element<T> {};
template <class> struct if_member {};
template <class T, class C> struct if_member<T C::*> { using type = void; };
struct absent { using offset = bool; using size = bool; using whole = bool; using part = bool; };
template <class> __device__ char probe;
"""
_MEMBER = """
template <class S, class = void> struct bits_NAME : absent {};
template <class S> struct bits_NAME<S, decltype(void(((S*)0)->NAME = 0))> : absent { using offset = float; };
template <class S, class = void> struct member_NAME : bits_NAME<S> {};
template <class S>
struct member_NAME<S, decltype(void(sizeof(((S*)0)->NAME)), typename if_member<decltype(&S::NAME)>::type())> {
    using part = typename element<decltype(S::NAME)>::type;
    using whole = decltype(S::NAME)*;
    using offset = number<OFFSET>;
    using size = number<sizeof(part)>;
};
"""
_NVRTC_OFFSET, _HOST_OFFSET = "(unsigned long)__INTADDR__(&((S*)0)->NAME)", "__builtin_offsetof(S, NAME)"
_FACTS = ("offset", "size", "whole", "part")


class Member(NamedTuple):
    """A data member. If it is an array, `shape` is not empty and `parameter` describes one element."""

    parameter: Parameter
    offset: int
    shape: tuple[int, ...] = ()


class Layout(NamedTuple):
    """`members` are in order. They are None for an enum, a union, or a class with bit fields or hidden members."""

    size: int
    is_enum: bool
    members: tuple[Member, ...] | None


def layout_of(spelling: str, job: Job) -> Layout | None:
    """The layout of a type in a compiled source, or None if the type is incomplete or cannot be named."""
    from .._compiler.caching import keys, lookup

    names = sorted(set(_member_names(job)))
    facts = [f"number<{fact}(T)>" for fact in ("sizeof", "alignof", "__is_enum")]
    facts += [f"typename member_{name}<T>::{fact}" for name in names for fact in _FACTS]
    member = _MEMBER.replace("OFFSET", _HOST_OFFSET if is_selected() else _NVRTC_OFFSET)
    addition = _PRELUDE + "".join(member.replace("NAME", name) for name in names)
    addition += f"template <class T> using facts = void({', '.join(facts)});\n}}\n"
    addition += f"using cudakit_facts = cudakit_layout::facts<{spelling} >;\n"
    expression = "&cudakit_layout::probe<cudakit_facts>"
    settings = {name: values for name, values in job.settings.items() if name not in keys.SIDE_EFFECTS}
    probe = job._replace(
        code=job.code + b"\n" + encode(addition), settings=settings, expressions=(expression,)
    )
    try:
        symbol = lookup.compile_or_fetch(probe, None).contents.symbols[expression]
    except NVRTCError:
        return None
    return _read(names, answers) if (answers := parameters_in_probe(symbol)) else None


def _member_names(job: Job) -> Iterator[str]:
    from .._compiler.syntax.outline import Outline, name_in
    from .._compiler.syntax.tree import text_of

    nodes = [item.node for item in Outline(job.code, job.name, job.settings).items]
    while nodes:
        node = nodes.pop()
        nodes += node.named_children
        if node.type == "field_declaration":
            names = (text_of(name_in(each)) for each in node.children_by_field_name("declarator"))
            yield from filter(str.isidentifier, names)


def _extents(pointer: Parameter) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", re.findall(r"(?:\[\d+\])*$", pointer.pointee)[0])))


def _number(answer: Parameter) -> int:
    return _extents(answer)[0] - 1


def _read(names: list[str], answers: tuple[Parameter, ...]) -> Layout:
    size, alignment, is_enum = map(_number, answers[:3])
    members, has_bit_field = [], False
    for number, name in enumerate(names):
        offset, part_size, whole, part = answers[3 + 4 * number : 7 + 4 * number]
        has_bit_field |= offset.kind == "float"
        if offset.kind == "pointer":
            parameter = part._replace(size=_number(part_size), name=name)
            members.append(Member(parameter, _number(offset), _extents(whole)))
    members.sort(key=lambda member: member.offset)
    ends = [0, *(member.offset + member.parameter.size * prod(member.shape) for member in members)]
    starts = [*(member.offset for member in members), size]
    is_whole = all(0 <= start - end < alignment for end, start in zip(ends, starts, strict=True))
    return Layout(size, bool(is_enum), tuple(members) if members and is_whole and not has_bit_field else None)

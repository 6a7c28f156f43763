"""Declares in each kernel the constant that tells the runtime how to call it (cudakit/entry.h).

No token of the source changes. The declaration goes after the kernel's opening brace, so the compiler
makes one entry for each kernel that exists, however it was instantiated::

    void scale(float* x) { struct Head { static void of(float* x); }; static Entry entry = ...;

Only a kernel's head, the text before its body, is parsed, so no other code can mislead the parser.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# The attributes that the prelude expands `__global__` and `__launch_bounds__` to.
_KERNEL, _BOUNDS = b"cudakit_kernel", b"cudakit_bounds"
_DIRECTIVE = re.compile(rb"(?m)^#.*")
_PUNCTUATION = (b";", b"{", b"}")
_LONGEST_HEAD = 1 << 16


def add_entries(text: bytes) -> bytes:
    """Takes preprocessed source. A head that is malformed is left for the compiler to complain about."""
    pieces, copied = [], 0
    for mark in re.finditer(_KERNEL + rb"\b", text):
        if mark.start() >= copied and (found := _definition_at(text, mark.start())):
            body, definition = found
            pieces += [text[copied:body], _entry(definition)]
            copied = body
    return b"".join([*pieces, text[copied:]])


@functools.cache
def _language() -> Language:
    import tree_sitter
    import tree_sitter_cuda

    return tree_sitter.Language(tree_sitter_cuda.language())


def _definition_at(text: bytes, mark: int) -> tuple[int, Node] | None:
    """Where the body begins, and the parsed head. None if the kernel is only declared."""
    from tree_sitter import Parser

    start = text.rfind(b"__attribute__", 0, mark)
    statement = max(text.rfind(each, 0, mark) for each in _PUNCTUATION)
    if (bounds := text.find(_BOUNDS, statement + 1, mark)) >= 0:
        start = text.rfind(b"__attribute__", 0, bounds)
    # A default argument can hold braces too, so each is tried in turn.
    for end in re.compile(rb"[{;]").finditer(text, mark, mark + _LONGEST_HEAD):
        head = _DIRECTIVE.sub(b"", text[start : end.start()])
        if head.count(b"(") > head.count(b")"):
            continue
        tree = Parser(_language()).parse(head + b"{}")
        return (end.end(), tree.root_node) if end[0] == b"{" and _parameters(tree.root_node) else None
    return None


def _nodes(node: Node, kind: str) -> Iterator[Node]:
    if node.type == kind:
        yield node
    for child in node.children:
        yield from _nodes(child, kind)


def _parameters(head: Node) -> Node | None:
    """The last list of parameters that is not inside another."""
    lists = _nodes(head, "parameter_list")
    return max(lists, key=lambda node: (node.end_byte, -node.start_byte), default=None)


def _on_one_line(node: Node | None) -> bytes:
    return ((node and node.text) or b"()").replace(b"\n", b" ")


def _entry(head: Node) -> bytes:
    calls = (call for call in _nodes(head, "call_expression") if call.children[0].text == _BOUNDS)
    bounds = next((call.child_by_field_name("arguments") for call in calls), None)
    return (
        b" struct cudakit_head { static void of%s; };"
        b" __attribute__((used)) static constexpr ::cudakit::Entry cudakit_entry ="
        b" ::cudakit::Kernel<decltype(cudakit_head::of)>::entry(::cudakit::max_threads%s);"
    ) % (_on_one_line(_parameters(head)), _on_one_line(bounds))

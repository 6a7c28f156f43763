"""Parses CUDA C++ with tree-sitter."""

from __future__ import annotations

import functools
import re

import tree_sitter_cuda
from tree_sitter import Language, Parser
from tree_sitter import Node as Node

# A quote that is never closed ends with its line, or the time to scan would be quadratic.
LITERAL = (
    rb'R"(?P<fence>[^(\s"]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)'
    rb'|"(?:\\(?s:.)|[^"\\\n])*"?'
    rb"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'?"
)
WORD = rb"\b[A-Za-z_][\w\x80-\xff]*"

_LITERAL = re.compile(LITERAL)
_BRACKETS = {ord("("): re.compile(rb"[()]"), ord("{"): re.compile(rb"[{}]")}
_ATTRIBUTE = re.compile(
    rb"\b(?:__(?:align|builtin_align|attribute|launch_bounds|cluster_dims|block_size|maxnreg)__"
    rb"|__declspec|alignas|_Pragma)\s*\("
)
_BODY = re.compile(rb"\)(?:\s*+(?:const|noexcept|override|final)\b)*\s*\{")
_LONG_LIST = re.compile(rb"\{[\s\d.,+\-xXa-fA-FuUlL]{200,}+\}")


@functools.cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


def parse(text: bytes) -> Node:
    return Parser(_language()).parse(text).root_node


def without_literals(text: bytes) -> bytes:
    """Returns text of the same length, with spaces inside strings and characters."""
    return _LITERAL.sub(
        lambda found: found[0] if len(found[0]) < 4 and found[0][1:2].isalnum() else _spaces(found[0]), text
    )


def _spaces(literal: bytes) -> bytes:
    if literal.startswith(b"'") or len(literal) < 2:
        return b"0" * len(literal)
    return b'"%s"' % (b" " * (len(literal) - 2))


def _closer(text: bytes | bytearray, opener: int) -> int:
    depth = 0
    for bracket in _BRACKETS[text[opener]].finditer(text, opener):
        depth += 1 if bracket[0] in b"({" else -1
        if not depth:
            return bracket.start()
    return len(text)


def parse_declarations(text: bytes) -> Node:
    """Parses text with no literals, apart from its attributes and the bodies of its functions.

    Those are where the macros of headers that were not read, and extensions that the grammar lacks, would derail it.
    """
    bare = bytearray(_LONG_LIST.sub(lambda found: b"{}".ljust(len(found[0])), text))
    end = 0
    while found := _ATTRIBUTE.search(bare, end):
        end = min(_closer(bare, found.end() - 1) + 1, len(bare))
        bare[found.start() : end] = b" " * (end - found.start())
    end = 0
    while found := _BODY.search(bare, end):
        end = _closer(bare, found.end() - 1)
        bare[found.end() : end] = b" " * (end - found.end())
    return parse(bytes(bare))


def text_of(node: Node | None) -> str:
    return " ".join(((node and node.text) or b"").decode(errors="surrogateescape").split())


def field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None

"""Expands macros, and evaluates the conditions of `#if`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .tree import LITERAL, WORD, Node, field, parse, text_of

_NAME_OR_LITERAL = re.compile(LITERAL + rb"|(?P<name>" + WORD + rb")")
_DEFINITION = re.compile(rb"\s*(" + WORD + rb")(?:\(([^)]*)\))?(.*)", re.DOTALL)
_OPENING = re.compile(rb"\s*\(")
_ARGUMENT_MARK = re.compile(LITERAL + rb"|[(),]")
_BODY_TOKEN = re.compile(LITERAL + rb"|\s*##\s*|#\s*\w+|" + WORD + rb"|\d\w*|\s+|.")

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda value, bits: value << bits % 64,
    ">>": lambda value, bits: value >> bits % 64,
}


class TooComplexError(Exception):
    """Expanding would take longer than any real source needs."""


class _Macro(NamedTuple):
    parameters: list[bytes] | None
    is_variadic: bool
    body: bytes


class Macros:
    """The macros that are defined at a point of the source. Its text has no comments."""

    def __init__(self) -> None:
        self._defined: dict[bytes, _Macro] = {}
        self._allowance = 1 << 22

    def __contains__(self, name: bytes) -> bool:
        return name in self._defined

    def define(self, definition: bytes) -> None:
        if found := _DEFINITION.match(definition):
            name, listed, body = found.groups()
            parameters = listed and [each.strip(b" \t.") or b"__VA_ARGS__" for each in listed.split(b",")]
            is_variadic = b"..." in (listed or b"")
            self._defined[name] = _Macro(
                None if listed is None else parameters or [], is_variadic, body.strip()
            )

    def undefine(self, name: bytes) -> None:
        self._defined.pop(name.strip(), None)

    def spend(self, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise TooComplexError

    def uses(self, text: bytes, hidden: frozenset[bytes] = frozenset()) -> Iterator[tuple[int, int, bytes]]:
        """Yields where each use of a macro starts and ends, and its whole expansion."""
        end = 0
        for word in _NAME_OR_LITERAL.finditer(text) if self._defined else ():
            name = word["name"]
            if name in self._defined and word.start() >= end and name not in hidden:
                expansion, stop = self._use(name, text, word.end(), hidden)
                if expansion is not None:
                    yield word.start(), (end := stop), expansion

    def expand(self, text: bytes, hidden: frozenset[bytes] = frozenset()) -> bytes:
        self.spend(len(text) + 8)
        parts, last = [], 0
        for start, end, expansion in self.uses(text, hidden):
            parts += [text[last:start], expansion]
            last = end
        return b"".join([*parts, text[last:]])

    def _use(self, name: bytes, text: bytes, end: int, hidden: frozenset[bytes]) -> tuple[bytes | None, int]:
        macro = self._defined[name]
        body = macro.body
        if macro.parameters is not None:
            arguments, end = self._arguments(text, end)
            if arguments is None:
                return None, end
            body = self._substitute(macro, arguments, hidden)
        hidden |= {name}
        expansion = self.expand(body, hidden)
        # What it expands to may be another macro's name, whose arguments follow in the text.
        if (last := expansion.strip()) in self._defined and last not in hidden:
            further, stop = self._use(last, text, end, hidden)
            if further is not None:
                return further, stop
        return expansion, end

    def _arguments(self, text: bytes, start: int) -> tuple[list[bytes] | None, int]:
        if not (opening := _OPENING.match(text, start)):
            return None, start
        arguments, depth, last = [], 1, opening.end()
        for mark in _ARGUMENT_MARK.finditer(text, last):
            depth += (mark[0] == b"(") - (mark[0] == b")")
            if not depth or (depth == 1 and mark[0] == b","):
                arguments.append(b" ".join(text[last : mark.start()].strip().splitlines()))
                last = mark.end()
            if not depth:
                return arguments, last
        self.spend(len(text) - start)
        return None, start

    def _substitute(self, macro: _Macro, arguments: list[bytes], hidden: frozenset[bytes]) -> bytes:
        parameters = macro.parameters or []
        if macro.is_variadic:
            arguments[len(parameters) - 1 :] = [b", ".join(arguments[len(parameters) - 1 :])]
        given = dict(zip(parameters, arguments + [b""] * len(parameters), strict=False))
        tokens = [b"", *(token[0] for token in _BODY_TOKEN.finditer(macro.body)), b""]
        parts: list[bytes] = []
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if token.strip() == b"##":
                continue
            if token.startswith(b"#") and (quoted := given.get(token[1:].strip())) is not None:
                token = b'"%s"' % re.sub(rb'["\\]', rb"\\\g<0>", quoted)
            elif token in given:
                is_pasted = b"##" in (before.strip(), after.strip())
                token = given[token] if is_pasted else self.expand(given[token], hidden)
                if is_pasted and not token and macro.is_variadic and parts[-1:] == [b","]:
                    parts.pop()
            parts.append(token)
        return b"".join(parts)


def is_true(condition: bytes) -> bool:
    """Evaluates an expression of integers. One that makes no sense is false, and the compiler will say why."""
    try:
        return bool(_value(parse(b"_=(%s);" % condition).children[0].children[0].children[-1]))
    except (ArithmeticError, LookupError, ValueError):
        return False


def _value(node: Node | None) -> int:
    mark = text_of(field(node, "operator"))
    match node and node.type:
        case "number_literal":
            digits = text_of(node).replace("'", "").rstrip("uUlL")
            return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
        case "parenthesized_expression" if node:
            return _value(node.named_children[0])
        case "conditional_expression":
            return _value(field(node, "consequence" if _value(field(node, "condition")) else "alternative"))
        case "unary_expression":
            value = _value(field(node, "argument"))
            return {"!": int(not value), "-": -value, "+": value, "~": ~value}[mark]
        case "binary_expression":
            left = _value(field(node, "left"))
            if mark in ("&&", "||"):
                return int(bool(left if bool(left) == (mark == "||") else _value(field(node, "right"))))
            return int(_OPERATORS[mark](left, _value(field(node, "right"))))
    raise ValueError(text_of(node))

"""Finds each `asm` statement, and puts C++ in its place, keeping every line where it was."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudakit.cpu._ptx import program
from cudakit.cpu._ptx.operands import HELPERS, SITE, UnsupportedError

_KEYWORD = re.compile(
    r"asm(?:(?<!\wasm)|(?<=\W__asm)(?:__)?)\b((?:\s|#.*\n|(?:__)?(?:volatile|inline)_*\b)*)\("
)
_TOKEN = re.compile(
    r"""(?P<directive>^\#.*) | R"(?P<fence>[^(\s]*)\((?P<raw>(?s:.*?))\)(?P=fence)"
      | "(?P<string>(?:[^"\\\n]|\\.)*)" | '(?:[^'\\\n]|\\.)*' | \d[\w.']* | \w+ | \S""",
    re.MULTILINE | re.VERBOSE,
)
_FOR_THE_HOST = re.compile(r"[\w.$*]*|\s*\.[^;]*")  # nothing, a symbol's name, or a directive
_ESCAPES = {"n": "\n", "t": " ", "r": " ", "\\": "\\", '"': '"'}


class _Statement(NamedTuple):
    code: str
    operands: list[tuple[str, str]]  # each one's constraint and expression
    clobbers_memory: bool
    end: int


def translate(text: str) -> str:
    """An instruction that the table lacks becomes a call that fails the launch, if a thread reaches it."""
    pieces, copied = [], 0
    for keyword in _KEYWORD.finditer(text):
        statement = keyword.start() >= copied and _read(text, keyword.end())
        if not statement or (not statement.operands and _FOR_THE_HOST.fullmatch(statement.code)):
            continue
        start = keyword.start() - 2 * text.endswith("__", 0, keyword.start())
        lines = text[start : statement.end].split("\n")[1:]
        pieces += [text[copied:start], _in_cpp(statement, start)]
        pieces += ["\n" + line * line.startswith("#") for line in lines]
        copied = statement.end
    return "".join([*pieces, text[copied:]])


def _read(text: str, position: int) -> _Statement | None:
    """Reads from after the opening parenthesis. Returns None for what is malformed."""
    sections: list[list[tuple[str, str]]] = [[], [], [], []]
    section, depth, literal, start = 0, 0, None, 0
    for token in _TOKEN.finditer(text, position):
        word = token[0]
        if depth:
            depth += (word == "(") - (word == ")")
            if not depth:
                expression = re.sub(r"\n(#.*)?", " ", text[start : token.end()])
                sections[section].append((literal or "", expression))
                literal = None
        elif token["string"] is not None:
            literal = (literal or "") + re.sub(
                r"\\(.)", lambda match: _ESCAPES.get(match[1], " "), token["string"]
            )
        elif token["raw"] is not None:
            literal = (literal or "") + token["raw"]
        elif word == "(":
            depth, start = 1, token.start()
        elif word in ":,)":
            if literal is not None:
                sections[section].append((literal, ""))
            literal, section = None, section + (word == ":")
            if section == len(sections) or not sections[0]:
                return None
            if word == ")":
                code, outputs, inputs, clobbers = sections
                return _Statement(code[0][0], outputs + inputs, ("memory", "") in clobbers, token.end())
        elif not token["directive"]:
            return None
    return None


def _in_cpp(statement: _Statement, serial: int) -> str:
    before, after = [], []
    try:
        body = program.in_cpp(statement.code, len(statement.operands)).replace("@", str(serial))
        for number, (constraint, expression) in enumerate(statement.operands):
            register, kind = f"cudakit_r{number}", constraint.lstrip("=+&")
            if not re.fullmatch(r"[hrlfdnci]|\d+", kind):
                raise UnsupportedError(f"the asm constraint '{constraint}'")
            value = f"{HELPERS}in({expression})"
            if constraint[0] in "=+":
                before.append(f"auto& cudakit_out{number} = {expression};")
                value = f"{HELPERS}in(cudakit_out{number})" if constraint[0] == "+" else "0"
                after.append(f"{HELPERS}out(cudakit_out{number}, {register});")
            elif kind.isdigit():
                value = f"cudakit_r{kind} = {value}"
            before.append(f"::cudakit::Bits {register} = {value};")
    except UnsupportedError as error:
        what = re.sub(r"[^ -~]|[\"\\]", "?", str(error))
        return f'::cudakit::cudakit_lack("{what}", {SITE})'
    barrier = 'asm volatile("" ::: "memory");' * statement.clobbers_memory
    return f"do {{ {' '.join(before)} {barrier} {{ {body} }} {' '.join(after)} }} while (0)"

"""Reads the PTX of one `asm` statement: its scopes, registers, labels, guards and instructions."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from cudakit.cpu._ptx import instructions
from cudakit.cpu._ptx.operands import Instruction, Scope, UnsupportedError

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/|%=")
_PART = re.compile(
    r"""\s*(?: (?P<brace>[{}]) | (?P<label>[\w$%]+)\s*:(?!:) | ;
      | (?:@\s*(?P<guard>!?\s*[\w$%]+)\s+)? (?P<name>[\w.:]+) (?P<operands>[^;]*) (?:;|$) )\s*""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|[^,])+")
_DECLARED = re.compile(r"(?<![\w.])([%$a-zA-Z_][\w$]*)\s*(?:<\s*(\d+)\s*>)?")


@functools.cache
def in_cpp(code: str, operand_count: int) -> str:
    """Returns statements that work on `cudakit_r0` and so on. Each `@` stands for a number that makes a label unique.

    Raises:
        UnsupportedError: With the first thing that the CPU device lacks.
    """
    code = _COMMENT.sub("", code).replace("%%", "%").strip()
    scope = Scope({f"%{number}": f"cudakit_r{number}" for number in range(operand_count)})
    declarations: list[str] = []
    body, parts = [], list(_parts_of(code))
    labels = {(part["label"], blocks[-1]) for part, blocks in parts}
    for part, blocks in parts:
        name = part["name"]
        if part["brace"]:
            scope = scope.new_child() if part["brace"] == "{" else scope.parents
        elif part["label"]:
            body.append(f"{_label(part['label'], blocks[-1])}:;")
        elif name and name.startswith(".reg") and ".v" not in name + part["operands"]:
            for stem, count in _DECLARED.findall(part["operands"]):
                for register in [f"{stem}{index}" for index in range(int(count))] if count else [stem]:
                    kind = "pred" if ".pred" in name + part["operands"] else "t"
                    scope[register] = f"cudakit_{kind}{len(declarations)}"
                    declarations.append(f"::cudakit::Bits {scope[register]} = 0;")
        elif name and name != ".pragma":
            operands = [operand.strip() for operand in _OPERAND.findall(part["operands"].strip())]
            target = part["operands"].strip()
            if name in ("bra", "bra.uni") and (
                homes := [each for each in blocks if (target, each) in labels]
            ):
                action = f"goto {_label(target, homes[-1])};"
            else:
                action = instructions.in_cpp(Instruction(name, operands, scope))
            guard = f"if ({scope.value(part['guard'], 'pred')}) " if part["guard"] else ""
            body.append(f"{guard}{{ {action} }}")
    return " ".join(declarations + body)


def _parts_of(code: str) -> Iterator[tuple[re.Match[str], tuple[int, ...]]]:
    """Yields each part, and where each of the blocks around it starts. A label belongs to the innermost."""
    position, blocks = 0, [0]
    while position < len(code):
        if not (part := _PART.match(code, position)):
            raise UnsupportedError(f"the PTX '{code[position:].split()[0]}'")
        position = part.end()
        if part["brace"] == "{":
            blocks.append(position)
        elif part["brace"] and len(blocks) > 1:
            blocks.pop()
        yield part, tuple(blocks)


def _label(name: str, block: int) -> str:
    return f"cudakit_label@_{block}_{name.encode().hex()}"

"""The C++ for instructions that the threads of a warp or a block run together."""

from __future__ import annotations

import re

from cudakit.cpu._ptx.operands import HELPERS, SITE, Instruction, items


def shuffle(instruction: Instruction) -> str:
    mode = instruction.take("up|down|bfly|idx")
    source = f"{HELPERS}source_lane('{mode[0]}', {instruction.bits(2)}, {instruction.bits(3)})"
    value = f"{instruction.bits(4)}, {instruction.value(1, 'b32')}, from < 0 ? ::cudakit::lane() : from"
    return f"int from = {source};" + instruction.result(
        f"::cudakit::cudakit_shuffle({value}, {SITE})", "from >= 0"
    )


def vote(instruction: Instruction) -> str:
    mode = instruction.take("all|any|uni|ballot")
    return instruction.result(
        f"::__{mode}_sync({instruction.bits(2)}, {instruction.value(1, 'pred')}, {SITE})"
    )


def match(instruction: Instruction) -> str:
    arguments = f"{instruction.bits(2)}, {instruction.value(1, instruction.types[0])}"
    if instruction.take("any|all") == "any":
        return instruction.result(f"::__match_any_sync({arguments}, {SITE})")
    return "int all;" + instruction.result(f"::__match_all_sync({arguments}, &all, {SITE})", "all")


def reduce(instruction: Instruction) -> str:
    operation, (name,) = instruction.take("add|min|max|and|or|xor"), instruction.types
    if name == "f32":
        raise LookupError
    return instruction.result(
        f"::__reduce_{operation}_sync({instruction.bits(2)}, {instruction.value(1, name)}, {SITE})"
    )


def elect(instruction: Instruction) -> str:
    leader = f"unsigned leader = __builtin_ctz(::__ballot_sync({instruction.bits(1)}, true, {SITE}));"
    return leader + instruction.result("leader", "leader == ::cudakit::lane()")


def barrier(instruction: Instruction) -> str:
    instruction.take("cta|aligned")
    if "cluster" in instruction.qualifiers:
        raise LookupError
    if instruction.take("warp"):
        return f"::__syncwarp({instruction.bits(0)}, {SITE});"
    if instruction.take("red"):
        _, _, predicate = instruction.operands
        operation = instruction.take("popc|and|or").replace("popc", "count")
        return instruction.result(
            f"::__syncthreads_{operation}({instruction.scope.value(predicate, 'pred')}, {SITE})"
        )
    if (
        len(instruction.operands) == 1
        and ".aligned" not in instruction.name
        and instruction.opcode == "barrier"
    ):
        return "::__syncthreads({});"  # threads may meet at different places
    if len(instruction.operands) == 1:
        return f"::__syncthreads({SITE});"
    waits = int(not instruction.take("arrive"))
    return f"::cudakit::cudakit_named_barrier({instruction.bits(0)}, {instruction.bits(1)}, {waits}, {SITE});"


def multiply(instruction: Instruction) -> str:
    """`mma`, with A by rows and B by columns. Volta's m8n8k4 for halves has layouts of its own."""
    instruction.take("aligned|rn")
    m, n, k = re.findall(r"\d+", instruction.take(r"m(8|16)n8k\d+"))
    d, a, b, c = instruction.types
    if ".row.col" not in instruction.name or (m, a) == ("8", "f16"):
        raise LookupError
    instruction.take("row|col")
    saturates, word, scope = (
        int(bool(instruction.take("satfinite"))),
        "u64" if d == "f64" else "u32",
        instruction.scope,
    )
    code = f"using Word = {'::cudakit::Bits' if d == 'f64' else 'unsigned'};"
    for index, (matrix, name) in enumerate(zip("abc", (a, b, c), strict=True), 1):
        held = name if name in ("f32", "f64") else word
        values = (f"Word({scope.bits(each, held)})" for each in items(instruction.operands[index]))
        code += f" Word {matrix}[] = {{{', '.join(values)}}};"
    types = ", ".join(f"::cudakit::Element::{name}" for name in (a, b, c, d))
    code += f" Word d[4]; ::cudakit::cudakit_multiply({{{m}, {n}, {k}, {types}, {saturates}}}, a, b, c, d, {SITE});"
    return code + "".join(
        scope.assign(each, f"d[{i}]") for i, each in enumerate(items(instruction.operands[0]))
    )

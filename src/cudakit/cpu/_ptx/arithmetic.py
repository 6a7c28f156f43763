"""The C++ for instructions that compute: formulas, comparisons, moves and conversions."""

from __future__ import annotations

import re
from dataclasses import dataclass

from cudakit.cpu._ptx.operands import HELPERS, ROUNDINGS, TYPES, Instruction, items, read, written

_LARGEST = {"f16": "65504", "bf16": "0x1.fep127", "tf32": "0x1.ffcp127", "e4m3": "448", "e5m2": "57344"}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ORDERS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_UNORDERED = "(a != a || b != b)"
_COMPARISONS = {
    **{name: f"a {sign} b && !{_UNORDERED}" for name, sign in _ORDERS.items()},
    **{f"{name}u": f"a {sign} b || {_UNORDERED}" for name, sign in _ORDERS.items()},
    "num": f"!{_UNORDERED}",
    "nan": _UNORDERED,
}


@dataclass(frozen=True)
class Formula:
    """A C++ expression of the operands `a` to `d`, for integers and for floats. A blank one is unsupported.

    In the expression, `$name` is a function of cudakit/ptx.h, `T` is the instruction's type, `N` is its width
    in bits, `W` casts to a 128-bit integer, and `R` is the rounding mode.

    `types` gives the type of the result and then of each operand. Each is `T`, `2T` for twice that width, `U`
    for the instruction's second type, or the name of a PTX type.
    """

    integers: str
    floats: str = ""
    types: str = "T T T T T"

    def __call__(self, instruction: Instruction) -> str:
        first, last = instruction.types[0], instruction.types[-1]
        kind = TYPES[first]
        if not (formula := self.floats if kind.is_float else self.integers):
            raise LookupError
        aliases = {"T": first, "U": last, "2T": f"{first[0]}{2 * kind.bits}"}
        result, *sources = (aliases.get(word, word) for word in self.types.split())
        count = max("abcd".index(name) for name in re.findall(r"(?<!')\b[abcd]\b", formula)) + 1
        if len(instruction.operands) != count + 1:
            raise LookupError
        flush = _flusher(instruction, first)
        rounding = ROUNDINGS[instruction.take("|".join(ROUNDINGS)) or "rn"]
        instruction.take("approx|full")
        wide = "__int128" if first[0] == "s" else "unsigned __int128"
        words = {"T": "decltype(+a)", "N": str(kind.bits), "W": f"({wide})", "R": f"::cudakit::{rounding}"}
        formula = re.sub(r"\b[TNWR]\b", lambda match: words[match[0]], formula).replace("$", HELPERS)
        value = _finished(instruction, flush.format(formula), first)

        def part(shift: int) -> str:
            operands = (
                f"auto {'abcd'[i]} = {flush.format(read(f'{instruction.bits(i + 1, name)} >> {shift}', name))};"
                for i, name in enumerate(sources[:count])
            )
            bits = written(value, result)
            if kind.parts > 1:
                bits = f"({bits} & {2**kind.bits - 1}) << {shift}"
            return f"{{ {' '.join(operands)} all |= {bits}; }}"

        parts = " ".join(part(index * kind.bits) for index in range(kind.parts))
        return f"::cudakit::Bits all = 0; {parts} {instruction.result('all')}"


def _flusher(instruction: Instruction, name: str) -> str:
    """A format that flushes a subnormal value to zero, if the instruction asks for it."""
    least = {"f16": "0x1p-14", "f64": "0x1p-1022"}.get(name.removesuffix("x2"), "0x1p-126")
    return f"{HELPERS}flush({{}}, {least})" if instruction.take("ftz") and TYPES[name].is_float else "{}"


def _finished(instruction: Instruction, value: str, name: str) -> str:
    if instruction.take("relu"):
        value = f"{HELPERS}rectify({value})"
    if instruction.take("satfinite"):
        value = f"{HELPERS}limit({value}, {_LARGEST[name.removesuffix('x2')]})"
    if instruction.take("sat"):
        clamp = f"{HELPERS}saturate" if TYPES[name].is_float else f"::cudakit::clamp_to<{TYPES[name].cpp}>"
        value = f"{clamp}({value})"
    return value


def compare(instruction: Instruction) -> str:
    """Translates `setp`, which sets predicates, and `set`, which gives all ones or 1.0 for true."""
    name = instruction.types[-1]
    kind, flush = TYPES[name], _flusher(instruction, name)
    test = _COMPARISONS[instruction.take("|".join(_COMPARISONS))]
    combined = "{}"
    if joint := instruction.take("and|or|xor"):
        combined = f"({{}} { {'and': '&', 'or': '|', 'xor': '^'}[joint] } {instruction.value(3, 'pred')})"
    code = "bool holds[2];"
    for part in range(kind.parts):
        a, b = (
            flush.format(read(f"{instruction.bits(i, name)} >> {part * kind.bits}", name)) for i in (1, 2)
        )
        code += f" {{ auto a = {a}, b = {b}; holds[{part}] = {test}; }}"
    code += " holds[1] = !holds[0];" * (kind.parts == 1)
    code += "".join(f" holds[{i}] = {combined.format(f'holds[{i}]')};" for i in range(2) if joint)
    if instruction.opcode == "setp":
        return code + instruction.result("holds[0]", "holds[1]")
    target = instruction.types[0]
    yes = written("1" if TYPES[target].is_float else "-1", target)
    if kind.parts == 1:
        return code + instruction.result(f"holds[0] * {yes}")
    return code + instruction.result(f"(holds[0] | holds[1] << 16) * ({yes} & 0xffff)")


def select(instruction: Instruction) -> str:
    name = instruction.types[0]
    condition = instruction.value(3, "pred")
    if instruction.opcode == "slct":
        condition = f"{instruction.value(3, instruction.types[1])} >= 0"
    return instruction.result(f"{condition} ? {instruction.bits(1, name)} : {instruction.bits(2, name)}")


def move(instruction: Instruction) -> str:
    """Also packs and unpacks `{low, high}`."""
    (name,), scope = instruction.types, instruction.scope
    targets, sources = map(items, instruction.operands)
    width = TYPES[name].bits // max(len(targets), len(sources))
    parts = (
        f"({scope.bits(each, name)} & {2**width - 1}ull) << {i * width}" for i, each in enumerate(sources)
    )
    whole = " | ".join(parts) if len(sources) > 1 else scope.bits(sources[0], name)
    return f"::cudakit::Bits all = {whole}; " + " ".join(
        scope.assign(each, f"all >> {i * width}") for i, each in enumerate(targets)
    )


def convert(instruction: Instruction) -> str:
    to, source = instruction.types
    target, given = TYPES[to], TYPES[source]
    whole = instruction.take("r[nzmp]i")
    rounding = ROUNDINGS[instruction.take("|".join(ROUNDINGS)) or whole[:2] or "rn"]
    flush = _flusher(instruction, "f32")
    value = flush.format("a") if source == "f32" else "a"
    if given.is_float and not target.is_float:
        instruction.take("sat")
        value = value if source == "f64" else f"float({value})"
        value = f"::cudakit::to_integer<{target.cpp}>({value}, ::cudakit::{rounding})"
    elif whole:
        value = f"::cudakit::round_to_whole({value}, ::cudakit::{rounding})"
    value = _finished(instruction, flush.format(value) if to == "f32" and given.is_float else value, to)
    bits = written(value, to, rounding)
    if to == "tf32" and instruction.take("rna"):
        bits = f"{HELPERS}in(::cudakit::to_tf32({value}))"

    code = "::cudakit::Bits all = 0;"
    for part in range(target.parts):
        # Of two operands, the first goes in the high half.
        operand = instruction.bits(1 if given.parts > 1 else target.parts - part, source)
        a = read(f"{operand} >> {part * given.bits * (given.parts > 1)}", source)
        code += f" {{ auto a = {a}; all |= {bits} << {part * target.bits}; }}"
    return code + instruction.result("all")

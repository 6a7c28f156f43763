"""The table of the PTX instructions that the CPU device has."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from cudakit.cpu._ptx import arithmetic, collectives, memory
from cudakit.cpu._ptx.arithmetic import Formula
from cudakit.cpu._ptx.operands import HELPERS, SITE, Instruction, UnsupportedError

Row = Callable[[Instruction], str]

_FUSED = "N == 16 ? ::cudakit::for_narrowing(a * b, c) : ::cudakit::rounded(R, 'f', a, b, c)"
_HIGH = "T(W a * b >> N)"
_NAN = "a != a || b != b ? a + b : "
_SHIFT = "T T u32"
# The bytes that each mode of prmt picks, for the four values of its selector.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}
_FUNNELS = {"l.wrap": "l", "r.wrap": "r", "l.clamp": "lc", "r.clamp": "rc"}


def _plain(code: str, qualifiers: str = "") -> Row:
    """Makes a row from a format string whose fields are the operands.

    If the string starts with `=`, its value is assigned to the first operand.
    """

    def row(instruction: Instruction) -> str:
        instruction.take(qualifiers)
        count = len(instruction.operands)
        filled = code.lstrip("=").format(*map(instruction.bits, range(count)), site=SITE)
        return instruction.result(filled) if code.startswith("=") else f"{filled};"

    return row


# A key is an opcode and the qualifiers that select its row. The row must consume all other qualifiers.
TABLE: dict[str, Row] = {
    "add": Formula("W a + b", "::cudakit::rounded(R, '+', a, b)"),
    "sub": Formula("W a - b", "::cudakit::rounded(R, '+', a, -b)"),
    "mul": Formula("", "::cudakit::rounded(R, '*', a, b)"),
    "mul.lo": Formula("a * b"),
    "mul.hi": Formula(_HIGH),
    "mul.wide": Formula("W a * b", types="2T T T"),
    "fma": Formula("", _FUSED),
    "mad": Formula("", _FUSED),
    "mad.lo": Formula("a * b + c"),
    "mad.hi": Formula(f"W {_HIGH} + c"),
    "mad.wide": Formula("W a * b + c", types="2T T T 2T"),
    "mul24.lo": Formula("(a << 8 >> 8) * (b << 8 >> 8)"),
    "mad24.lo": Formula("(a << 8 >> 8) * (b << 8 >> 8) + c"),
    "div": Formula("b ? W a / b : -1", "::cudakit::rounded(R, '/', a, b)"),
    "rem": Formula("b ? W a % b : -1"),
    "add.cc": Formula("$add_carrying(a, b, 0, true)"),
    "addc": Formula("$add_carrying(a, b, -1, false)"),
    "addc.cc": Formula("$add_carrying(a, b, -1, true)"),
    "sub.cc": Formula("$add_carrying(a, ~b, 1, true)"),
    "subc": Formula("$add_carrying(a, ~b, -1, false)"),
    "subc.cc": Formula("$add_carrying(a, ~b, -1, true)"),
    **{
        f"{opcode}.{half}{suffix}": Formula(f"$add_carrying({product}, c, {carry})")
        for half, product in (("lo", "a * b"), ("hi", _HIGH))
        for opcode, suffix, carry in (
            ("mad", ".cc", "0, true"),
            ("madc", "", "-1, false"),
            ("madc", ".cc", "-1, true"),
        )
    },
    "abs": Formula("a < 0 ? -a : a", "::fabs(a)"),
    "neg": Formula("-a", "-a"),
    "min": Formula("a < b ? a : b", "::min(a, b)"),
    "max": Formula("a > b ? a : b", "::max(a, b)"),
    "min.NaN": Formula("", f"{_NAN}::min(a, b)"),
    "max.NaN": Formula("", f"{_NAN}::max(a, b)"),
    **{
        f"{name}.xorsign.abs": Formula(
            "", f"::{name}(::fabs(a), ::fabs(b)) * (::signbit(a) == ::signbit(b) ? 1 : -1)"
        )
        for name in ("min", "max")
    },
    "sad": Formula("(a < b ? b - a : a - b) + c"),
    "dp4a": Formula("c + $dot<1, 0>(a, b)", types="T T U T"),
    "dp2a.lo": Formula("c + $dot<2, 0>(a, b)", types="T T U T"),
    "dp2a.hi": Formula("c + $dot<2, 2>(a, b)", types="T T U T"),
    "copysign": Formula("", "::copysign(b, a)"),
    "rcp": Formula("", "::cudakit::rounded(R, '/', T(1), a)"),
    "sqrt": Formula("", "::cudakit::rounded(R, 's', a)"),
    "rsqrt": Formula("", "::rsqrt(a)"),
    "ex2": Formula("", "::exp2(a)"),
    "lg2": Formula("", "::log2(a)"),
    **{name: Formula("", f"::{name}(a)") for name in ("sin", "cos", "tanh")},
    "and": Formula("a & b"),
    "or": Formula("a | b"),
    "xor": Formula("a ^ b"),
    "not": Formula("N == 1 ? !a : ~a"),
    "cnot": Formula("!a"),
    "lop3": Formula("$look_up(a, b, c, d)"),
    "shl": Formula("b < N ? a << b : 0", types=_SHIFT),
    "shr": Formula("b < N ? a >> b : a >> (N - 1) >> 1", types=_SHIFT),
    **{f"shf.{mode}": Formula(f"::__funnelshift_{name}(a, b, c)") for mode, name in _FUNNELS.items()},
    "popc": Formula("::__popcll(a)", types="u32 T"),
    "clz": Formula("::__clzll(a) - (64 - N)", types="u32 T"),
    "brev": Formula("::__brevll(a) >> (64 - N)"),
    "fns": Formula("::__fns(a, b, c)"),
    "bfind": Formula("$find_bit(a, false)", types="u32 T"),
    "bfind.shiftamt": Formula("$find_bit(a, true)", types="u32 T"),
    "bfe": Formula("$extract_bits(a, b, c)", types="T T u32 u32"),
    "bfi": Formula("$insert_bits(a, b, c, d)", types="T T T u32 u32"),
    "bmsk.clamp": Formula("a < 32 ? $low_bits(b) << a : 0"),
    "bmsk.wrap": Formula("$low_bits(b % 32) << a % 32"),
    "szext.clamp": Formula("$extract_bits(a, 0, ::min(b, 32u))", types=_SHIFT),
    "szext.wrap": Formula("$extract_bits(a, 0, b % 32)", types=_SHIFT),
    "prmt": Formula("$permute(a, b, c)"),
    **{
        f"prmt.{mode}": Formula(f"::__byte_perm(a, b, {picks}ull >> c % 4 * 16)")
        for mode, picks in _PERMUTATIONS.items()
    },
    "setp": arithmetic.compare,
    "set": arithmetic.compare,
    "selp": arithmetic.select,
    "slct": arithmetic.select,
    "mov": arithmetic.move,
    "cvt": arithmetic.convert,
    "ld": memory.load,
    "ldu": memory.load,
    "st": memory.store,
    "atom": memory.update,
    "red": memory.update,
    "fence": memory.fence,
    "membar": memory.fence,
    "cvta": memory.convert_address,
    "isspacep": memory.is_in_space,
    "cp": memory.copy,
    "mbarrier": memory.barrier_in_memory,
    "ldmatrix": memory.move_matrices,
    "stmatrix": memory.move_matrices,
    **dict.fromkeys(("prefetch", "prefetchu", "createpolicy", "applypriority", "discard"), memory.hint),
    **dict.fromkeys(("griddepcontrol", "setmaxnreg", "pmevent"), memory.hint),
    "shfl.sync": collectives.shuffle,
    "vote.sync": collectives.vote,
    "match.sync": collectives.match,
    "redux.sync": collectives.reduce,
    "elect.sync": collectives.elect,
    **dict.fromkeys(("bar", "bar.sync", "barrier", "barrier.sync"), collectives.barrier),
    "mma.sync": collectives.multiply,
    "movmatrix.sync": _plain(f"={HELPERS}transpose_matrix({{1}}, {{site}})", "aligned|m8n8|trans"),
    "activemask": _plain("=::__activemask({site})"),
    "nanosleep": _plain("::__nanosleep({0})"),
    "trap": _plain("::__trap({site})"),
    "brkpt": _plain("::__trap({site})"),
    "exit": _plain("::cudakit::cudakit_exit_thread()"),
}

# For each opcode, the qualifiers that select each of its rows, with the most specific row first.
_KEYS: dict[str, list[list[str]]] = {}
for _key in sorted(TABLE, key=lambda key: -key.count(".")):
    _KEYS.setdefault(_key.split(".")[0], []).append(_key.split(".")[1:])


def in_cpp(instruction: Instruction) -> str:
    """Raises UnsupportedError for an instruction, a qualifier or an operand that the table lacks."""
    for chosen in _KEYS.get(instruction.opcode, ()):
        if set(chosen) <= set(instruction.qualifiers):
            instruction.take("|".join(chosen))
            # If the row needs a type, a qualifier or an operand that is missing, this form is unsupported.
            with contextlib.suppress(LookupError, ValueError):
                code = TABLE[".".join([instruction.opcode, *chosen])](instruction)
                if not instruction.qualifiers:
                    return code
            break
    raise UnsupportedError(f"the PTX instruction '{instruction.name}'")

"""PTX's types and operands, and the C++ that reads and writes them (cudakit/ptx.h)."""

from __future__ import annotations

import re
from collections import ChainMap
from typing import NamedTuple

HELPERS = "::cudakit::ptx::"
SITE = "::cudakit::Site{__builtin_FILE(), unsigned(__builtin_LINE())}"
ROUNDINGS = {"rn": "rn", "rz": "rz", "rp": "ru", "rm": "rd"}


class UnsupportedError(Exception):
    """Names what the CPU device lacks."""


class Type(NamedTuple):
    bits: int  # of one value
    cpp: str = ""  # blank for a floating type
    parts: int = 1  # the values in a register

    @property
    def is_float(self) -> bool:
        return not self.cpp


_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}
TYPES = {
    "pred": Type(1, "bool"),
    **{f"s{bits}": Type(bits, f"signed {name}") for bits, name in _INTEGERS.items()},
    **{f"{kind}{bits}": Type(bits, f"unsigned {name}") for bits, name in _INTEGERS.items() for kind in "ub"},
    "f16": Type(16),
    "bf16": Type(16),
    "tf32": Type(32),
    "f32": Type(32),
    "f64": Type(64),
    "e4m3": Type(8),
    "e5m2": Type(8),
    "s4": Type(4, "int"),
    "u4": Type(4, "int"),
}
TYPES |= {
    f"{name}x2": TYPES[name]._replace(parts=2) for name in ("f16", "bf16", "e4m3", "e5m2", "s16", "u16")
}

_VECTORS = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_LANE_BIT = "(1u << ::cudakit::lane())"
_SPECIAL_REGISTERS = {
    **{f"%{name}.{axis}": f"::{vector}.{axis}" for name, vector in _VECTORS.items() for axis in "xyz"},
    "%laneid": "::cudakit::lane()",
    "%warpid": "::cudakit::thread_rank() / 32",
    "%nwarpid": "64",
    "%smid": "(::blockIdx.x + ::gridDim.x * (::blockIdx.y + ::gridDim.y * ::blockIdx.z)) % 8",
    "%nsmid": "8",
    "%lanemask_eq": _LANE_BIT,
    "%lanemask_lt": f"{_LANE_BIT} - 1",
    "%lanemask_le": f"2 * {_LANE_BIT} - 1",
    "%lanemask_ge": f"-{_LANE_BIT}",
    "%lanemask_gt": f"-(2 * {_LANE_BIT})",
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), "::clock64()"),
    **dict.fromkeys(("%clock_hi", "%globaltimer_hi"), "::clock64() >> 32"),
    "%dynamic_smem_size": "::cudakit::cudakit_dynamic_shared_bytes()",
    "WARP_SZ": "32",
}
_WORD = re.compile(r"0[fF]\w{8}|0[dD]\w{16}|\d+\.\d*(?:[eE][-+]?\d+)?|[%\w$][\w$.]*|[^-+*/%&|^~!<>()\s]")


def read(bits: str, name: str) -> str:
    """The value in a register, or in the low part of one that holds two."""
    return (
        f"({TYPES[name].cpp})({bits})" if TYPES[name].cpp else f"{HELPERS}{name.removesuffix('x2')}({bits})"
    )


def written(value: str, name: str, rounding: str = "rn") -> str:
    """The bits of a value. An integer keeps its sign, since its register may be wider than its type."""
    if TYPES[name].is_float:
        return f"{HELPERS}to_{name.removesuffix('x2')}({value}, ::cudakit::{rounding})"
    return f"::cudakit::Bits(({TYPES[name].cpp})({value}))"


def items(operand: str) -> list[str]:
    """The registers of `{a, b}`, or the one that is given."""
    return [item.strip() for item in operand.strip("{} ").split(",")]


class Scope(ChainMap[str, str]):
    """The C++ variable of each register."""

    def bits(self, operand: str, name: str = "b64") -> str:
        """A register, a constant or an expression of those, as a register of this type would hold it."""
        if operand in self:
            return self[operand]
        if re.fullmatch(r"[-+]?\d+\.\d*([eE][-+]?\d+)?", operand):
            return written(operand, name if TYPES[name].is_float else f"f{TYPES[name].bits}")
        if operand.startswith("-") and TYPES[name].is_float:
            return written("-" + self.value(operand[1:].strip(), name), name)
        return f"({_WORD.sub(lambda match: self._word(match[0]), operand)})"

    def _word(self, word: str) -> str:
        if word in self:
            return self[word]
        if word in _SPECIAL_REGISTERS:
            return f"({_SPECIAL_REGISTERS[word]})"
        if re.fullmatch(r"0[fFdD][\da-fA-F]+", word):
            return f"0x{word[2:]}ull"
        if re.fullmatch(r"(0[xX][\da-fA-F]+|0[bB][01]+|\d+)U?", word):
            return f"{word}ll"
        raise UnsupportedError(f"the PTX operand '{word}'")

    def value(self, operand: str, name: str) -> str:
        return read(self.bits(operand, name), name)

    def is_predicate(self, operand: str) -> bool:
        return self.get(operand.lstrip("! "), "").startswith("cudakit_pred")

    def assign(self, operand: str, bits: str) -> str:
        operand = operand.strip()
        if operand != "_" and operand not in self:
            raise UnsupportedError(f"the PTX operand '{operand}'")
        return f"(void)({bits});" if operand == "_" else f"{self[operand]} = {bits};"


class Instruction:
    """One instruction. Its row takes the qualifiers that it knows. If any remain, it is unsupported."""

    def __init__(self, name: str, operands: list[str], scope: Scope) -> None:
        self.name, self.operands, self.scope = name, operands, scope
        self.opcode, *words = name.split(".")
        self.types = [word for word in words if word in TYPES]
        self.qualifiers = [word for word in words if word not in TYPES]

    def take(self, pattern: str) -> str:
        """Removes the qualifiers that match, and returns the first, or ""."""
        found = [word for word in self.qualifiers if re.fullmatch(pattern, word)]
        self.qualifiers = [word for word in self.qualifiers if word not in found]
        return found[0] if found else ""

    def bits(self, index: int, name: str = "b64") -> str:
        return self.scope.bits(self.operands[index], name)

    def value(self, index: int, name: str) -> str:
        return self.scope.value(self.operands[index], name)

    def result(self, bits: str, predicate: str = "0") -> str:
        """Sets the first operand, which may be a pair such as `d|p`."""
        first, _, second = self.operands[0].partition("|")
        return self.scope.assign(first, bits) + (self.scope.assign(second, predicate) if second else "")

    def address(self, index: int, is_shared: bool) -> str:
        address = self.scope.bits(self.operands[index].strip("[] "))
        return f"::__cvta_shared_to_generic(unsigned({address}))" if is_shared else f"(void*)({address})"

"""Reads the host compiler's assembly, and adds the tables that the runtime loads (cudakit/runtime.h).

This is the first step at which all kernels and variables have symbols. The code relies on directives, which
are the same for GCC and Clang, on x86-64 and aarch64.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

IMAGE_FORMAT = 3
_GAP = 4096  # bytes of padding between variables in a checked image, to catch out-of-bounds accesses
_SHARED_SECTION = '.section .tbss.cudakit,"awT",%nobits'
_MAX_SHARED_BYTES = 227 * 1024

_POINTERS = (".quad", ".xword")  # Apart from instructions, only these directives can refer to a symbol.
_SYMBOL = re.compile(r"[\w.$]*\w")
_ENTRY = re.compile(r"_ZZ(\w+)E13cudakit_entry")
_THREAD_LOCAL = re.compile(r"(?i)([\w.$]+)@(?:tlsgd|tlsld|dtpoff)|:(?:tlsdesc|dtprel_hi12):([\w.$]+)")
# A marker, which is added to the words that a function uses if it has a volatile access in the user's code.
_VOLATILE = "a volatile access"
_STRING = r'"((?:[^"\\]|\\.)*)"'


class Image(NamedTuple):
    assembly: str
    probes: dict[str, str]  # by the kernel's symbol
    shared_bytes: dict[str, int]  # likewise
    names: list[str]  # the symbol of each name expression
    reaches_volatile: bool  # always false unless the code is instrumented
    has_overlapping_arrays: bool  # whether a kernel uses dynamic shared memory under several names


def finish(assembly: str, is_users: Callable[[str], bool], checks: int, is_in_lockstep: bool) -> Image:
    """Moves the shared variables into one section, labels the user's lines, and appends the tables."""
    listing = _Listing(assembly, is_users, _GAP if checks else 0)
    entries = {_kernel_symbol(match[1]): match[0] for match in map(_ENTRY.fullmatch, listing.uses) if match}
    reached = {kernel: listing.reached_from(kernel) for kernel in entries}
    shared_bytes = {kernel: listing.shared_bytes(words) for kernel, words in reached.items()}
    probes = {
        kernel: next(symbol for symbol in listing.uses[entry] if symbol.startswith("_Z13cudakit_probe"))
        for kernel, entry in entries.items()
    }
    names: list[str] = []
    while (pointer := f"cudakit_name_{len(names)}") in listing.uses:
        names.append(next((symbol for symbol in listing.uses[pointer] if symbol in listing.sizes), ""))
    listing.append_tables(entries, shared_bytes, checks, is_in_lockstep)
    return Image(
        "\n".join(listing.output) + "\n",
        probes,
        shared_bytes,
        names,
        any(_VOLATILE in words for words in reached.values()),
        any(len(words & listing.dynamic_shared) > 1 for words in reached.values()),
    )


def _kernel_symbol(encoding: str) -> str:
    """Returns a function's symbol, given its encoding inside the mangled name of a local variable."""
    match = re.fullmatch(r"L?(\d+)(\w+)", encoding)
    return match[2] if match and int(match[1]) == len(match[2]) else f"_Z{encoding}"


def plain_name(symbol: str) -> str:
    """A function's or variable's name as written, with its namespaces and without its types."""
    if symbol.startswith("_ZZ"):  # a local variable: its name comes last
        matches = re.finditer(r"E(\d+)(?=(\w+?)(?:_\d|__\d+_)?$)", symbol)
        return next((match[2] for match in matches if int(match[1]) == len(match[2])), symbol)
    if not symbol.startswith("_Z"):
        return symbol
    parts, rest = [], symbol[2:].removeprefix("N")
    while match := re.match(r"L?(\d+)", rest):
        end = match.end() + int(match[1])
        parts.append(rest[match.end() : end])
        rest = rest[end:] if symbol.startswith("_ZN") else ""
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N"))


class _Listing:
    def __init__(self, assembly: str, is_users: Callable[[str], bool], gap: int) -> None:
        self.gap = gap
        self.sizes = dict(re.findall(r"(?m)^\s*\.size\s+([^,\s]+),\s*(\S+)", assembly))
        self.sizes |= re.findall(r"(?m)^\s*\.comm\s+([^,\s]+),\s*(\d+)", assembly)
        self.uses: dict[str, dict[str, None]] = {}  # the words in each symbol's definition, in order
        self.shared: list[str] = []
        used = {first or second for first, second in _THREAD_LOCAL.findall(assembly)}
        self.dynamic_shared = {
            name for name in used - self.sizes.keys() if not name.startswith(("cudakit_", "_TLS_"))
        }
        self.files: dict[str, str] = {}  # as string literals, by number
        self.users_files: set[str] = set()
        self.lines: list[tuple[str, str, bool]] = []  # (file, line, whether the code is CUB's)
        self.users_line: tuple[str, str] | None = None  # the user's latest line in the current function
        self.is_on_users_line = False
        self.strings: dict[str, str] = {}
        self.output = [
            _SHARED_SECTION,
            ".balign 1024",
            "cudakit_shared_start:",
            ".text",
        ]
        self._read(assembly, is_users)

    def _read(self, assembly: str, is_users: Callable[[str], bool]) -> None:
        words: dict[str, None] = {}
        section = ""
        for line in assembly.split("\n"):
            directive, operands, *_ = [*line.split(None, 1), "", ""]
            if directive in (".section", ".text", ".data", ".bss"):
                section, words = operands or directive, words if section.startswith(".text") else {}
                if section.startswith(".tbss"):
                    line = _SHARED_SECTION
                # The host may write to any variable, even a const one.
                line = re.sub(r'\.rodata(\.[^,]+),"a(G?)"', r'.data\1,"aw\2"', line)
            elif directive == ".file" and (
                match := re.match(rf"(\d+)\s+(?:{_STRING}\s+)?{_STRING}", operands)
            ):
                if is_users(match[3]):
                    self.users_files.add(match[1])
                    self.files[match[1]] = match[3]
                else:
                    self.files[match[1]] = re.sub(".*/include/(cccl/)?", "", f"{match[2] or ''}/{match[3]}")
            elif directive == ".loc":
                file, number = operands.split()[:2]
                if file in self.files and number != "0":
                    self._mark(file, number)
            elif directive.endswith(":") and (symbol := directive[:-1]) in self.sizes:
                words = self.uses[symbol] = {}
                self._define(symbol, section)
            elif directive == ".cfi_endproc":
                words, self.users_line = {}, None
            elif not section.startswith(".debug") and (directive in _POINTERS or directive[:1].isalpha()):
                words |= dict.fromkeys(_SYMBOL.findall(operands))
                if self.is_on_users_line and "__tsan_" in operands and "volatile" in operands:
                    words[_VOLATILE] = None
            self.output.append(line)

    def _mark(self, file: str, number: str) -> None:
        """Labels a line. A header's code gets the user's line that it was inlined into, if there is one."""
        self.is_on_users_line = file in self.users_files
        if self.is_on_users_line:
            self.users_line = (file, number)
        row = (*(self.users_line or (file, number)), self.files[file].startswith("cub/"))
        if self.is_on_users_line or self.lines[-1:] != [row]:
            self.output.append(f".Lcudakit_line{len(self.lines)}:")
            self.lines.append(row)

    def _define(self, symbol: str, section: str) -> None:
        if section.startswith(".tbss"):
            self.output += [f".fill {self.gap}", ".balign 16", f".Lcudakit_shared{len(self.shared)}:"]
            self.shared.append(symbol)
        elif section.startswith(".tdata"):
            raise ValueError(f"the __shared__ variable '{plain_name(symbol)}' cannot have an initial value")
        elif self.gap and self.sizes[symbol].isdigit() and not _is_internal(symbol):
            self.output += [".subsection 1", f".fill {self.gap}", ".subsection 0", f".fill {self.gap}"]

    def reached_from(self, symbol: str) -> set[str]:
        reached, pending = {symbol}, [symbol]
        while pending:
            new = self.uses.get(pending.pop(), {}).keys() - reached
            reached |= new
            pending += new
        return reached

    def shared_bytes(self, reached: set[str]) -> int:
        return sum(int(self.sizes[name]) for name in self.shared if name in reached and not _is_guard(name))

    def _string(self, literal: str) -> str:
        return self.strings.setdefault(literal, f".Lcudakit_string{len(self.strings)}")

    def _rows(self, rows: Iterable[Iterable[object]]) -> str:
        table = f"table{len(self.output)}"
        self.output += [f".Lcudakit_{table}:", *(_quad(row) for row in rows), f".Lcudakit_{table}_end:"]
        return f".Lcudakit_{table}, .Lcudakit_{table}_end"

    def append_tables(
        self, entries: dict[str, str], shared_bytes: dict[str, int], checks: int, is_in_lockstep: bool
    ) -> None:
        text = self._string
        shared = [
            (
                text("" if _is_guard(name) else f"the shared variable '{plain_name(name)}'"),
                f".Lcudakit_shared{index} - cudakit_shared_start",
                self.sizes[name],
            )
            for index, name in enumerate(self.shared)
        ]
        self.output.append(_SHARED_SECTION)
        if self.dynamic_shared:
            self.output += [f".fill {self.gap}", ".balign 1024", ".Lcudakit_dynamic:"]
            self.output += [f".hidden {name}\n{name}:" for name in sorted(self.dynamic_shared)]
            self.output.append(f".zero {_MAX_SHARED_BYTES}")
            shared.append((text("dynamic shared memory"), ".Lcudakit_dynamic - cudakit_shared_start", "0"))
        self.output += [f".fill {self.gap if shared else 0}", ".Lcudakit_shared_stop:"]

        kernels = [(text(k), text(plain_name(k)), entry, shared_bytes[k]) for k, entry in entries.items()]
        variables = [
            (text(name), name, size)
            for name, size in self.sizes.items()
            if size.isdigit() and name not in self.shared and not _is_internal(name)
        ]
        lines = [
            (f".Lcudakit_line{index}", text(self.files[file]), int(number) + (is_library << 32))
            for index, (file, number, is_library) in enumerate(self.lines)
        ]
        self.output += ['.section .data.rel.ro.cudakit,"aw"', ".balign 8"]
        bounds = [self._rows(rows) for rows in (kernels, variables, shared, lines, zip(entries))]
        shared_size = ".Lcudakit_shared_stop - cudakit_shared_start"
        self.output += [".globl cudakit_image", "cudakit_image:"]
        head = [IMAGE_FORMAT, checks, self.gap, "cudakit_shared_memory", shared_size]
        self.output.append(_quad([*head, *bounds, int(is_in_lockstep)]))
        self.output += [f'{label}: .asciz "{literal}"' for literal, label in self.strings.items()]


def _quad(values: Iterable[object]) -> str:
    return ".quad " + ", ".join(map(str, values))


def _is_guard(symbol: str) -> bool:
    return symbol.startswith(("_ZGV", "__tls_guard"))


def _is_internal(symbol: str) -> bool:
    """Whether it is a vtable, a guard, a table of the compiler's, or one of ours."""
    return (
        "." in symbol
        or symbol.startswith(("_ZT", "_ZG", "_ZN7cudakit", "cudakit_"))
        or symbol.endswith("cudakit_entry")
    )

"""Parses NVIDIA's headers with libclang."""

import re
import subprocess
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Index, TranslationUnit

STAND_INS = Path(__file__).parent / "include"
# These make libclang parse as for Windows. `make test-windows` checks the result with a real compiler.
_FOR_WINDOWS = (
    "--target=x86_64-w64-windows-gnu",
    "-ffreestanding",
    "-nostdinc",
    "-U__cdecl",
    f"-I{STAND_INS / 'windows'}",
)


class GenerationError(Exception):
    """The headers hold something that the generator or a library's rules do not cover."""


@cache
def compiler_includes() -> str:
    return subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()


def is_unnamed(declaration: Cursor) -> bool:
    return bool(re.search(r"\((unnamed|anonymous)", declaration.type.spelling))


def enumerators(declaration: Cursor) -> dict[str, int]:
    members = (c for c in declaration.get_children() if c.kind == CursorKind.ENUM_CONSTANT_DECL)
    return {member.spelling: member.enum_value for member in members}


class Headers:
    """The declarations in some headers of one folder."""

    def __init__(self, folder: Path, names: Sequence[str], *, for_windows: bool = False) -> None:
        self.for_windows = for_windows
        self.folder = folder
        self.names = names
        self.unit = self.parse("")
        # Every diagnostic is fatal. For example, a missing system header would turn size_t into int.
        if problems := [str(problem) for problem in self.unit.diagnostics]:
            raise GenerationError("\n".join(problems))

    def parse(self, appendix: str) -> TranslationUnit:
        source = "".join(f"#include <{name}>\n" for name in self.names) + appendix
        options = [f"-I{STAND_INS}", f"-I{self.folder}", "-isystem", compiler_includes(), "-ferror-limit=0"]
        options += ["-Wno-deprecated-declarations", *(_FOR_WINDOWS if self.for_windows else ())]
        return Index.create().parse(
            "all.c", options, [("all.c", source)], TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
        )

    @cached_property
    def declarations(self) -> list[Cursor]:
        """What NVIDIA's headers and our stand-ins declare at the top level."""
        folders = (str(self.folder), str(STAND_INS))
        return [
            cursor
            for cursor in self.unit.cursor.get_children()
            if cursor.location.file and cursor.location.file.name.startswith(folders)
        ]

    def of_kind(self, kind: CursorKind) -> list[Cursor]:
        return [cursor for cursor in self.declarations if cursor.kind == kind]

    @cached_property
    def macros(self) -> dict[str, str]:
        """The text of each macro that has a body and no parameters."""
        found = {}
        for cursor in self.of_kind(CursorKind.MACRO_DEFINITION):
            name, *body = (token for token in cursor.get_tokens() if token.kind.name != "COMMENT")
            if body and body[0].extent.start.offset > name.extent.end.offset:
                found[name.spelling] = "".join(token.spelling for token in body)
        return found

    @cached_property
    def integers(self) -> dict[str, int]:
        """The value of each macro that stands for an integer or a fixed address, as the compiler sees it."""
        names = [name for name, text in self.macros.items() if not re.search(r'["{#]|\d\.\d', text)]
        # A 64-bit mask must stay unsigned, and an address must become a number.
        number = "__builtin_choose_expr(__builtin_classify_type({0}) == 1, {0}, (long long)({0}))"
        probes = "".join(f"enum {{ probe_{name} = {number.format(name)} }};\n" for name in names)
        unit = self.parse(probes)
        failed = {problem.location.line for problem in unit.diagnostics if problem.severity >= problem.Error}
        return {
            member.spelling.removeprefix("probe_"): member.enum_value
            for cursor in unit.cursor.get_children()
            if cursor.kind == CursorKind.ENUM_DECL and cursor.location.line not in failed
            for member in cursor.get_children()
            if member.spelling.startswith("probe_") and member.location.file.name == "all.c"
        }

    @cached_property
    def functions(self) -> dict[str, Cursor]:
        """Each exported function under the name that a C program writes: cuMemAlloc, not cuMemAlloc_v2."""
        symbols = {c.spelling: c for c in self.of_kind(CursorKind.FUNCTION_DECL) if not c.is_definition()}
        renamed = {}
        for name, text in self.macros.items():
            symbol = re.sub(r"^\w+\((\w+)\)$", r"\1", text)
            if symbol in symbols and (symbol != name or symbol not in renamed):
                renamed[symbol] = name
        plain = {name: cursor for name, cursor in symbols.items() if not re.search(r"_v\d+$", name)}
        named = {renamed.get(symbol, symbol): cursor for symbol, cursor in symbols.items()}
        return plain | named

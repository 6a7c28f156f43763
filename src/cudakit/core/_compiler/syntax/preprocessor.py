"""Preprocesses a source and its own headers, and remembers where each part of the result came from.

NVRTC cannot be asked for this. Libraries' headers are not read, so their macros count as undefined. The compiler
always gets the text that the user wrote, so a mistake here can lose a declaration but cannot change the code.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from cudakit import cpu
from cudakit.pathfinder._copies import nvrtc_version
from cudakit.pathfinder._toolkit import toolkit

from ..._native.platform import DATA_MODEL_MACRO
from ..flags import Settings, capability
from ..source import decode, encode, read_source
from .macros import Macros, is_true
from .tree import LITERAL, WORD

_COMMENT_OR_LITERAL = re.compile(rb"(?P<gap>//(?:\\\r?\n|.)*|/\*(?s:.*?)(?:\*/|\Z)|\\\r?\n)|" + LITERAL)
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w*)(.*)", re.MULTILINE)
_HEADER = re.compile(rb'\s*([<"])([^>"]+)[>"]')
_QUESTION = re.compile(rb"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))|\b__has_include\s*\(([^)]*)\)")
_NAME_OR_CALL = re.compile(rb"(" + WORD + rb")(?:\s*\([^()]*\))?")
_VERSIONS = (b"__CUDACC_VER_MAJOR__", b"__CUDACC_VER_MINOR__", b"CUDA_VERSION", b"CUDART_VERSION")
_ON_BOTH_DEVICES = (
    *b"true __CUDACC__ __CUDACC_RTC__ __STDC__ __has_include __has_builtin NULL assert".split(),
    DATA_MODEL_MACRO,
)
_STANDARDS = {"03": 199711, "11": 201103, "14": 201402, "17": 201703, "20": 202002}
# These are large, and declare no kernel of the user's, wherever they are found. Many projects have a folder named
# cuda, whose headers differ from libcu++'s in having a suffix.
_LIBRARY = re.compile(
    r"(ATen|boost|c10|cub|cudakit|cute|cutlass|nv|pybind11|thrust|torch)/.*|cuda/([^.]*|(std/)?__.*)|Python\.h"
)
_IN_A_LIBRARYS_FOLDER = ("cuda_runtime.h", "stdint.h")


class Inclusion(NamedTuple):
    """An `#include` that takes effect. `file` is the header's text, if it is one of the source's own."""

    start: int
    end: int
    name: str
    is_quoted: bool
    file: File | None


@dataclass(eq=False)
class File:
    """One reading of a file. A header with `#pragma once` is empty at all but the first."""

    path: str
    text: bytes
    inclusions: list[Inclusion] = field(default_factory=list)
    once: tuple[int, int] | None = None


class Piece(NamedTuple):
    """Part of the result, at `offset`: a file's text from `start` to `end`, or what that expands to."""

    offset: int
    text: bytes
    file: File
    start: int
    end: int
    is_expansion: bool


def _blank_comment(found: re.Match[bytes]) -> bytes:
    return b" " * len(found[0]) if found["gap"] else found[0].replace(b"\n", b" ")


class Preprocessed:
    """The source as the compiler's parser sees it, with no comments.

    Raises:
        TooComplexError, RecursionError: Macros or includes nest without end.
    """

    def __init__(self, code: bytes, name: str, settings: Settings) -> None:
        self.main = File(name, code)
        self.files = [self.main]
        self.pieces: list[Piece] = []
        self._settings, self._macros, self._size = settings, Macros(), 0
        self._folders = [
            folder
            for folder in settings.get("include_path", ())
            if not any(os.path.exists(os.path.join(folder, name)) for name in _IN_A_LIBRARYS_FOLDER)
        ]
        self._read_once: set[str] = set()
        for macro in settings.get("define_macro", ()):
            defined, is_given, body = macro.partition("=")
            self._macros.define(encode(f"{defined} {body if is_given else 1}"))
        for undefined in settings.get("undefine_macro", ()):
            self._macros.undefine(encode(undefined))
        for header in settings.get("pre_include", ()):
            self._follow(header, [""])
        self._read(self.main)
        self.text = b"".join(piece.text for piece in self.pieces)

    def file_at(self, offset: int) -> File:
        return self.pieces[bisect_right(self.pieces, offset, key=lambda piece: piece.offset) - 1].file

    def _read(self, file: File) -> None:
        text = _COMMENT_OR_LITERAL.sub(_blank_comment, file.text)
        # For each open `#if`: "taken" in its true branch, "waiting" before that, and "done" after it.
        branches: list[str] = []
        last = 0
        for directive in _DIRECTIVE.finditer(text):
            is_active = branches[-1:] in ([], ["taken"])
            if is_active:
                self._emit_code(file, text, last, directive.start())
            else:  # It goes with the declaration around it, in case the compiler takes this branch.
                self._emit(b"\n", file, last, directive.start(), is_expansion=True)
            word, rest, last = directive[1], directive[2], directive.end()
            if word in (b"if", b"ifdef", b"ifndef"):
                branches.append(self._branch(word, rest, file) if is_active else "done")
            elif word.startswith(b"el") and branches:
                branches[-1] = self._branch(word, rest, file) if branches[-1] == "waiting" else "done"
            elif word == b"endif":
                del branches[-1:]
            elif is_active:
                self._obey(word, rest, file, directive.span())
        if branches[-1:] in ([], ["taken"]):
            self._emit_code(file, text, last, len(text))

    def _obey(self, word: bytes, rest: bytes, file: File, span: tuple[int, int]) -> None:
        if word == b"define":
            self._macros.define(rest)
        elif word == b"undef":
            self._macros.undefine(rest)
        elif word == b"include" and (
            header := _HEADER.match(rest) or _HEADER.match(self._macros.expand(rest))
        ):
            name, is_quoted = decode(header[2]), header[1] == b'"'
            included = self._follow(name, [os.path.dirname(file.path)] * is_quoted)
            file.inclusions.append(Inclusion(*span, name, is_quoted, included))
        elif word == b"pragma" and rest.split() == [b"once"]:
            file.once = span
            self._read_once.add(os.path.realpath(file.path))
        elif word == b"pragma" and rest.split()[:1] in ([b"unroll"], [b"omp"]):
            self._emit(b"\n", file, *span, is_expansion=True)  # It belongs to the statement that follows.

    def _find(self, name: str, nearby: list[str]) -> str | None:
        paths = (os.path.join(folder, name) for folder in (*nearby, *self._folders))
        return None if _LIBRARY.fullmatch(name) else next(filter(os.path.isfile, paths), None)

    def _follow(self, name: str, nearby: list[str]) -> File | None:
        if not (path := self._find(name, nearby)):
            return None
        try:
            file = File(path, b"" if os.path.realpath(path) in self._read_once else encode(read_source(path)))
        except (OSError, ValueError):
            return None
        self._macros.spend(1000)
        self.files.append(file)
        self._read(file)
        return file

    def _emit_code(self, file: File, text: bytes, start: int, end: int) -> None:
        last = start
        for first, stop, expansion in self._macros.uses(text[start:end]):
            self._emit(text[last : start + first], file, last, start + first)
            self._emit(b" %s " % expansion, file, start + first, start + stop, is_expansion=True)
            last = start + stop
        self._emit(text[last:end], file, last, end)
        self._emit(b"\n", file, end, end, is_expansion=True)

    def _emit(self, text: bytes, file: File, start: int, end: int, *, is_expansion: bool = False) -> None:
        if text:
            self.pieces.append(Piece(self._size, text, file, start, end, is_expansion))
            self._size += len(text)

    def _branch(self, word: bytes, condition: bytes, file: File) -> str:
        if word == b"else":
            return "taken"
        if word.endswith(b"def"):
            return "taken" if self._is_defined(condition.strip()) != word.endswith(b"ndef") else "waiting"

        def answer(question: re.Match[bytes]) -> bytes:
            if header := _HEADER.match(question[3] or b""):
                name = decode(header[2])
                return b"%d" % bool(self._find(name, [os.path.dirname(file.path)]) or name.startswith("cu"))
            return b"%d" % self._is_defined(question[1] or question[2] or b"")

        expanded = _QUESTION.sub(answer, self._macros.expand(_QUESTION.sub(answer, condition)))
        numbers = _NAME_OR_CALL.sub(lambda name: b"%d" % (self._predefined(name[1]) or 0), expanded)
        return "taken" if is_true(numbers) else "waiting"

    def _is_defined(self, name: bytes) -> bool:
        return name in self._macros or self._predefined(name) is not None

    def _predefined(self, name: bytes) -> int | None:
        if name in _VERSIONS:
            nvrtc = None if cpu.is_selected() else toolkit().nvrtc
            major, minor = (nvrtc and nvrtc_version(nvrtc)) or (13, 0)
            return (major, minor, *[major * 1000 + minor * 10] * 2)[_VERSIONS.index(name)]
        if name in _ON_BOTH_DEVICES:
            return 1
        match name:
            case b"__CUDAKIT_CPU__" if cpu.is_selected():
                return 1
            case b"__CUDA_ARCH__":
                return 10 * capability(self._settings)
            case b"__cplusplus":
                return _STANDARDS.get(self._settings.get("std", ("17",))[0][-2:], 202302)
        return None

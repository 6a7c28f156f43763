"""Edits a source by places in its preprocessed text, and puts its own headers into it. Every line keeps its number."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cudakit.core._compiler.source import line_directive
from cudakit.core._compiler.syntax.preprocessor import File, Preprocessed

# The CPU device's compiler defines these macros, and NVRTC does not. They are renamed in conditions, so that both
# compilers take the branches that were edited.
_HOST_MACRO = re.compile(rb"\b__(?:GNU[CG]\w*|clang\w*|linux|unix|x86_64|aarch64|SSE\w*)__\b")
_CONDITION = re.compile(rb"^[ \t]*#[ \t]*(?:el)?if(?:\\\r?\n|.)*", re.MULTILINE)


class Edit(NamedTuple):
    """Replaces the text from `start` to `end`."""

    start: int
    end: int
    text: bytes = b""


def _applied(text: bytes, edits: Iterable[Edit]) -> bytes:
    parts, last = [], 0
    for start, end, replacement in sorted(edits):
        parts += [text[last:start], replacement, b"\n" * text.count(b"\n", start, end) or b" "]
        last = end
    return b"".join([*parts, text[last:]])


def _by_file(source: Preprocessed, edits: Iterable[Edit]) -> dict[File, list[Edit]]:
    offsets = [piece.offset for piece in source.pieces]
    by_piece = defaultdict(list)
    for start, end, text in edits:
        start = end - len(source.text[start:end].lstrip())
        for number in range(bisect_right(offsets, start) - 1, bisect_right(offsets, end - 1)):
            offset, size = offsets[number], len(source.pieces[number].text)
            by_piece[number].append(Edit(max(start - offset, 0), min(end - offset, size), text))
            text = b""
    by_file: dict[File, list[Edit]] = defaultdict(list)
    for number, own in by_piece.items():
        _, text, file, start, end, is_expansion = source.pieces[number]
        if not is_expansion:
            by_file[file] += [Edit(start + first, start + stop, new) for first, stop, new in own]
        elif start < end:
            # One macro may define both a kernel and its launcher.
            by_file[file].append(Edit(start, end, b" ".join(_applied(text, own).splitlines())))
    return by_file


def rewritten(source: Preprocessed, edits: Iterable[Edit], dropped_headers: set[str]) -> bytes:
    """Returns the edited source as one text."""
    by_file = _by_file(source, edits)

    def whole(file: File) -> bytes:
        own = by_file.get(file, []) + ([Edit(*file.once)] if file.once else [])
        for start, end, name, _, header in file.inclusions:
            if header:
                back = line_directive(file.text.count(b"\n", 0, start) + 1, file.path)
                own.append(
                    Edit(start, end, b"%s%s\n\n%s" % (line_directive(1, header.path), whole(header), back))
                )
            elif name in dropped_headers:
                own.append(Edit(start, end))
        return _applied(file.text, own)

    return _CONDITION.sub(lambda line: _HOST_MACRO.sub(rb"cudakit_no\g<0>", line[0]), whole(source.main))

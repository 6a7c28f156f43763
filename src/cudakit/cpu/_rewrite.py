"""Turns preprocessed CUDA C++ into plain C++, keeping every line where it was.

A kernel keeps its name and signature, so that it mangles as on a GPU, but its body moves into a
local class, beside a constant that tells the runtime how to call it::

    void scale(float* x) { struct Body { static void run(float* x) { ... } }; static Entry entry = ...; }

The compiler thus makes one entry for each kernel that exists, however it was instantiated.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      ^\#[^\n]*                                             # a line marker or a pragma
    | (?:u8|[uUL])?R"([^(\s]*)\((?s:.*?)\)\1"               # a raw string
    | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
    | \d(?:'?[\w.])* | \w+ | <<< | \S
    """,
    re.MULTILINE | re.VERBOSE,
)
_CLOSER = {"(": ")", "{": "}", "[": "]"}
_TAKES_PARENTHESES = {
    "__launch_bounds__",
    "__attribute__",
    "alignas",
    "decltype",
    "noexcept",
    "requires",
    "sizeof",
}
# What may stand before a variable's type. `__constant__` has become `__attribute__((used))`.
_SPECIFIERS = {
    "static",
    "extern",
    "const",
    "constexpr",
    "volatile",
    "__shared__",
    "__attribute__",
    "(",
    "used",
    ")",
}


class Rewritten(NamedTuple):
    text: str
    has_volatile: bool


def rewrite(text: str, is_users: Callable[[str], bool]) -> Rewritten:
    """Rewrites the parts of `text` that come from the files for which `is_users` holds."""
    rewriter = _Rewriter(text, is_users)
    rewriter.run()
    return Rewritten(rewriter.result(), "volatile" in rewriter.tokens)


class _Rewriter:
    """Edits tokens in place. Malformed code is left alone, for the compiler to complain about."""

    def __init__(self, text: str, is_users: Callable[[str], bool]) -> None:
        self.tokens: list[str] = []
        self.gaps: list[str] = []  # the text before each token, and after the last
        end = 0
        for start, stop in _users_spans(text, is_users):
            for match in _TOKEN.finditer(text, start, stop):
                if not match[0].startswith("#"):
                    self.gaps.append(text[end : match.start()])
                    self.tokens.append(match[0])
                    end = match.end()
        self.gaps.append(text[end:])

    def result(self) -> str:
        text = "".join(gap + token for gap, token in zip(self.gaps, [*self.tokens, ""], strict=True))
        # Clang would obey these, and its preprocessor leaves the macros in them unexpanded.
        return re.sub(r"(?m)^#pragma (?:no)?unroll.*", "", text)

    def run(self) -> None:
        for index, token in enumerate(self.tokens):
            if token == "alignas":
                self.alignment(index)
        in_code: list[bool] = []  # for each open brace, whether it is more than a namespace's
        for index, token in enumerate(list(self.tokens)):
            if token == "{":
                head = self.tokens[self.statement_start(index) : index]
                in_code.append("namespace" not in head and head[-2:-1] != ["extern"])
            elif token == "}":
                del in_code[-1:]
            elif token == "__global__":
                self.kernel(index)
            elif token == "__shared__":
                self.shared(index, any(in_code))
            elif token in ("asm", "__asm__", "__asm"):
                self.inline_assembly(index)
            elif token == "<<<" and self.tokens[index - 1] != "operator":
                self.tokens[index] = (
                    '; static_assert(false, "the CPU device lacks launches from a kernel"); <<<'
                )
        for index, token in enumerate(self.tokens):
            if token == "__launch_bounds__":
                self.erase(index, self.closer(index + 1) + 1)

    def statement_start(self, index: int) -> int:
        while index and not self.tokens[index - 1].endswith((";", "{", "}")):
            index -= 1
        return index

    def find(self, wanted: tuple[str, ...], index: int) -> int:
        """The next wanted token outside any brackets, or the number of tokens."""
        while index < len(self.tokens) and self.tokens[index] not in wanted:
            index = (self.closer(index) if self.tokens[index] in _CLOSER else index) + 1
        return min(index, len(self.tokens))

    def closer(self, opener: int) -> int:
        depth = 0
        for index in range(opener, len(self.tokens)):
            depth += (self.tokens[index] in _CLOSER) - (self.tokens[index] in _CLOSER.values())
            if depth <= 0:
                return index
        return len(self.tokens)

    def erase(self, start: int, stop: int) -> None:
        self.tokens[start:stop] = [""] * len(self.tokens[start:stop])

    def copy(self, opener: int) -> str:
        """A bracket with its contents, on one line."""
        indices = range(opener, min(self.closer(opener) + 1, len(self.tokens)))
        return "".join((" " if self.gaps[i] else "") + self.tokens[i] for i in indices)

    def kernel(self, index: int) -> None:
        body = self.find(("{", ";"), index)
        end = self.closer(body)
        self.tokens[index] = ""
        if end == len(self.tokens) or self.tokens[body] == ";":
            return
        parameters = None
        opener = index
        while (opener := self.find(("(", "{"), opener)) < body:
            if self.tokens[opener - 1] not in _TAKES_PARENTHESES:
                parameters = opener
            opener = self.closer(opener) + 1
        if parameters is None:
            return
        head = range(self.statement_start(index), body)
        bounds = next((self.copy(i + 1) for i in head if self.tokens[i] == "__launch_bounds__"), "()")
        name = self.tokens[parameters - 1]
        for i in range(body, end):
            if self.tokens[i] in ("__func__", "__FUNCTION__"):
                self.tokens[i] = f'"{name}"'
        self.tokens[index] = "__attribute__((used))"
        self.tokens[body] = f"{{ struct cudakit_body {{ static void cudakit_run{self.copy(parameters)} {{"
        self.tokens[end] = (
            "} }; __attribute__((used)) static constexpr ::cudakit::Entry cudakit_entry = "
            f"::cudakit::Kernel<cudakit_body>::entry(::cudakit::max_threads{bounds}); }}"
        )

    def alignment(self, index: int) -> None:
        """Moves it to the front of `__shared__ alignas(16) float tile[4]`, where a host compiler wants it."""
        start = self.statement_start(index)
        if start < index and _SPECIFIERS.issuperset(self.tokens[start:index]):
            self.gaps[start] += f"alignas{self.copy(index + 1)} "
            self.erase(index, self.closer(index + 1) + 1)

    def shared(self, index: int, is_in_code: bool) -> None:
        start, end = self.statement_start(index), self.find((";",), index)
        if "extern" not in self.tokens[start:end]:
            self.tokens[index] = "thread_local"
            return
        self.tokens[index] = ""
        keyword = self.tokens.index("extern", start)
        self.tokens[keyword] = "" if is_in_code else "extern __thread"
        while (bracket := self.find(("[", ";"), index)) < end:
            index = self.find((",", ";"), bracket)
            if is_in_code:  # where GCC would ignore an asm label, in a template
                self.tokens[bracket - 1] = f"(&{self.tokens[bracket - 1]})"
                self.gaps[index] += " = ::cudakit::DynamicShared{}"
            else:
                while self.tokens[bracket] == "[":
                    bracket = self.closer(bracket) + 1
                self.gaps[bracket] += ' asm("cudakit_dynamic_shared") '

    def inline_assembly(self, index: int) -> None:
        opener = self.find(("(",), index)
        end = self.closer(opener)
        self.erase(index + 1, opener)  # so that `asm volatile` does not count as a volatile access
        template = self.tokens[opener + 1 : min(end, self.find((":",), opener + 1))]
        if set(template) <= {'""'}:
            self.tokens[index] = "asm volatile"
        else:
            self.erase(opener, end + 1)
            self.tokens[index] = "::cudakit_inline_ptx()"


def _users_spans(text: str, is_users: Callable[[str], bool]) -> list[tuple[int, int]]:
    markers = list(re.finditer(r'(?m)^# \d+ "(.*)"[ \d]*$', text))
    stops = [marker.start() for marker in markers[1:]] + [len(text)]
    return [(marker.end(), stop) for marker, stop in zip(markers, stops, strict=True) if is_users(marker[1])]

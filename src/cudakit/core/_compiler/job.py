"""The checked inputs of one compile."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import NamedTuple

from cudakit._environment import envvar_bool

from .._native.driver import note_code
from .._native.options import as_options
from . import flags
from .options import DEFAULT_NAME, ProgramOptions, settings_for
from .source import check_length, decode, encode

TARGETS = {"c++": ("ptx", "cubin", "ltoir"), "ptx": ("cubin",), "nvvm": ("ptx", "ltoir")}


class Job(NamedTuple):
    """Everything that decides a compile's result, except the compiler and the headers."""

    code: bytes
    code_type: str
    name: str
    settings: flags.Settings
    target: str = ""
    expressions: tuple[str, ...] = ()
    reuses_headers: bool = False  # A hint that the same headers will be compiled again

    @property
    def may_include(self) -> bool:
        if self.code_type != "c++":
            return False
        # A backslash at the end of a line can split the word.
        is_spliced = b"\\\n" in self.code or b"\\\r" in self.code
        return b"include" in self.code or is_spliced or "pre_include" in self.settings

    def aimed_at(self, target_type: str, name_expressions: Iterable[str | bytes]) -> Job:
        """Returns this job with its target and names. Raises ValueError if it could make nothing."""
        target, settings = str(target_type).lower(), self.settings
        # The linker refuses the second, with an error of its own class.
        if target not in TARGETS[self.code_type] and (self.code_type, target) != ("ptx", "ptx"):
            choices = ", ".join(TARGETS[self.code_type])
            raise ValueError(
                f'Unsupported target_type="{target}" for {self.code_type}: choose from {choices}'
            )
        if target == "ltoir":
            settings = {**settings, "link_time_optimization": (True,)}
        elif "link_time_optimization" in settings and self.code_type == "nvvm":
            warnings.warn(f"link_time_optimization is ignored for the target {target!r}", stacklevel=3)
            settings = {name: values for name, values in settings.items() if name != "link_time_optimization"}
        elif "link_time_optimization" in settings and self.code_type == "c++":
            raise ValueError(f"link_time_optimization makes no {target}: compile to 'ltoir', and link that")
        expressions = tuple(sorted({_checked_expression(name) for name in name_expressions}))
        if expressions and self.code_type != "c++":
            raise ValueError(f"name expressions are C++, and this program is {self.code_type}")
        return Job(self.code, self.code_type, self.name, settings, target, expressions)


def _checked_expression(name: object) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"a name expression is a str or bytes, not {type(name).__name__}")
    if not (text := decode(name)).strip() or "\0" in text or "\n" in text:
        raise ValueError(f"a name expression is one line of C++, not {name!r}")
    return text


def make_job(code: str | bytes | bytearray, code_type: str, options: object) -> Job:
    """Checks a program's inputs, and copies them so that later changes to them have no effect."""
    code_type = str(code_type).lower()
    if code_type not in TARGETS:
        raise RuntimeError(f"Unsupported code_type={code_type!r}: choose from {', '.join(TARGETS)}")
    given = as_options(ProgramOptions, options)
    (name,) = flags.values_of("name", flags.path, DEFAULT_NAME if given.name is None else given.name)
    settings = flags.without_idle(settings_for(given), code_type)
    if isinstance(code, str | bytes | bytearray):
        check_length(len(code), name)
    if isinstance(code, str):
        # The PTX that a compile returns ends in a zero byte.
        data = encode(code.removeprefix("\ufeff").rstrip("\0"))
        if b"\0" in data:
            raise ValueError(f"{name} holds zero bytes, so it is not UTF-8 text: was it saved as UTF-16?")
    elif code_type == "nvvm" and isinstance(code, bytes | bytearray):
        data = bytes(code)
    else:
        raise TypeError(f"{code_type} source must be a str, not {type(code).__name__}")
    note_code(data)
    job = Job(data, code_type, name, settings)
    if job.may_include and envvar_bool("CUDAKIT_CHECK"):
        settings["define_macro"] = (*settings.get("define_macro", ()), "CUDAKIT_CHECK_BOUNDS")
    if code_type == "c++" and "debug" not in settings and envvar_bool("CUDAKIT_LINEINFO"):
        settings["lineinfo"] = (True,)
    return job

"""Reads a library's TOML file: how its names are spelled in Python, and what its C types do not say.

docs/design/generator.md describes the keys and the roles.
"""

import keyword
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "libraries"
Options = dict[str, Any]


def matches(patterns: Iterable[str], name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def camel_case(name: str) -> str:
    """Keeps a version suffix: MEMCPY_NODE_PARAMS_v2 gives MemcpyNodeParams_v2."""
    stem, mark, version = re.split(r"(_v)(?=\d+$)", name) if re.search(r"_v\d+$", name) else (name, "", "")
    words = (word.capitalize() if stem.isupper() else word[0].upper() + word[1:] for word in stem.split("_"))
    return "".join(words) + mark + version


def respelled(spellings: dict[str, str], name: str) -> str:
    for pattern, replacement in spellings.items():
        name = re.sub(pattern, replacement, name)
    return name


def parse_rule(text: str) -> tuple[str, Options]:
    """Splits "list count=numNodes slack=1" into its role and its options."""
    role, *settings = text.split()
    pairs = (setting.split("=") for setting in settings)
    return role, {key: int(value) if re.fullmatch(r"-?\d+", value) else value for key, value in pairs}


def extended(base: Any, more: Any) -> Any:
    if isinstance(base, dict):
        kept = {key: value for key, value in base.items() if key not in more}
        return kept | {key: extended(base.get(key), value) for key, value in more.items()}
    return base + more if isinstance(base, list) else more


@dataclass
class Rules:
    name: str
    headers: list[str]
    status: str
    raises: bool = False
    any_version: bool = False
    keeps_versions: bool = False
    long_prefix: str = "NVML_"
    prefix: str = ""
    error: str = ""
    symbol: str = ""
    aliases: dict[str, str] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    skip: list[str] = field(default_factory=list)
    quick: list[str] = field(default_factory=list)
    wrapped: list[str] = field(default_factory=list)
    arrays: list[str] = field(default_factory=list)
    long_names: list[str] = field(default_factory=list)
    respell: dict[str, str] = field(default_factory=dict)
    word_respell: dict[str, str] = field(default_factory=dict)
    class_respell: dict[str, str] = field(default_factory=dict)
    error_names: dict[str, str] = field(default_factory=dict)
    parameter_names: dict[str, str] = field(default_factory=dict)
    member_names: dict[str, str] = field(default_factory=dict)
    enums: dict[str, list[str]] = field(default_factory=dict)
    held_back: dict[str, int] = field(default_factory=dict)
    cython_types: list[str] = field(default_factory=list)
    cython_spellings: dict[str, list[str]] = field(default_factory=dict)
    cython_extras: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    members: dict[str, dict[str, str]] = field(default_factory=dict)
    functions: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def read(cls, name: str) -> "Rules":
        """Reads a library's rules.

        A file that `extends` another inherits its name and its rules. The file's own keys are merged into the
        inherited ones, except that the keys listed in `replaces` overwrite them.
        """
        own = tomllib.loads((FOLDER / f"{name}.toml").read_text())
        if "extends" not in own:
            return cls(name, **own)
        rules, replaced = cls.read(own.pop("extends")), own.pop("replaces", ())
        for key, value in own.items():
            setattr(rules, key, value if key in replaced else extended(getattr(rules, key), value))
        return rules

    def snake(self, name: str) -> str:
        return snake_case(respelled(self.word_respell, name)) if self.raises else name

    def covers(self, patterns: Iterable[str], name: str) -> bool:
        """Whether a function or a struct is among the patterns."""
        return matches(patterns, name) or (
            self.any_version and matches(patterns, re.sub(r"_v\d+$", "", name))
        )

    def plain_symbol(self, name: str) -> str:
        match = re.fullmatch(self.symbol, name)
        return match[1] if match else name

    def symbol_to_load(self, c_name: str, declared: str) -> str:
        """The name that the loader looks up. For the driver, that is the name that a C program writes."""
        return c_name if self.name == "driver" else self.plain_symbol(declared)

    def type_name(self, name: str) -> str:
        if not self.raises:
            return name
        name = re.sub(f"^(?:{self.prefix})|_s?t$", "", name)
        return respelled(self.class_respell, camel_case(name)) if self.class_respell else name

    def function_name(self, name: str) -> str:
        hidden = "_" * self.covers(self.wrapped, name)
        return hidden + self.snake(respelled(self.respell, re.sub(f"^(?:{self.prefix})", "", name)))

    def parameter_name(self, name: str) -> str:
        name = self.parameter_names.get(name, self.snake(name))
        return name + "_" * keyword.iskeyword(name)

    def member_name(self, name: str) -> str:
        name = self.member_names.get(name, self.snake(name))
        return name + "_" * keyword.iskeyword(name)

    def find(self, section: dict[str, dict[str, str]], owner: str, name: str) -> tuple[str, Options]:
        """The last rule whose patterns match a function and its parameter, or a struct and its member."""
        found = [
            rule
            for owners, rules in section.items()
            if self.covers([owners], owner)
            for names, rule in rules.items()
            if re.fullmatch(names, name)
        ]
        return parse_rule(found[-1]) if found else ("", {})

"""Writes the Python module that holds a library's tables."""

from typing import Any

from codegen.functions import Functions
from codegen.rules import matches
from codegen.types import Types

Tables = dict[str, dict[str, Any]]


def array_structs(types: Types) -> tuple[str, ...]:
    return tuple(name for name in types.structs if matches(types.rules.arrays, name))


def dtypes(types: Types) -> dict[str, str]:
    public = [name for name in types.structs if types.rules.raises and not name.startswith("_")]
    return {f"{types.rules.snake(name)}_dtype": name for name in public}


def errors(types: Types) -> dict[str, int]:
    """The name of an exception class for each failing status, where the library has such classes."""
    if not types.rules.error:
        return {}
    _, names, values = types.enums[types.rules.type_name(types.rules.status)]
    words = [name.removeprefix("ERROR_").title().replace("_", "") for name in names]
    named = {f"{word}Error": value for word, value in zip(words, values, strict=True) if value}
    return {types.rules.error_names.get(name, name): value for name, value in named.items()}


def tables_of(types: Types, functions: Functions) -> Tables:
    return {
        "CONSTANTS": types.constants,
        "ALIASES": types.aliases,
        "ENUMS": types.enums,
        "HANDLES": types.handles,
        "STRUCTS": types.structs,
        "DTYPES": dtypes(types),
        "ERRORS": errors(types),
        "FUNCTIONS": functions.table,
    }


def table_module(types: Types, functions: Functions) -> str:
    return module_of(tables_of(types, functions), ARRAYS=array_structs(types))


def module_of(tables: Tables, **constants: object) -> str:
    lines = ["from cudakit.bindings._table import Table", ""]
    lines += [f"{name} = {value!r}" for name, value in constants.items()]
    for title, table in tables.items():
        lines += [f'{title} = Table("""\\', *(f"{name} {row!r}" for name, row in table.items()), '""")']
    return "\n".join(lines) + "\n"


def variant_module(base: str, changed: Tables, whole: Tables, of_base: Tables, **constants: object) -> str:
    """Tables that take from the module `base` each row of `whole` that is not in `changed`."""
    lines = [f"from cudakit.bindings._generated import {base}", ""]
    lines += [f"{name} = {value!r}" for name, value in constants.items()]
    for title, table in changed.items():
        absent = " ".join(name for name in of_base[title] if name not in whole[title])
        rows = (f"{name} {row!r}" for name, row in table.items())
        lines += [f'{title} = {base}.{title}.variant({absent!r}, """\\', *rows, '""")']
    return "\n".join(lines) + "\n"

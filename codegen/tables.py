"""Writes the Python module that holds a library's tables."""

from typing import Any

from codegen.functions import Functions
from codegen.library import Library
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


def table_files(library: Library) -> dict[str, str]:
    tables, on_windows = (tables_of(each.types, each.functions) for each in (library, library.on_windows))
    files = files_of(library.name, tables, ARRAYS=array_structs(library.types))
    for title, table in tables.items():
        if rows := {
            name: on_windows[title][name] for name in table if on_windows[title][name] != table[name]
        }:
            files[f"{library.name}.txt"] += rows_of({f"{title} ON WINDOWS": rows})
    return files


def rows_of(tables: Tables) -> str:
    sections = (
        [f"[{title}]", *(f"{name} {row!r}" for name, row in table.items())] for title, table in tables.items()
    )
    return "".join(f"{line}\n" for section in sections for line in section)


def files_of(name: str, tables: Tables, **constants: object) -> dict[str, str]:
    """Returns the text of a table module and of the file that holds its rows, by file name."""
    lines = ["from cudakit.bindings._table import Table, texts_beside", "", "_texts = texts_beside(__file__)"]
    lines += [f"{label} = {value!r}" for label, value in constants.items()]
    lines += [f'{title} = Table(_texts["{title}"])' for title in tables]
    return {f"{name}.py": "\n".join(lines) + "\n", f"{name}.txt": rows_of(tables)}


def variant_files(
    base: str, changed: Tables, whole: Tables, of_base: Tables, **constants: object
) -> dict[str, str]:
    """CUDA 12's tables, which take from the module `base` each row of `whole` that is not in `changed`."""
    lines = [
        f"from cudakit.bindings._generated import {base}",
        "from cudakit.bindings._table import texts_beside",
    ]
    lines += [
        "",
        "_texts = texts_beside(__file__)",
        *(f"{label} = {value!r}" for label, value in constants.items()),
    ]
    for title in changed:
        absent = " ".join(name for name in of_base[title] if name not in whole[title])
        lines.append(f'{title} = {base}.{title}.variant({absent!r}, _texts["{title}"])')
    return {f"{base}12.py": "\n".join(lines) + "\n", f"{base}12.txt": rows_of(changed)}

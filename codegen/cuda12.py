"""Describes CUDA 12 by how it differs from the current release."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codegen.library import Library
from codegen.tables import Tables, tables_of
from codegen.types import TableType

CLASSES = ("ENUMS", "HANDLES", "STRUCTS")


def gather_headers(packages: Path, current: Path, folder: Path) -> Path:
    """Merges the headers of CUDA 12's wheels into one folder.

    CUDA 12's `crt` headers only define macros, so the current release's are used in their place.
    """
    shutil.copytree(current / "crt", folder / "crt")
    for wheel in ("cuda_runtime", "cuda_profiler_api"):
        shutil.copytree(packages / "nvidia" / wheel / "include", folder, dirs_exist_ok=True)
    return folder


def names_in(row: Any) -> Iterator[str]:
    if isinstance(row, str):
        yield row
    elif isinstance(row, tuple):
        for part in row:
            yield from names_in(part)


def shared_tables(old: Library, new: Library, own_in_driver: set[str]) -> tuple[Tables, set[str]]:
    """Returns the old rows that differ from the new ones, and the classes that the two cannot share.

    A class is shared if its row and the rows of its members' types are unchanged. The status enum is always
    shared.
    """
    olds, news = tables_of(old.types, old.functions), tables_of(new.types, new.functions)
    olds["ENUMS"] = olds["ENUMS"] | {old.rules.status: news["ENUMS"][old.rules.status]}
    rows = {name: (row, news[title].get(name)) for title in CLASSES for name, row in olds[title].items()}
    own = {name for name, (row, newer) in rows.items() if row != newer}
    own |= {f"driver.{name}" for name in own_in_driver}
    own |= {name for name, target in old.types.aliases.items() if "." in target and target in own}
    while more := {name for name, (row, _) in rows.items() if own & set(names_in(row))} - own:
        own |= more
    return {
        title: {name: row for name, row in table.items() if name in own or row != news[title].get(name)}
        for title, table in olds.items()
    }, own


def fits(old: Library, new: Library, before: TableType, now: TableType, *, may_grow: bool) -> bool:
    """Whether code that was compiled for the type `before` can safely read and write the type `now`."""
    if isinstance(before, tuple) or isinstance(now, tuple):
        if before[0] != now[0] or before[0] not in ("array", "pointer"):
            return before == now
        return before[2:] == now[2:] and fits(old, new, before[1], now[1], may_grow=may_grow)
    if before not in old.types.structs or now not in new.types.structs:
        return before == now or (before in old.types.enums and now in new.types.enums)
    (size, _, members), (new_size, _, new_members) = old.types.structs[before], new.types.structs[now]
    places = {row[0]: row for row in new_members}
    return (size <= new_size if may_grow else size == new_size) and all(
        name in places
        and places[name][2] == offset
        and (kind == ("pointer", before) or fits(old, new, kind, places[name][1], may_grow=True))
        for name, kind, offset, *_ in members
    )


def serves(old: Library, new: Library, before: tuple[Any, ...], now: tuple[Any, ...]) -> bool:
    """Whether an old function can be called as the new one is declared."""
    return bool(before[1] == now[1]) and all(
        fits(old, new, was[2], row[2], may_grow="count" not in (*row[3:], {})[0])
        for was, row in zip(before[4], now[4], strict=True)
    )


def runtime_symbols(old: Library, new: Library) -> dict[str, tuple[str, ...]]:
    """Maps each current symbol to the compatible CUDA 12 symbols, newest first.

    A function is left out if its own symbol is the only compatible one.
    """
    found = {}
    for name, row in new.functions.table.items():
        pattern = rf"_?{name.lstrip('_')}(_v\d)?"
        versions = [before for label, before in old.functions.table.items() if re.fullmatch(pattern, label)]
        symbols = sorted((before[0] for before in versions if serves(old, new, before, row)), reverse=True)
        if symbols != [row[0]]:
            found[row[0]] = tuple(symbols)
    return found

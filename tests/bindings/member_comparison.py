"""Sets each member of each struct to edge values, in cudakit and in the reference, and reads it back.

Run as a program, with a library's name; it prints a JSON report.
"""

import contextlib
import json
import random
import re
import sys
import warnings

from bindings.edge_values import disagreement, full_kind, is_known_to_reference, values_for
from bindings.likeness import differences
from bindings.tables import engine_of, ours, theirs
from differences import is_declared


def paths_in(tables, name):
    """The way to each member, through the anonymous structs that have no class of their own to test."""
    for member, described, *_ in tables.STRUCTS[name][2]:
        if isinstance(described, str) and described.startswith("_") and name not in tables.ARRAYS:
            yield from (((member, *path), inner) for path, inner in paths_in(tables, described))
        elif not str(described).startswith("_") and not member.startswith("_"):
            yield (member,), described


def follow(struct, path):
    for step in path:
        struct = getattr(struct, step)
    return struct


def observe(cls, path, value):
    """All that a program can see after it has set the member, or the exception."""
    struct = cls()
    try:
        setattr(follow(struct, path[:-1]), path[-1], value)
    except Exception as error:
        return error
    try:
        seen = {"struct": struct, "member": follow(struct, path)}
    except Exception as error:
        error.is_from_reading = True
        return error
    if isinstance(seen["member"], list):
        for item in follow(struct, path):
            with contextlib.suppress(AttributeError, ValueError):
                scribble(item)
        seen["after changing an item"] = follow(struct, path)
    if hasattr(cls, "from_ptr"):
        seen["through from_ptr"] = follow(cls.from_ptr(struct.ptr, owner=struct), path)
    else:
        seen["through _ptr"] = follow(cls(_ptr=struct.getPtr()), path)
    return seen


def scribble(item):
    for name in dir(item):
        if not name.startswith("_") and type(getattr(item, name, None)) is int:
            setattr(item, name, 9)


def compare(library, name, path, kind, label, make):
    case = f"bindings.{library}.{name}.{'.'.join(path)} ({kind}) = {label}"
    mine = observe(getattr(ours(library), name), path, kept := make(ours(library)))
    if is_declared(f"{case}: it crashes"):
        return
    reference = observe(getattr(theirs(library), name), path, kept := (kept, make(theirs(library)))[1])
    if isinstance(mine, Exception) or isinstance(reference, Exception):
        if how := disagreement(mine, reference):
            yield (
                f"{case}: {how}",
                " ".join(repr(each) for each in (mine, reference) if isinstance(each, Exception)),
            )
        return
    is_ours_to_place = kind in ("text", "kernel_arguments") and not isinstance(kept, int)
    for view in mine.keys() - {"struct"}:
        for found in differences(
            mine[view], reference.get(view), compare_values=not is_ours_to_place or kind == "text"
        ):
            yield f"{case}: {view} differs", found


def main(library):
    warnings.simplefilter("ignore")
    engine, chance = engine_of(library), random.Random(0)
    report = {"compared": 0, "differences": []}
    for name in engine.tables.STRUCTS:
        if not hasattr(theirs(library), name) or re.fullmatch("CUstreamMemOp.*_st", name):  # members only
            continue
        for path, described in paths_in(engine.tables, name):
            if not is_known_to_reference(library, described) or not has(
                getattr(theirs(library), name)(), path
            ):
                continue
            kind = full_kind(engine.tables, described)
            for label, make in values_for(engine, described, chance.randrange(1, 100)).items():
                found = compare(library, name, path, kind, label, make)
                report["differences"] += [f"{case}: {text}" for case, text in found if not is_declared(case)]
                report["compared"] += 1
    print(json.dumps(report))


def has(struct, path):
    """The reference leaves out padding, and some members that only count a list."""
    return hasattr(type(struct), path[0]) and (len(path) == 1 or has(getattr(struct, path[0]), path[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Has the C compiler confirm each size, offset and value that libclang gave us."""

import subprocess
from collections.abc import Iterator

from clang.cindex import TypeKind

from codegen.headers import STAND_INS, GenerationError
from codegen.types import Types, flat_members, identity


def spelled_structs(types: Types) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yields each struct's name in the tables, its type in C, and a map from its members to their C names."""
    pending = [(name, record.spelling) for name, record in types.records.items() if not name.startswith("_")]
    while pending:
        name, spelling = pending.pop()
        listed, members = {row[0] for row in types.structs[name][2]}, {}
        for member, _ in flat_members(types.records[name]):
            if (label := types.rules.member_name(member.spelling)) not in listed:
                continue
            inner, path = member.type.get_canonical(), member.spelling
            members[label] = path
            if inner.kind == TypeKind.CONSTANTARRAY:
                inner, path = inner.element_type, f"{path}[0]"
            if (nested := types.classes.get(identity(inner), "")).startswith("_"):
                pending.append((nested, f"__typeof__((({spelling}*)0)->{path})"))
        yield name, spelling, members


def check_layout(types: Types) -> int:
    """Returns the number of facts confirmed."""
    claims = [
        f"{name} == {value}{'ULL' if value > 0 else 'LL'}" for name, value in types.c_enumerators.items()
    ]
    for name, spelling, members in spelled_structs(types):
        size, alignment, rows = types.structs[name]
        claims.append(f"sizeof({spelling}) == {size} && _Alignof({spelling}) == {alignment}")
        claims += [f"__builtin_offsetof({spelling}, {members[row[0]]}) == {row[2]}" for row in rows]
    headers = types.headers
    source = [f"#include <{name}>" for name in headers.names]
    source += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    command = ["gcc", "-fsyntax-only", "-w", f"-I{STAND_INS}", f"-I{headers.folder}", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(source), text=True, capture_output=True)
    if done.returncode:
        raise GenerationError(done.stderr)
    return len(claims)

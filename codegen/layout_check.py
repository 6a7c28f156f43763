"""Has the C compiler confirm each size, offset and value that libclang gave us."""

import subprocess
from collections.abc import Iterator

from clang.cindex import TypeKind

from codegen.headers import STAND_INS, GenerationError
from codegen.types import Types, flat_members, identity


def struct_claims(types: Types, name: str, spelling: str) -> Iterator[str]:
    size, alignment, rows = types.structs[name]
    offsets = {row[0]: row[2] for row in rows}
    yield f"sizeof({spelling}) == {size} && _Alignof({spelling}) == {alignment}"
    for member, _ in flat_members(types.records[name]):
        if (offset := offsets.get(types.rules.member_name(member.spelling))) is None:
            continue
        yield f"__builtin_offsetof({spelling}, {member.spelling}) == {offset}"
        inner, path = member.type.get_canonical(), member.spelling
        if inner.kind == TypeKind.CONSTANTARRAY:
            inner, path = inner.element_type, f"{path}[0]"
        if (nested := types.classes.get(identity(inner), "")).startswith("_"):
            yield from struct_claims(types, nested, f"__typeof__((({spelling}*)0)->{path})")


def check_layout(types: Types) -> int:
    """Returns the number of facts confirmed."""
    claims = [
        f"{name} == {value}{'ULL' if value > 0 else 'LL'}" for name, value in types.c_enumerators.items()
    ]
    for name, record in types.records.items():
        if not name.startswith("_"):
            claims += struct_claims(types, name, record.spelling)
    headers = types.headers
    source = [f"#include <{name}>" for name in headers.names]
    source += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    command = ["gcc", "-fsyntax-only", "-w", f"-I{STAND_INS}", f"-I{headers.folder}", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(source), text=True, capture_output=True)
    if done.returncode:
        raise GenerationError(done.stderr)
    return len(claims)

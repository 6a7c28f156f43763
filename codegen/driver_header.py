"""Writes the driver's C declarations, which `core` and `cpu` compile against."""

from pathlib import Path

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from codegen.driver_versions import Entry
from codegen.headers import Headers, enumerators, is_unnamed

RECORDS = {CursorKind.STRUCT_DECL: "struct", CursorKind.UNION_DECL: "union"}


def declare(ctype: Type, name: str) -> str:
    if ctype.kind == TypeKind.CONSTANTARRAY:
        return declare(ctype.element_type, f"{name}[{ctype.element_count}]")
    declaration = ctype.get_declaration()
    if (
        declaration.kind in RECORDS
        and declaration.lexical_parent.kind in RECORDS
        and declaration.is_definition()
    ):
        return f"{define(declaration)} {name}"
    if "(*)" in ctype.spelling:
        return str(ctype.spelling).replace("(*)", f"(*{name})", 1)
    return f"{ctype.spelling} {name}".replace("* ", "*").rstrip()


def define(cursor: Cursor) -> str:
    tag = "" if is_unnamed(cursor) else cursor.spelling
    if cursor.kind == CursorKind.ENUM_DECL:
        head = "enum"
        lines = [f"{name} = {value}," for name, value in enumerators(cursor).items()]
    else:
        head = RECORDS[cursor.kind]
        if cursor.type.get_align() > 8:
            head += f" alignas({cursor.type.get_align()})"
        lines = [
            declare(field.type, field.spelling if field.spelling.isidentifier() else "").rstrip()
            + (f" : {field.get_bitfield_width()};" if field.is_bitfield() else ";")
            for field in cursor.type.get_fields()
        ]
    body = "".join(f"  {line}\n" for line in "\n".join(lines).splitlines())
    return f"{head} {tag}".rstrip() + f" {{\n{body}}}"


def driver_header(folder: Path, entries: dict[str, Entry], statuses: tuple[str, ...]) -> str:
    headers = Headers(folder, ["cuda.h", "cudaProfiler.h"])
    lines = ["#pragma once", "#include <stddef.h>", "#include <stdint.h>", "", 'extern "C" {']
    for name, text in headers.macros.items():
        if name not in headers.functions and not name.startswith("_"):
            lines.append(f"#define {name} {text}")
    for cursor in headers.declarations:
        if cursor.kind == CursorKind.TYPEDEF_DECL:
            lines.append(f"typedef {declare(cursor.underlying_typedef_type, cursor.spelling)};")
        elif cursor.kind in (*RECORDS, CursorKind.ENUM_DECL) and cursor.is_definition():
            lines.append(define(cursor) + ";")
    for name, cursor in headers.functions.items():
        parameters = ", ".join(declare(p.type, p.spelling) for p in cursor.get_arguments())
        lines.append(f"{cursor.result_type.spelling} {name}({parameters});")
    lines += ["}", "", "// X(function, its name for cuGetProcAddress, the first version with this signature)"]
    rows = [f'  X({name}, "{entries[name][0]}", {entries[name][1][-1]})' for name in headers.functions]
    lines.append(" \\\n".join(["#define CUDAKIT_DRIVER_FUNCTIONS(X)", *rows]))
    lines.append(" \\\n".join(["#define CUDAKIT_DRIVER_STATUSES(X)", *(f"  X({name})" for name in statuses)]))
    return "\n".join(lines) + "\n"

"""Describes a library's constants, enums, handles and structs.

A type in a table is the name of a class or of a basic type ("u32", "address", "text"), or a tuple:
("array", item, length), ("pointer", item), or (one of "raw", "bytes", "str", length) for an array of chars.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from codegen.headers import GenerationError, Headers, enumerators, is_unnamed
from codegen.rules import Options, Rules, matches, snake_case

TableType = str | tuple[Any, ...]
SIGNED = {"CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG"}
UNSIGNED = {"CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG"}
CHARS = {"CHAR_S", "CHAR_U"}
PADDING = r"(?i)_.*|reserved\d*|padding\d*"


def basic_name(ctype: Type) -> str:
    ctype = ctype.get_canonical()
    if ctype.kind == TypeKind.ENUM:
        return basic_name(ctype.get_declaration().enum_type)
    if ctype.kind in (TypeKind.POINTER, TypeKind.FUNCTIONPROTO, TypeKind.BOOL):
        return "bool" if ctype.kind == TypeKind.BOOL else "ptr"
    for letter, kinds in (("i", SIGNED), ("u", UNSIGNED), ("f", {"FLOAT", "DOUBLE"})):
        if ctype.kind.name in kinds:
            return f"{letter}{8 * ctype.get_size()}"
    raise GenerationError(f"{ctype.spelling} is not a basic type")


def identity(ctype: Type) -> str:
    """Names a type so that all of its spellings agree."""
    canonical = ctype.get_canonical()
    if canonical.kind == TypeKind.POINTER:
        return identity(canonical.get_pointee()) + "*"
    return str(canonical.get_declaration().type.spelling or canonical.spelling)


def flat_members(record: Type, start: int = 0) -> Iterator[tuple[Cursor, int]]:
    """Each member and its offset in bytes, with those of anonymous unions and structs lifted out."""
    for member in record.get_canonical().get_fields():
        offset = start + member.get_field_offsetof() // 8
        if member.is_bitfield():
            raise GenerationError(f"{record.spelling}.{member.spelling} is a bit field")
        if member.spelling.isidentifier():
            yield member, offset
        else:
            yield from flat_members(member.type, offset)


class Types:
    def __init__(self, headers: Headers, rules: Rules, driver: "Types | None") -> None:
        self.headers, self.rules, self.driver = headers, rules, driver
        self.constants: dict[str, int] = {}
        self.aliases = dict(rules.aliases)
        self.enums: dict[str, tuple[str, tuple[str, ...], tuple[int, ...]]] = {}
        self.handles: dict[str, tuple[str, str | None]] = {}
        self.structs: dict[str, tuple[Any, ...]] = {}
        self.classes: dict[str, str] = {}  # by identity
        self.records: dict[str, Type] = {}
        self.versions: dict[str, int] = {}
        self.c_enumerators: dict[str, int] = {}
        self.c_enums: dict[str, dict[str, int]] = {}
        self._name_enums_and_structs()
        self._name_handles()
        for name, record in list(self.records.items()):
            self._add_struct(name, record)
        for name, text in headers.macros.items():
            if matches(rules.constants, name) and name in headers.integers:
                self.constants[name.removeprefix("NVML_")] = headers.integers[name]
            elif not rules.raises and text in (*self.enums, *self.structs, *self.aliases):
                self.aliases[name] = self.aliases.get(text, text)
        for name in rules.enums:
            self._add_enum(name, "i64", self.c_enumerators | headers.integers)
        for path, value in rules.held_back.items():
            self._hold_back(path, value)

    def _hold_back(self, path: str, value: int) -> None:
        """Gives a constant, or an "Enum.MEMBER", a value from an older header."""
        name, _, member = path.partition(".")
        if not member:
            self.constants[name] = value
            return
        basic, labels, numbers = self.enums[name]
        self.enums[name] = (
            basic,
            labels,
            tuple((dict(zip(labels, numbers, strict=True)) | {member: value}).values()),
        )

    def _name_enums_and_structs(self) -> None:
        typedefs, declarations = defaultdict(list), {}
        for cursor in self.headers.declarations:
            if cursor.kind.is_declaration() and cursor.type.get_canonical().kind in (
                TypeKind.ENUM,
                TypeKind.RECORD,
            ):
                definition = cursor.type.get_canonical().get_declaration().get_definition()
                if (
                    definition is not None
                    and not is_unnamed(definition)
                    and cursor.kind != CursorKind.VAR_DECL
                ):
                    declarations[identity(cursor.type)] = definition
                    if cursor.kind == CursorKind.TYPEDEF_DECL:
                        typedefs[identity(cursor.type)].append(cursor.spelling)
        for key, definition in declarations.items():
            c_names = typedefs[key] or [definition.spelling]
            if matches(self.rules.skip, c_names[0]):
                continue
            names = [self.rules.type_name(name) for name in c_names]
            unversioned = [name for name in names if not re.search(r"_[vV]\d+$", name)]
            name = self.classes[key] = (unversioned or names)[0]
            # If the unversioned name is only a typedef of the current version, the class gets the versioned
            # name.
            if self.rules.raises and not matches(self.rules.arrays, name):
                name = self.classes[key] = names[0]
            if not self.rules.raises:
                self.aliases |= {other: name for other in (*names, definition.spelling) if other != name}
            if self.driver and key in self.driver.classes:
                self.aliases[name] = f"driver.{self.driver.classes[key]}"
            elif definition.kind == CursorKind.ENUM_DECL:
                self.c_enums |= dict.fromkeys(c_names, enumerators(definition))
                self._add_enum(name, basic_name(definition.type), enumerators(definition))
            else:
                self.records[name] = definition.type
                version = self.headers.integers.get(c_names[0].removesuffix("_t"))
                if version and next(flat_members(definition.type))[0].spelling == "version":
                    self.versions[name] = version

    def _name_handles(self) -> None:
        """Each typedef of an integer or a pointer is a class, where the library has such classes."""
        for cursor in self.headers.of_kind(CursorKind.TYPEDEF_DECL):
            if self.rules.raises or cursor.type.get_canonical().kind in (TypeKind.ENUM, TypeKind.RECORD):
                continue
            name, key = cursor.spelling, identity(cursor.type)
            older = cursor.underlying_typedef_type.spelling
            base = self.driver.classes.get(key) if self.driver else None
            is_function = cursor.type.get_canonical().get_pointee().kind == TypeKind.FUNCTIONPROTO
            self.handles[name] = (
                "function" if is_function else basic_name(cursor.type),
                base and f"driver.{base}",
            )
            if re.fullmatch(rf"{name}_v\d+", older):
                del self.handles[older]
                self.aliases[older] = name
            if cursor.type.get_canonical().get_pointee().kind == TypeKind.RECORD:
                self.classes.setdefault(key, name)

    def _add_enum(self, name: str, basic: str, found: dict[str, int]) -> None:
        if name in self.enums or not found:
            return
        members = found
        if name in self.rules.enums:
            members = {}
            for rule in self.rules.enums[name]:
                pattern, _, spelling = rule.partition(" -> ")
                for c_name, value in found.items():
                    if match := re.fullmatch(pattern, c_name):
                        short = match.expand(spelling or r"\1")
                        members[short if short.isupper() else snake_case(short).upper()] = value
                        self.c_enumerators[c_name] = value
        else:
            self.c_enumerators |= found
            if self.rules.raises:
                cut = os.path.commonprefix(list(found)).rfind("_") + 1  # noqa: RUF071
                members = {c_name[cut:]: value for c_name, value in found.items()}
        if name in self.rules.long_names:
            members |= {re.sub(f"^({self.rules.long_prefix})", "", c): value for c, value in found.items()}
        self.enums[name] = (basic, tuple(members), tuple(members.values()))

    def _add_struct(self, name: str, record: Type) -> None:
        self.records[name] = record
        found = list(flat_members(record))
        rows = []
        for member, offset in found:
            if not self.rules.raises and len(found) > 1 and re.fullmatch(PADDING, member.spelling):
                continue
            role, options = self.rules.find(self.rules.members, name, member.spelling)
            if role == "omit":
                continue
            described = self.describe(member.type, f"_{name.lstrip('_')}_{member.spelling}")
            described = self._adjust_member(described, role)
            count = (self.rules.member_name(options["count"]),) if "count" in options else ()
            rows.append((self.rules.member_name(member.spelling), described, offset, *count))
        self.structs[name] = (record.get_size(), record.get_align(), tuple(rows))

    def _adjust_member(self, described: TableType, role: str) -> TableType:
        if role in ("address", "kernel_arguments"):
            return role
        if role in ("bytes", "raw"):
            return (role, described[-1])
        if role == "list" and described[1][0] == "pointer":
            return ("pointer", "handle")
        if described[0] == "pointer" and role not in ("list", "one"):
            return "address" if self.rules.raises or described[1] not in self.records else described
        return described

    def describe(self, ctype: Type, unnamed: str = "") -> TableType:
        """The table's form of a C type. A struct with no name of its own is given `unnamed`."""
        spelled = re.sub(r"\bconst\b", "", ctype.spelling).strip()
        if (name := self.aliases.get(spelled, spelled)) in self.handles:
            return name
        canonical, key = ctype.get_canonical(), identity(ctype)
        if canonical.kind == TypeKind.ENUM and self.rules.raises:
            return "i32"
        if key in self.classes:
            return self.classes[key]
        if canonical.kind == TypeKind.RECORD:
            declaration = canonical.get_declaration()
            self.classes[key] = name = (
                unnamed if is_unnamed(declaration) else self.rules.type_name(declaration.spelling)
            )
            self._add_struct(name, canonical)
            return str(name)
        if canonical.kind == TypeKind.CONSTANTARRAY:
            item, length = (
                (ctype if ctype.kind == canonical.kind else canonical).element_type,
                canonical.element_count,
            )
            kind = item.get_canonical().kind.name
            if kind in CHARS or (kind == "UCHAR" and not self.rules.raises):
                return ("str" if self.rules.raises else "raw", length)
            return ("array", self.describe(item, unnamed), length)
        if canonical.kind != TypeKind.POINTER:
            return basic_name(canonical)
        target = ctype.get_pointee()
        if ctype.kind != TypeKind.POINTER or target.get_canonical().kind == TypeKind.FUNCTIONPROTO:
            return "handle"
        if target.get_canonical().kind.name in CHARS and target.is_const_qualified():
            return "text"
        is_foreign = target.get_canonical().kind == TypeKind.RECORD and identity(target) not in self.classes
        if is_foreign or target.kind == TypeKind.VOID:
            return "address"
        return ("pointer", self.describe(target))

    def values(self, options: Options) -> dict[int, TableType]:
        """The type of an attribute's value, for each attribute of the enum that a rule names."""
        members = self.c_enums[options["types"]]
        table: dict[int, TableType] = {}
        for name, number in members.items():
            found = [
                kind
                for pattern, kind in self.rules.values[options["types"]].items()
                if re.search(pattern, name)
            ]
            if not found:
                raise GenerationError(f"{self.rules.name}.toml gives no type for the value of {name}")
            if found[-1]:
                table[number] = ("pointer", found[-1][:-2]) if found[-1].endswith("[]") else found[-1]
        return table

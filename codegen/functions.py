"""Describes a library's functions: the role of each parameter, and the C signature to call it with."""

import re
from typing import Any

from clang.cindex import Cursor, Type, TypeKind

from codegen.headers import GenerationError
from codegen.rules import Options, matches
from codegen.types import TableType, Types, basic_name

# AS_GIVEN maps each role that passes the caller's pointer through to its type in the table. For the roles in
# POINTEES, the table gives the type that the pointer points to.
AS_GIVEN = {
    "address": "address",
    "buffer": "buffer",
    "fill": "buffer",
    "kernel_arguments": "kernel_arguments",
}
POINTEES = {
    "out",
    "inout",
    "reference",
    "array",
    "chars",
    "items",
    "text",
    "query",
    "request",
    "borrowed",
    "value",
}
OTHERS = {"in", "list", "update", "size", "versioned"}


def holds_float(ctype: Type) -> bool:
    ctype = ctype.get_canonical()
    if ctype.kind == TypeKind.CONSTANTARRAY:
        return holds_float(ctype.element_type)
    return ctype.kind in (TypeKind.FLOAT, TypeKind.DOUBLE) or (
        ctype.kind == TypeKind.RECORD and any(holds_float(member.type) for member in ctype.get_fields())
    )


def passed_as(ctype: Type) -> str:
    """The type that engine/thunks.cpp uses for a parameter or a result."""
    ctype = ctype.get_canonical()
    if ctype.kind != TypeKind.RECORD:
        return "void" if ctype.kind == TypeKind.VOID else basic_name(ctype)
    if holds_float(ctype):
        raise GenerationError(f"{ctype.spelling} holds a float and is passed by value")
    return f"words<u{8 * ctype.get_align()}, {ctype.get_size() // ctype.get_align()}>"


def signature_of(function: Cursor) -> str:
    return ", ".join(
        map(passed_as, (function.result_type, *(each.type for each in function.get_arguments())))
    )


class Functions:
    def __init__(self, types: Types) -> None:
        self.types, self.rules = types, types.rules
        self.table: dict[str, tuple[Any, ...]] = {}
        self.signatures: set[str] = set()
        problems = []
        for c_name, cursor in types.headers.functions.items():
            name = cursor.spelling if self.rules.keeps_versions else self.rules.plain_symbol(c_name)
            if not self.rules.covers(self.rules.skip, name):
                try:
                    self.table[self.rules.function_name(name)] = self._describe(name, c_name, cursor)
                except GenerationError as problem:
                    problems.append(str(problem))
        if problems:
            raise GenerationError("\n".join(problems))

    def _describe(self, name: str, c_name: str, cursor: Cursor) -> tuple[Any, ...]:
        parameters = list(cursor.get_arguments())
        signature = signature_of(cursor)
        self.signatures.add(signature)
        if cursor.result_type.spelling == self.rules.status:
            result: TableType | None = "status"
        else:
            result = (
                None if cursor.result_type.kind == TypeKind.VOID else self.types.describe(cursor.result_type)
            )
        rows = tuple(self._parameter(name, parameter, parameters) for parameter in parameters)
        symbol = self.rules.symbol_to_load(c_name, cursor.spelling)
        return symbol, signature, result, not matches(self.rules.quick, name), rows

    def _default_role(self, function: str, cursor: Cursor, described: TableType, is_first: bool) -> str:
        is_const = cursor.type.get_pointee().is_const_qualified()
        if described == "address":
            return "in" if is_const or self.rules.covers(self.rules.wrapped, function) else ""
        if described[0] != "pointer":
            return "in"
        if described[1] in self.types.records or described[1] in self.types.aliases:
            if is_const:
                return "in"
            return (
                "out"
                if "Get" in function
                or (is_first and self.rules.name in ("driver", "runtime") and "Export" in function)
                else ""
            )
        return "" if is_const or described[1] == "i8" or described[1][0] == "pointer" else "out"

    def _parameter(self, function: str, cursor: Cursor, siblings: list[Cursor]) -> tuple[Any, ...]:
        described = self.types.describe(cursor.type)
        role, options = self.rules.find(self.rules.functions, function, cursor.spelling)
        role = role or self._default_role(function, cursor, described, cursor == siblings[0])
        if role not in (*AS_GIVEN, *POINTEES, *OTHERS):
            raise GenerationError(f"{self.rules.name}.toml has no rule for {cursor.spelling} of {function}")
        if role == "value":
            options["several"] = described[0] == "pointer"
        if role in AS_GIVEN:
            described, role = AS_GIVEN[role], "fill" if role == "fill" else "in"
        elif role in POINTEES and described[0] == "pointer":
            described = described[1]
        elif role == "list":
            described, role = ("pointer", described[1]), "in"
        described = options.pop("type", described)
        if "length" in options:
            length = options.pop("length")
            described = ("raw", length) if described == "raw" else ("array", described, length)
        # When C takes a pointer to a handle in order to change it, programs pass the handle's address.
        takes_handle = role == "in" and described[0] == "pointer" and described[1] in self.types.handles
        if options.pop("or_address", takes_handle and "count" not in options):
            described = (*described, "or address")
        if role == "size":
            options["by_reference"] = described[0] == "pointer"
        self._link(function, options, [sibling.spelling for sibling in siblings])
        if role == "in" and described[0] == "pointer" and described[1] in self.types.versions:
            role, described = "versioned", described[1]
        if role in ("out", "request", "versioned") and described in self.types.versions:
            options["version"] = self.types.versions[str(described)]
        name = self.rules.parameter_name(options.pop("name", cursor.spelling))
        return (name, role, described, options) if options else (name, role, described)

    def _link(self, function: str, options: Options, siblings: list[str]) -> None:
        """Replaces the C names in a rule's options with the indices, values and names that the table uses."""
        for key in options.keys() & {"count", "per", "by", "bytes"}:
            found = [i for i, name in enumerate(siblings) if re.fullmatch(options[key], name)]
            if len(found) != 1:
                raise GenerationError(f"{function} needs exactly one parameter named {options[key]}")
            options[key] = found[0]
        if "types" in options:
            options["types"] = self.types.values(options)
        if "measure" in options:
            options["measure"] = self.rules.function_name(options["measure"].replace("*", function))
        if isinstance(options.get("size"), str):
            options["size"] = self.types.headers.integers[options["size"]]
        if "set" in options:
            pairs = (pair.split(":") for pair in options["set"].split(","))
            options["set"] = {pair[0]: pair[-1] for pair in pairs}

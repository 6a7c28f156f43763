"""Writes the stub that gives editors and type checkers a library's names."""

from collections.abc import Iterator
from typing import Any

from codegen.functions import Functions
from codegen.tables import array_structs, dtypes, errors
from codegen.types import TableType, Types

PREAMBLE = """\
from collections.abc import Sequence as _Sequence
from os import PathLike as _PathLike
from typing import Any as _Any, SupportsIndex as _Index, SupportsInt as _Int

import numpy as _numpy
from typing_extensions import Buffer as _Buffer

from cudakit.bindings import _engine, _enums, _records, driver as _driver

_Address = _Index | _Buffer | _numpy.ndarray[_Any, _Any] | None
"""
MEMBER = """\
from typing import Generic as _Generic, TypeVar as _TypeVar

_Read = _TypeVar("_Read")
_Written = _TypeVar("_Written")

class _Member(_Generic[_Read, _Written]):
    def __get__(self, struct: object, owner: type, /) -> _Read: ...
    def __set__(self, struct: object, value: _Written, /) -> None: ...
"""
ADDRESS = "_Address"
ACCEPTED = {
    "address": ADDRESS,
    "buffer": ADDRESS,
    "data": ADDRESS,
    "handle": "_Int | None",
    "text": "bytes | str | _PathLike[str]",
    "kernel_arguments": f"tuple[_Sequence[_Any], _Sequence[_Any]] | {ADDRESS}",
}
INPUTS = ("in", "inout", "reference", "fill", "update", "versioned")
OUTPUTS = ("out", "inout", "array", "chars", "items", "text", "borrowed", "value", "request")


class Stub:
    def __init__(self, types: Types, functions: Functions) -> None:
        self.types, self.functions, self.raises = types, functions, types.rules.raises

    def given(self, described: TableType) -> str:
        """What may be passed or assigned for a C type."""
        if isinstance(described, tuple):
            if described[0] not in ("array", "pointer"):
                return "bytes | str"
            several = f"_Sequence[{self.given(described[1])}]"
            one = f" | {described[1]}" if described[1] in self.types.structs else ""
            is_handle = "or address" in described
            extra = f" | {ADDRESS}" if self.raises else " | _Index | None" if is_handle else " | None"
            return several if described[0] == "array" else several + one + extra
        if described in self.types.handles:
            return "_Int | None"
        returned = self.returned(described)
        is_integer = returned in ("int", "bool") or described in self.types.enums
        return ACCEPTED.get(described, "_Index" if is_integer else returned)

    def returned(self, described: TableType) -> str:
        if isinstance(described, tuple):
            if described[0] not in ("array", "pointer"):
                return "str" if described[0] == "str" else "bytes"
            is_record = self.raises and described[1] in self.types.structs
            return str(described[1]) if is_record else f"list[{self.returned(described[1])}]"
        if any(
            described in table
            for table in (self.types.structs, self.types.enums, self.types.handles, self.types.aliases)
        ):
            return described
        text = "str" if self.raises else "bytes"
        return {"text": text, "bytes_text": "bytes", "bool": "bool", "f32": "float", "f64": "float"}.get(
            described, "int"
        )

    def struct(self, name: str) -> Iterator[str]:
        is_array = name in array_structs(self.types)
        base = "_records.RecordArray" if is_array else "_records.Record" if self.raises else "_engine.Struct"
        yield f"class {name}({base}):"
        for member, described, *_ in self.types.structs[name][2]:
            # A member may be a NumPy array if it is a C array, or if it belongs to an array of structs.
            is_numpy = is_array or (
                self.raises and described[0] == "array" and described[1] not in self.types.structs
            )
            returned = "_Any" if is_numpy else self.returned(described).replace("bytes", "_bytes")
            given = "_Any" if is_numpy else self.given(described).replace("bytes", "_bytes")
            yield f"    {member}: _Member[{returned}, {given}]"

    def output(self, role: str, described: TableType, options: dict[str, Any]) -> str:
        if "types" in options:
            return "_Any"
        if role in ("text", "chars"):
            return self.returned("text")
        if "get" in options:
            members = {row[0]: row[1] for row in self.types.structs[str(described)][2]}
            return self.returned(members[options["get"]])
        return self.returned(("pointer", described) if role in ("array", "items") else described)

    def function(self, name: str) -> str:
        _, _, result, _, rows = self.functions.table[name]
        inputs, outputs = [], [] if result in ("status", None) else [self.returned(result)]
        for parameter, role, described, *rest in rows:
            options = rest[0] if rest else {}
            if role in INPUTS:
                pointed = ("pointer", described) if role == "versioned" else described
                annotation = "_Any" if "types" in options else self.given(pointed)
                inputs.append(f"{parameter}: {annotation}" + " = ..." * ("default" in options))
            inputs += [f"{argument}: _Any" for argument in options.get("set", ())]
            if role in OUTPUTS and options.get("get") != "nothing":
                outputs.append(self.output(role, described, options))
        if not self.raises:
            outputs.insert(0, self.types.rules.status)
        returned = (
            f"tuple[{', '.join(outputs)}]" if len(outputs) > self.raises else "".join(outputs) or "None"
        )
        return f"def {name}({', '.join(inputs)}) -> {returned}: ..."

    def text(self) -> str:
        types = self.types
        lines = [PREAMBLE, MEMBER, "_bytes = bytes", *(f"{name}: int" for name in types.constants)]
        for name, (_, members, _) in types.enums.items():
            lines += [
                f"class {name}(_enums.Enum):",
                *(f"    {member}: {name}" for member in members),
                "    ...",
            ]
        for name, (_, base) in types.handles.items():
            lines.append(f"class {name}({'_' + base if base else '_engine.Handle'}):")
            lines.append(
                "    def __cuda_stream__(self) -> tuple[int, int]: ..." if name == "CUstream" else "    ..."
            )
        for name in types.structs:
            lines += self.struct(name)
        lines += [f"{name}: _numpy.dtype[_numpy.void]" for name in dtypes(types)]
        if types.rules.error:
            package = "cudakit.bindings" + "._v2" * (types.rules.name != "nvml")
            lines.append(f"from {package}.{types.rules.name} import {types.rules.error} as _Error")
        lines += [f"class {name}(_Error): ..." for name in errors(types)]
        lines += [f"{name} = {'_' * ('.' in target)}{target}" for name, target in types.aliases.items()]
        lines += [self.function(name) for name in self.functions.table if not name.startswith("_")]
        return "\n".join(lines) + "\n"

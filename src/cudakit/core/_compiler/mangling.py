"""Reads the names and parameter types out of symbols mangled by the Itanium C++ ABI.

It covers what kernels' declarations use. For the rest, such as expressions in a template's parameters,
it says that it does not know: it never guesses.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from .._native.platform import LONG_BYTES, WCHAR_BYTES
from .signature import Kind, Parameter, TensorLayout

_BUILTINS: dict[str, tuple[str, Kind, int]] = {
    "v": ("void", "unknown", 0),
    "b": ("bool", "bool", 1),
    "c": ("char", "integer", 1),
    "a": ("signed char", "integer", 1),
    "h": ("unsigned char", "integer", 1),
    "s": ("short", "integer", 2),
    "t": ("unsigned short", "integer", 2),
    "i": ("int", "integer", 4),
    "j": ("unsigned int", "integer", 4),
    "l": ("long", "integer", LONG_BYTES),
    "m": ("unsigned long", "integer", LONG_BYTES),
    "x": ("long long", "integer", 8),
    "y": ("unsigned long long", "integer", 8),
    "n": ("__int128", "integer", 16),
    "o": ("unsigned __int128", "integer", 16),
    "w": ("wchar_t", "integer", WCHAR_BYTES),
    "Du": ("char8_t", "integer", 1),
    "Ds": ("char16_t", "integer", 2),
    "Di": ("char32_t", "integer", 4),
    "f": ("float", "float", 4),
    "d": ("double", "float", 8),
    "DF16_": ("_Float16", "half", 2),
    "e": ("long double", "unknown", 0),
    "g": ("__float128", "named", 16),
    "Dn": ("nullptr_t", "pointer", 8),
}
_NUMBER_CLASSES: dict[str, Kind] = {"__half": "half", "__nv_bfloat16": "bfloat16"}
_QUALIFIERS = {"r": "__restrict__", "V": "volatile", "K": "const"}
_POINTERS = {"P": "*", "R": "&", "O": "&&"}
# Users leave these out of names: unnamed namespaces, and inline ones that hold a library's version.
_UNWRITTEN_SCOPE = re.compile(r"_GLOBAL__N.*|_INTERNAL_.*|__\d+|(THRUST|CUB)_\w+_NS|_V_\d\w*")
_DIGITS = re.compile(r"\d+")


class _Type(NamedTuple):
    """A type, spelled `head + tail`, where a `*` would go between the two: `float(*` and `)[4]`."""

    head: str
    kind: Kind = "named"
    size: int = 0
    tail: str = ""
    qualifiers: tuple[str, ...] = ()
    pointee: _Type | None = None
    parameters: tuple[_Type, ...] | None = None  # Set only for a function type
    pack: tuple[_Type, ...] | None = None  # The types that a template's `T...` stands for
    is_dependent: bool = False  # It depends on a template parameter, so its members may be aliases
    tensor: tuple[_Type, ...] = ()  # The template arguments of a `cudakit::tensor`

    def qualified_head(self) -> str:
        return " ".join((self.head, *self.qualifiers) if self.pointee else (*self.qualifiers, self.head))

    def __str__(self) -> str:
        return self.qualified_head() + self.tail if self.pack is None else ", ".join(map(str, self.pack))


def _spell(types: tuple[_Type, ...]) -> str:
    return ", ".join(map(str, _flatten(types)))


def _flatten(types: tuple[_Type, ...]) -> tuple[_Type, ...]:
    return tuple(member for item in types for member in ((item,) if item.pack is None else item.pack))


def _each(inner: _Type, derive: Callable[[_Type], _Type]) -> _Type:
    if inner.pack is None:
        return derive(inner)._replace(is_dependent=inner.is_dependent)
    return inner._replace(pack=tuple(map(derive, inner.pack)))


def _qualified(inner: _Type, added: set[str]) -> _Type:
    words = added.union(inner.qualifiers)
    return inner._replace(qualifiers=tuple(word for word in reversed(_QUALIFIERS.values()) if word in words))


def _array_of(element: _Type, length: str) -> _Type:
    return _Type(element.head, "unknown", 0, f"[{length}]{element.tail}", element.qualifiers)


def _pointer_to(pointee: _Type, mark: str) -> _Type:
    opening, closing = ("(", ")") if pointee.tail and not pointee.pointee else ("", "")
    head = pointee.qualified_head() + opening + mark
    return _Type(head, "pointer", 8, closing + pointee.tail, pointee=pointee)


def _instance_of(template: _Type, arguments: tuple[_Type, ...]) -> _Type:
    if template.head != "cudakit::tensor" or len(arguments) != 5:
        return _Type(f"{template.head}<{_spell(arguments)}>", template.kind)
    written = arguments[: 2 if str(arguments[2]) == "long long" else 3]
    return _Type(f"{template.head}<{_spell(written)}>", "tensor", tensor=arguments)


class _Reader:
    """One pass over a symbol. It raises ValueError or IndexError at what it does not know."""

    def __init__(self, symbol: str) -> None:
        self.symbol = symbol
        self.position = 0
        self.seen: list[_Type] = []  # What `S_`, `S0_`, ... refer to
        self.arguments: tuple[_Type, ...] = ()  # What `T_`, `T0_`, ... refer to

    def take(self, prefix: str) -> bool:
        if found := self.symbol.startswith(prefix, self.position):
            self.position += len(prefix)
        return found

    def expect(self, prefix: str) -> None:
        if not self.take(prefix):
            raise ValueError(self.symbol)

    def until(self, end: str) -> str:
        start, self.position = self.position, self.symbol.index(end, self.position) + 1
        return self.symbol[start : self.position - 1]

    def index(self, base: int) -> int:
        digits = self.until("_")
        return int(digits, base) + 1 if digits else 0

    def remember(self, item: _Type) -> _Type:
        self.seen.append(item)
        return item

    def list_of(self, read: Callable[[], _Type]) -> tuple[_Type, ...]:
        items = []
        while not self.take("E"):
            items.append(read())
        return tuple(items)

    def identifier(self) -> str:
        self.take("L")  # Marks `static`.
        if not (length := _DIGITS.match(self.symbol, self.position)):
            raise ValueError(self.symbol)
        self.position = length.end() + int(length[0])
        if self.position > len(self.symbol):
            raise ValueError(self.symbol)
        name = self.symbol[length.end() : self.position]
        while self.take("B"):  # An ABI tag
            self.identifier()
        return name

    def member(self, scope: _Type | None) -> _Type:
        name = self.identifier()
        if _UNWRITTEN_SCOPE.fullmatch(name):
            return scope or _Type("")
        if scope and scope.head:
            kind: Kind = "unknown" if scope.is_dependent else "named"
            return _Type(f"{scope.head}::{name}", kind, is_dependent=scope.is_dependent)
        return _Type(name, _NUMBER_CLASSES[name], 2) if name in _NUMBER_CLASSES else _Type(name)

    def argument(self) -> _Type:
        if self.take("J"):
            return _Type("", pack=_flatten(self.list_of(self.argument)))
        if self.take("X"):
            (only,) = self.list_of(self.value)
            return only
        return self.value() if self.symbol[self.position] == "L" else self.type()

    def value(self) -> _Type:
        if self.take("T"):
            return self.arguments[self.index(10)]._replace(is_dependent=True)
        self.expect("L")
        of = self.type()
        number = int(self.until("E").replace("n", "-"))
        if of.kind == "bool":
            return _Type("true" if number else "false")
        return _Type(str(number) if of.kind == "integer" else f"({of}){number}")

    def name(self) -> tuple[_Type, tuple[_Type, ...] | None]:
        """Returns a name, and its template arguments if it ends in them. The caller remembers it."""
        is_nested = self.take("N")
        arguments = None
        if self.take("St"):
            name, is_new = self.member(_Type("std")), True
        elif self.take("S"):
            name, is_new = self.seen[self.index(36)], False
        elif self.take("T"):
            name, is_new = self.arguments[self.index(10)]._replace(is_dependent=True), True
        else:
            name, is_new = self.member(None), True
        while not self.take("E") if is_nested else arguments is None and self.at_arguments():
            if is_new:
                self.remember(name)
            if self.take("I"):
                arguments = self.list_of(self.argument)
                is_dependent = name.is_dependent or any(item.is_dependent for item in arguments)
                name = _instance_of(name, arguments)._replace(is_dependent=is_dependent)
            else:
                name, arguments = self.member(name), None
            is_new = True
        return name, arguments

    def at_arguments(self) -> bool:
        return self.symbol.startswith("I", self.position)

    def type(self) -> _Type:
        for code, builtin in _BUILTINS.items():
            if self.take(code):
                return _Type(*builtin)
        start = self.symbol[self.position : self.position + 2]
        if start[:1] == "S" and start != "St":
            before = self.position
            self.position += 1
            known = self.seen[self.index(36)]
            if not self.at_arguments():
                return known
            self.position = before
        return self.remember(self.compound_type())

    def compound_type(self) -> _Type:
        if added := {word for code, word in _QUALIFIERS.items() if self.take(code)}:
            return _each(self.type(), lambda inner: _qualified(inner, added))
        if mark := next((mark for code, mark in _POINTERS.items() if self.take(code)), None):
            return _each(self.type(), lambda pointee: _pointer_to(pointee, mark))
        if self.take("A"):
            length = str(self.arguments[self.index(10)]) if self.take("T") else ""
            length += self.until("_")
            if length and not length.isdigit():
                raise ValueError(self.symbol)
            return _each(self.type(), lambda element: _array_of(element, length))
        if self.take("F"):
            self.take("Y")  # Marks `extern "C"`.
            result = self.type()
            parameters = _without_void(self.list_of(self.type))
            return _Type(str(result), "unknown", 0, f"({_spell(parameters)})", parameters=parameters)
        if self.take("Dp"):
            if (expanded := self.type()).pack is None:
                raise ValueError(self.symbol)
            return expanded
        return self.name()[0]

    def function_name(self) -> tuple[_Type, tuple[_Type, ...] | None]:
        self.expect("_Z")
        return self.name()

    def function_parameters(self) -> tuple[_Type, ...]:
        if (arguments := self.function_name()[1]) is not None:
            self.arguments = arguments
            self.type()  # Only a template's symbol holds the result type.
        types = [self.type()]
        while self.position < len(self.symbol):
            types.append(self.type())
        return _without_void(tuple(types))


def _without_void(types: tuple[_Type, ...]) -> tuple[_Type, ...]:
    return tuple(item for item in _flatten(types) if str(item) != "void")


def _as_parameter(item: _Type) -> Parameter:
    spelling = str(item._replace(qualifiers=()))
    if item.tensor:
        element, ndim, index, size, alignment = item.tensor
        layout = TensorLayout(int(str(ndim)), str(index), index.size, int(str(size)), int(str(alignment)))
        plain = str(element._replace(qualifiers=()))
        return Parameter("tensor", 0, spelling, plain, "const" in element.qualifiers, tensor=layout)
    if not (pointee := item.pointee):
        return Parameter(item.kind, item.size, spelling)
    is_const = "const" in pointee.qualifiers
    # A dependent name may stand for any type, even a const one.
    if pointee.kind == "unknown" and pointee.is_dependent and pointee.head != "void":
        return Parameter("pointer", item.size, spelling, "void", True)
    return Parameter("pointer", item.size, spelling, str(pointee._replace(qualifiers=())), is_const)


_UNREADABLE = (ValueError, IndexError, RecursionError)


def written_name(symbol: str) -> str:
    """Returns a symbol's name as in the source, such as `ns::scan<float>`, or else the symbol."""
    try:
        return str(_Reader(symbol).function_name()[0])
    except _UNREADABLE:
        return symbol


def parameters_of(symbol: str) -> tuple[Parameter, ...] | None:
    """Returns the parameters in a function's symbol, or None if it is not mangled or cannot be read."""
    try:
        return tuple(map(_as_parameter, _Reader(symbol).function_parameters()))
    except _UNREADABLE:
        return None


def gives_all_types(symbol: str) -> bool:
    """Whether a function's symbol spells each parameter's type, with none left to a template to work out."""
    try:
        types = _Reader(symbol).function_parameters()
    except _UNREADABLE:
        return False
    # An argument of a template, as in `tensor<typename T::Value, 2>`, can be such a type too.
    return not any(item.is_dependent and ("::" in str(item) or item.kind == "unknown") for item in types)


def parameters_in_probe(symbol: str) -> tuple[Parameter, ...] | None:
    """Returns the parameters of `F` from the symbol of `probe<F>` or `probe<F*>`, or None."""
    try:
        (probed,) = _Reader(symbol).function_name()[1] or ()
        parameters = (probed.pointee or probed).parameters
        return None if parameters is None else tuple(map(_as_parameter, parameters))
    except _UNREADABLE:
        return None


def variable_symbol(name: str) -> str:
    """Returns the symbol of a variable, which is mangled only inside a namespace."""
    parts = name.removeprefix("::").split("::")
    return f"_ZN{''.join(f'{len(part)}{part}' for part in parts)}E" if len(parts) > 1 else parts[0]

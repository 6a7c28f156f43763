"""The kernels and device variables that a source declares."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..flags import Settings
from ..source import decode
from .macros import TooComplexError
from .preprocessor import Preprocessed
from .tree import Node, field, parse_declarations, text_of, without_literals

NAMES = ("identifier", "field_identifier", "type_identifier", "operator_name", "destructor_name")
_QUALIFIED = ("qualified_identifier", "template_function", "template_method", "template_type")
_SPACES = {"__device__", "__constant__", "__managed__"}


class Type(NamedTuple):
    """A type as it is written, without qualifiers: `name<arguments>`, under `depth` pointers or references."""

    name: str
    arguments: tuple[Type, ...] = ()
    depth: int = 0


class Declared(NamedTuple):
    """A kernel's parameter. Its name may be empty."""

    name: str
    type: Type
    is_pack: bool


class TemplateParameter(NamedTuple):
    """`type` is a value's type, "class" for a type, or "template" for a template. `default` is C++, or empty."""

    name: str
    type: str
    default: str
    is_pack: bool


class KernelDeclaration(NamedTuple):
    """A `__global__` function. In `scope`, an unnamed namespace is an empty string."""

    scope: tuple[str, ...]
    name: str
    template: tuple[TemplateParameter, ...]
    parameters: tuple[Declared, ...]
    parameter_list: str
    has_c_linkage: bool

    @property
    def qualified_name(self) -> str:
        return "::".join([*filter(None, self.scope), self.name])


class VariableDeclaration(NamedTuple):
    """A variable on the device. `is_writable` says whether a kernel may write it."""

    qualified_name: str
    is_const: bool
    is_writable: bool
    is_internal: bool


class Item(NamedTuple):
    """A declaration outside any class or function. It starts where the one before it ends."""

    node: Node
    start: int
    scope: tuple[str, ...]
    has_c_linkage: bool


def core_of(node: Node) -> Node:
    """Returns what a template, a friend or an `extern "C"` declares."""
    while node.type in ("template_declaration", "linkage_specification", "friend_declaration"):
        node = node.named_children[-1] if node.named_children else node.children[0]
    return node


def declarators(node: Node | None) -> Iterator[Node]:
    """Yields a declarator and those inside it, down to the name."""
    while node:
        yield node
        if node.type in NAMES or node.type in _QUALIFIED or not node.type.endswith(("declarator", "cast")):
            return
        is_wrapper = node.type.startswith(("parenthesized", "reference", "variadic", "attributed"))
        node = next(iter(node.named_children), None) if is_wrapper else field(node, "declarator")


def name_in(declarator: Node | None) -> Node | None:
    last = [None, *declarators(declarator)][-1]
    return last if last and (last.type in NAMES or last.type in _QUALIFIED) else None


def function_in(declarator: Node | None) -> Node | None:
    """Returns the declarator with the parameters, if a function is declared, and not a pointer to one."""
    chain = list(declarators(declarator))
    if chain and "operator" in text_of(chain[0]).replace("::", " ").split()[:2]:
        return chain[0]
    return chain[-2] if len(chain) > 1 and chain[-2].type == "function_declarator" else None


def specifiers(node: Node) -> set[str]:
    """Returns the words of a declaration that stand before its parameters, its body or its value."""
    return set(re.findall(r"\w+", re.split(r"[({=](?![^<>]*>)", text_of(node), maxsplit=1)[0]))


def has_const(node: Node) -> bool:
    """Whether a declaration says `const` or `constexpr`, other than inside its type, as `span<const int>` does."""
    return any(text_of(each) in ("const", "constexpr") for each in node.children)


def _type(node: Node | None, declarator: Node | None = None) -> Type:
    marks = ("pointer_declarator", "reference_declarator", "array_declarator")
    chain = [each.type for each in declarators(declarator)]
    # `T (*rows)[4]` and `T rows[][4]` point to arrays of T, as `T*` does.
    depth = sum(kind.endswith(marks[:2]) for kind in chain) or int(
        any(kind.endswith(marks) for kind in chain)
    )
    if node and node.type == "type_descriptor":
        return _type(field(node, "type"), field(node, "declarator"))
    last = node
    while last and last.type == "qualified_identifier":
        last = field(last, "name")
    if node and (arguments := field(last, "arguments")):
        name = text_of(node)[: -len(text_of(arguments))].replace(" ", "")
        return Type(name, tuple(map(_type, arguments.named_children)), depth)
    return Type(text_of(node), (), depth)


def _parameter(node: Node) -> Declared:
    declarator = field(node, "declarator")
    written, ending = _type(field(node, "type"), declarator), text_of(node).rpartition(">")[2]
    if is_pack := "..." in ending:  # The grammar has no pack of pointers.
        written = written._replace(depth=ending.count("*") or written.depth)
    return Declared(text_of(name_in(declarator)), written, is_pack)


def _as_written(node: Node | None, text: bytes) -> str:
    """Takes the text from the source, because the parser's copy has its literals blanked."""
    return " ".join(decode(text[node.start_byte : node.end_byte]).splitlines()) if node else ""


def _template_parameter(node: Node, text: bytes) -> TemplateParameter:
    if node.type == "template_template_parameter_declaration":
        return _template_parameter(node.named_children[-1], text)._replace(type="template")
    default = _as_written(field(node, "default_type") or field(node, "default_value"), text)
    is_pack = node.type.startswith("variadic")
    if "type_parameter" in node.type:
        first = next(iter(node.named_children), None)
        name = text_of(first) if first != field(node, "default_type") else ""
        return TemplateParameter(name, "class", default, is_pack)
    declarator = field(node, "declarator")
    kind = text_of(field(node, "type")) + "*" * _type(None, declarator).depth
    return TemplateParameter(text_of(name_in(declarator)), kind, default, is_pack)


def _template_of(node: Node, text: bytes) -> tuple[TemplateParameter, ...]:
    listed = field(node, "parameters") if node.type == "template_declaration" else None
    return tuple(_template_parameter(each, text) for each in listed.named_children) if listed else ()


class Outline:
    """What a source and its own headers declare. A source that cannot be read declares nothing."""

    def __init__(self, code: bytes, name: str, settings: Settings) -> None:
        self.items: list[Item] = []
        self.namespaces: set[str] = set()
        self.kernels: list[KernelDeclaration] = []
        self.variables: list[VariableDeclaration] = []
        self._aliases: dict[str, tuple[tuple[TemplateParameter, ...], Type]] = {}
        self._prototypes: dict[tuple[object, ...], KernelDeclaration] = {}
        try:
            self.source = Preprocessed(code, name, settings)
            self.text = without_literals(self.source.text)
            self._walk(parse_declarations(self.text), (), False)
        except (TooComplexError, RecursionError):
            self.source, self.text = Preprocessed(b"", name, {}), b""
            self.items, self.kernels, self.variables = [], [], []

    @property
    def has_instances(self) -> bool:
        """Whether it instantiates or specialises a kernel template itself."""
        explicit = (
            item.node for item in self.items if re.match(r"template ?(< ?>|[^< ])", text_of(item.node))
        )
        return any("__global__" in specifiers(node) for node in explicit)

    def _walk(self, parent: Node, scope: tuple[str, ...], has_c_linkage: bool) -> None:
        start = parent.start_byte if parent.parent else 0
        for node in parent.children:
            body = field(node, "body")
            is_c = has_c_linkage
            if node.type == "linkage_specification":
                is_c = text_of(field(node, "value")) == '"C"'
            if body and node.type == "namespace_definition":
                names = text_of(field(node, "name")).replace(" ", "").split("::")
                self.namespaces.update(names)
                self._walk(body, (*scope, *names), is_c)
            elif body and body.type == "declaration_list":
                self._walk(body, scope, is_c)
            elif node.is_named:
                self.items.append(item := Item(node, start, scope, is_c))
                self._note(item)
            start = node.end_byte

    def _note(self, item: Item) -> None:
        node, template = core_of(item.node), _template_of(item.node, self.source.text)
        if node.type == "alias_declaration":
            self._aliases[text_of(field(node, "name"))] = (
                template,
                self._resolved(_type(field(node, "type")), template),
            )
        if node.type not in ("function_definition", "declaration"):
            return
        words = specifiers(node)
        for declarator in node.children_by_field_name("declarator"):
            name, function = name_in(declarator), function_in(declarator)
            if not name or "<" in text_of(name):
                continue
            *outer, last = text_of(name).replace(" ", "").split("::")
            scope = (*item.scope, *outer)
            if function and "__global__" in words and (listed := field(function, "parameters")):
                given = (_parameter(each) for each in listed.named_children if text_of(each) != "void")
                parameters = tuple(each._replace(type=self._resolved(each.type, template)) for each in given)
                is_c = item.has_c_linkage and "static" not in words and "" not in scope
                kernel = KernelDeclaration(scope, last, template, parameters, text_of(listed), is_c)
                self._note_kernel(kernel, node.type == "function_definition")
            elif not function and words & _SPACES and not template and "__shared__" not in words:
                is_pointer = any(each.type == "pointer_declarator" for each in declarators(declarator))
                is_const = has_const(node) and ("constexpr" in words or not is_pointer)
                is_writable = not (is_const or "__constant__" in words)
                if "extern" not in words or declarator.type == "init_declarator":
                    qualified = "::".join([*filter(None, scope), last])
                    is_internal = "static" in words or "" in scope
                    self.variables.append(VariableDeclaration(qualified, is_const, is_writable, is_internal))

    def _note_kernel(self, kernel: KernelDeclaration, is_definition: bool) -> None:
        """A definition takes its linkage and its template's defaults from the prototype before it."""
        key = kernel.qualified_name, len(kernel.template), len(kernel.parameters)
        if not is_definition:
            self._prototypes.setdefault(key, kernel)
            return
        first = self._prototypes.pop(key, kernel)
        pairs = zip(kernel.template, first.template, strict=True)
        template = tuple(own._replace(default=own.default or earlier.default) for own, earlier in pairs)
        has_c_linkage = kernel.has_c_linkage or first.has_c_linkage
        self.kernels.append(kernel._replace(template=template, has_c_linkage=has_c_linkage))

    def _resolved(self, written: Type, template: tuple[TemplateParameter, ...]) -> Type:
        """Looks through an alias, as deduction does."""
        alias = self._aliases.get(written.name.rpartition("::")[2])
        if not alias or not alias[0] or any(each.name == written.name for each in template):
            return written
        given = {each.name: Type(each.default) for each in alias[0]}
        given |= zip((each.name for each in alias[0]), written.arguments, strict=False)

        def substituted(part: Type) -> Type:
            if part.name in given:
                return given[part.name]._replace(depth=given[part.name].depth + part.depth)
            return part._replace(arguments=tuple(map(substituted, part.arguments)))

        meant = substituted(alias[1])
        return meant._replace(depth=meant.depth + written.depth)

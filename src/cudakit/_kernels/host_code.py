"""Leaves the host's code out of a file that was written for nvcc."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cudakit._kernels import supplies
from cudakit._kernels.rewriting import Edit, rewritten
from cudakit.core._compiler.source import decode, encode
from cudakit.core._compiler.syntax import tree
from cudakit.core._compiler.syntax.outline import (
    Item,
    Outline,
    core_of,
    declarators,
    function_in,
    has_const,
    name_in,
    specifiers,
)
from cudakit.core._compiler.syntax.tree import Node, text_of

# A macro of a header that was not read, such as C10_HOST_DEVICE, may stand for the mark.
_DEVICE_MARK = re.compile(
    r"__(global|device|constant|managed|shared)__|[A-Z_][A-Z\d_]*_(DEVICE|HD)(_[A-Z_]+)?"
)
_USED_WORD = re.compile(rb"(?<![.\w])(?<!->)" + tree.WORD)
_IN_STD = re.compile(rb"(?<!cuda::)\bstd\s*::\s*(\w+)")
_CONFIGURES_CUB = re.compile(rb"(?:define|undef)\s+_*(?:CUB|CCCL|THRUST|CUDA_NO)_")
_PACKING = re.compile(rb'_Pragma\s*\(\s*"\s*pack\b[^"]*"\s*\)')
# A test of a macro that a header might define. Reserved names and include guards are not such.
_TEST_OF_A_MACRO = re.compile(
    rb"(?m)^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b.*?\b(?!defined\b|\w+_(?:H|CUH|HPP)_*\b)[A-Za-z]\w*"
)
# The compiler and the libraries find these functions by their arguments' types, so a kernel need not name them.
_FOUND_BY_ARGUMENTS = {"begin", "end", "get", "iter_swap", "swap"}
_CLASSES = ("struct_specifier", "class_specifier", "union_specifier")
_ONLY_ON_A_DEVICE = {"threadIdx", "blockIdx", "__syncthreads", "__global__"}
_LIBRARY_NAMESPACES = {
    "std",
    "thrust",
    "cub",
    "cuda",
    "cudakit",
    "cooperative_groups",
    "nvcuda",
    "cute",
    "cutlass",
}


class DeviceCode(NamedTuple):
    """A source without its host code.

    Attributes:
        text: The source, with its own headers in it. It is empty if there was nothing to change.
        host_functions: The names of the functions that were left out.
        missing_headers: The includes that were left out only because they were not found, each with whether that
            deserves a warning. It does for the source's own headers, and for any if the source tests macros.
    """

    text: bytes
    host_functions: frozenset[str]
    missing_headers: dict[str, bool]


@dataclass(eq=False)
class _Part:
    """A declaration. It is kept if it is a root, or if a part that is kept uses one of its names.

    Attributes:
        serves: For what takes effect without being named, such as an operator, the words that stand before its body.
            It is kept if the source's own types among them are.
        edits: What changes in it if it is kept.
    """

    item: Item
    names: set[str] = field(default_factory=set)
    is_root: bool = False
    is_function: bool = False
    serves: set[str] = field(default_factory=set)
    edits: list[Edit] = field(default_factory=list)


def _plain(name: Node | None) -> list[str]:
    """The components of a qualified name, without template arguments."""
    return re.findall(r"\w+", re.sub(r"<.*>", " ", text_of(name)))


def _is_marked(node: Node) -> bool:
    return any(map(_DEVICE_MARK.fullmatch, specifiers(node)))


def _function_of(node: Node) -> Node | None:
    return function_in(tree.field(node, "declarator"))


def _type_names(node: Node | None) -> set[str]:
    if not node or not node.type.endswith("_specifier"):
        return set()
    body = tree.field(node, "body")
    constants = body.named_children if body and node.type == "enum_specifier" else []
    return {
        *_plain(tree.field(node, "name"))[-1:],
        *(text_of(tree.field(each, "name")) for each in constants),
    }


class _Splitter:
    def __init__(self, outline: Outline, *, has_default_device: bool) -> None:
        self.outline, self.has_default_device = outline, has_default_device
        self.host_functions: set[str] = set()
        self.parts = [self._part(item) for item in outline.items]

    def words(self, node: Node) -> set[str]:
        return set(map(decode, _USED_WORD.findall(self.outline.text, node.start_byte, node.end_byte)))

    def _words_before_body(self, node: Node) -> set[str]:
        end = body.start_byte if (body := tree.field(node, "body")) else node.end_byte
        return set(map(decode, _USED_WORD.findall(self.outline.text, node.start_byte, end)))

    def removal(self, part: _Part) -> Edit:
        """Leaves a part out, but not a `_Pragma("pack...")` before it, which holds for the structs that follow."""
        start, node = part.item.start, part.item.node
        pragmas = _PACKING.finditer(self.outline.source.text, start, node.start_byte)
        return Edit(max((each.end() for each in pragmas), default=start), node.end_byte)

    def kept_text(self, part: _Part) -> bytes:
        starts = [part.item.start, *(edit.end for edit in part.edits)]
        ends = [*(edit.start for edit in part.edits), part.item.node.end_byte]
        return b" ".join(self.outline.text[start:end] for start, end in zip(starts, ends, strict=True))

    def _part(self, item: Item) -> _Part:
        part, node = _Part(item), core_of(item.node)
        own_type = node if node.type.endswith("_specifier") else tree.field(node, "type")
        is_defined = bool(tree.field(own_type, "body")) or own_type == node
        if item.node.has_error and self.words(item.node) & _ONLY_ON_A_DEVICE:
            part.is_root = True  # The compiler will say what is wrong with it, if anything is.
        elif node.type == "template_instantiation":
            called = _plain(name_in(tree.field(node, "declarator")))[-1:]
            part.is_root = any(kernel.name in called for kernel in self.outline.kernels)
        elif node.type == "using_declaration":
            *scope, last = _plain(node)[1:] or [""]
            if scope[:1] != ["namespace"]:
                part.names = {last}
            elif not (last in self.outline.namespaces or {*scope, last} & _LIBRARY_NAMESPACES):
                part.names = {last}  # The namespace is a host library's, unless the source has such an alias.
                part.is_root = any(
                    last == text_of(tree.field(each.node, "name")) for each in self.outline.items
                )
            else:
                part.is_root = True
        elif node.type in ("alias_declaration", "namespace_alias_definition", "concept_definition"):
            part.names = {text_of(tree.field(node, "name"))}
        elif node.type != "type_definition" and _function_of(node):
            self._sort_function(part, node)
        elif node.type in ("declaration", "type_definition") or own_type == node:
            self._sort_data(part, node, own_type if is_defined else None)
        else:
            part.is_root = any(map(_DEVICE_MARK.fullmatch, self.words(node)))
        return part

    def _sort_function(self, part: _Part, node: Node) -> None:
        words, name = specifiers(node), _plain(name_in(tree.field(node, "declarator")) or _function_of(node))
        is_operator = "operator" in words
        if not (_is_marked(node) or self.has_default_device or "constexpr" in words):
            self.host_functions.update(name[-1:])
            return
        part.is_function, part.edits = True, [*self._mark_constexpr(node)]
        # A member that is defined outside its class goes with the class.
        owners = [each for each in name[:-1] if each not in self.outline.namespaces and each != "operator"]
        part.names = set(owners[:1] or name[-1:])
        if not owners and (is_operator or part.names & _FOUND_BY_ARGUMENTS):
            part.serves, part.names = self._words_before_body(node), part.names - {"operator"}
        is_exported = "__device__" in words and "__host__" not in words and self._is_in_main(node)
        part.is_root = "__global__" in words or (
            not owners and (is_exported or (is_operator and _is_marked(node)))
        )

    def _sort_data(self, part: _Part, node: Node, own_type: Node | None) -> None:
        words, declared = specifiers(node), node.children_by_field_name("declarator")
        part.names = _type_names(own_type)
        part.edits = [*self._host_members(own_type)]
        name = tree.field(own_type, "name")
        libraries = {*part.item.scope[:1], *_plain(name)[:-1][:1]} & _LIBRARY_NAMESPACES
        if own_type and "<" in text_of(name) and libraries - {"std"}:  # It specializes a library's template.
            part.serves = (self._words_before_body(own_type) | libraries) - part.names
        is_pointer = any(each.type == "pointer_declarator" for one in declared for each in declarators(one))
        is_constant = has_const(node) and ("constexpr" in words or not is_pointer)
        part.is_root = node.type == "declaration" and _is_marked(node)
        if part.is_root or is_constant or node.type == "type_definition" or self.has_default_device:
            part.names.update(name for each in declared for name in _plain(name_in(each))[-1:])
        elif declared:  # As in `struct Options { ... } options;`
            part.edits.append(Edit(declared[0].start_byte, declared[-1].end_byte))

    def _host_members(self, node: Node | None) -> Iterator[Edit]:
        body = tree.field(node, "body") if node and node.type in _CLASSES else None
        if not body or self.has_default_device:
            return
        for before, whole in zip(body.children, body.children[1:], strict=False):
            member = core_of(whole)
            words = specifiers(member)
            if (
                member.type in ("type_definition", "alias_declaration", "using_declaration")
                or whole.has_error
            ):
                continue
            if _function_of(member):
                is_generated = any(each.type.endswith("method_clause") for each in member.children)
                # A virtual function is part of the layout.
                if _is_marked(member) or is_generated or words & {"constexpr", "virtual"}:
                    yield from self._mark_constexpr(member)
                else:
                    self.host_functions.update(_plain(name_in(tree.field(member, "declarator")))[-1:])
                    yield Edit(before.end_byte, whole.end_byte)
            elif "static" in words and not words & {"const", "constexpr"}:
                yield Edit(before.end_byte, whole.end_byte)
            else:
                yield from self._host_members(
                    member if member.type in _CLASSES else tree.field(member, "type")
                )

    def _mark_constexpr(self, function: Node) -> Iterator[Edit]:
        """With `--expt-relaxed-constexpr`, which torch sets, nvcc lets kernels call these."""
        if not _is_marked(function) and not self.has_default_device:
            for each in function.children:
                if text_of(each) == "constexpr":
                    yield Edit(each.start_byte, each.end_byte, b"__device__ constexpr")

    def _is_in_main(self, node: Node) -> bool:
        return self.outline.source.file_at(node.start_byte) is self.outline.source.main

    def reached(self, wanted: bytes) -> dict[_Part, bytes]:
        """Returns the parts to keep, each with what remains of its text."""
        by_name = defaultdict(list)
        for part in self.parts:
            for name in part.names:
                by_name[encode(name)].append(part)
        kept = {part: self.kept_text(part) for part in self.parts if part.is_root}
        types = {name for part in self.parts if not part.is_function for name in part.names}
        serving = [part for part in self.parts if part.serves & {"operator", *types}]
        unread, used = [wanted, *kept.values()], set[str]()
        while unread:
            words = set(_USED_WORD.findall(unread.pop()))
            used.update(map(decode, words))
            found = [part for word in words for part in by_name.pop(word, ())]
            found = [part for part in found if part not in kept]
            if not (found or unread):
                found = [part for part in serving if part.serves & (types | _LIBRARY_NAMESPACES) <= used]
            for part in found:
                if part not in kept:
                    unread.append(kept.setdefault(part, self.kept_text(part)))
        declared = {name for part in kept for name in part.names} | {"static_assert", "sizeof", "alignof"}
        for part in self.parts:
            if part.item.node.type == "static_assert_declaration" and self.words(part.item.node) <= declared:
                kept[part] = b""
        return kept


def device_code(outline: Outline, wanted: str, *, has_default_device: bool) -> DeviceCode:
    """Keeps the kernels, the device's functions and variables, and all that they or the C++ in `wanted` name."""
    splitter = _Splitter(outline, has_default_device=has_default_device)
    kept = splitter.reached(encode(wanted))
    dropped = [splitter.removal(part) for part in splitter.parts if part not in kept]
    edits = dropped + [edit for part in kept for edit in part.edits]
    text = b" ".join([encode(wanted), *kept.values()])
    words = set(map(decode, _USED_WORD.findall(text)))
    undeclared = words - {name for part in kept for name in part.names} - (outline.namespaces - {"at", "c10"})
    in_std = set(map(decode, _IN_STD.findall(text)))
    if re.search(rb"using\s+namespace\s+std\b", text):
        in_std |= undeclared - {"min", "max"}
    inclusions = (each for file in outline.source.files for each in file.inclusions)
    libraries = {each.name: each.is_quoted for each in inclusions if not each.file}
    unneeded = {name for name in libraries if not supplies.is_needed(name, words)}
    tests_macros = any(_TEST_OF_A_MACRO.search(file.text) for file in outline.source.files)
    unknown = {
        name: libraries[name] or tests_macros
        for name in sorted(unneeded)
        if not supplies.is_for_the_host(name)
    }
    if not dropped:  # With no host code to want it, a header that is missing is a mistake.
        unneeded, unknown = {name for name in unneeded - {*unknown} if not name.startswith("curand_")}, {}
    prelude = supplies.prelude(undeclared, in_std, libraries.keys() - unneeded)
    if not (edits or unneeded or prelude or len(outline.source.files) > 1):
        return DeviceCode(b"", frozenset(), {})
    body = rewritten(outline.source, edits, unneeded)
    # NVRTC can precompile only the includes that stand before the first declaration, with no `#line` among them.
    if not _CONFIGURES_CUB.search(body):
        prelude = (
            "".join(
                f"#include <{name}>\n" for name in sorted(libraries.keys() - unneeded) if name[:4] == "cub/"
            )
            + prelude
        )
    whole = (encode(f"{prelude}namespace cudakit {{}}\n#line 1\n") if prelude else b"") + body
    return DeviceCode(whole, frozenset(splitter.host_functions), unknown)

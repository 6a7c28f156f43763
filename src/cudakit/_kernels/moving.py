"""Carries the values of a module's variables from one image to the next, and finds those that cannot be carried."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy
from numpy.typing import NDArray

from cudakit._kernels.type_names import elements_of
from cudakit._kernels.variables import read_bytes, write_bytes
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._compiler.signature import Parameter
from cudakit.core._compiler.source import decode
from cudakit.core._compiler.syntax import tree
from cudakit.core._compiler.syntax.outline import (
    Outline,
    core_of,
    function_in,
    has_const,
    name_in,
    specifiers,
)
from cudakit.core._context.current import context_on, within
from cudakit.core._memory.buffer import Buffer
from cudakit.core._stream.waiting import sync_context

_ADDRESS_BYTES = 8
_LOCAL_STATIC = re.compile(
    rb"\bstatic\b(?![^;(){}=]*\b(?:const|constexpr|__shared__)\b)[^;(){}=\[]*?(\w+)\s*[;={\[]"
)


def _words(memory: Buffer) -> NDArray[numpy.uint64]:
    return numpy.frombuffer(read_bytes(memory), numpy.uint64)


def _offsets(words: NDArray[numpy.uint64], memory: Buffer) -> NDArray[numpy.uint64]:
    """An address below the memory wraps round, to an offset that is far beyond it."""
    return words - numpy.uint64(int(memory.handle))


def _relocated(words: NDArray[numpy.uint64], moves: Sequence[tuple[Buffer, Buffer]]) -> NDArray[numpy.uint64]:
    """Returns the words, with each address in a variable's old place changed to the same in its new one."""
    result = words.copy()
    for beyond in (1, 0):  # The address just past one variable counts only if it is not the start of another.
        for old, new in moves:
            is_inside = (offsets := _offsets(words, old)) < old.size + beyond
            result[is_inside] = offsets[is_inside] + numpy.uint64(int(new.handle))
    return result


def carry_over(old: ObjectCode, new: ObjectCode, declared: Mapping[str, Parameter], device: int) -> list[str]:
    """Waits for a device, and copies its variables. A pointer to one of them follows it, in a struct too.

    The address of a function or of a string literal means nothing in another image, so the new one keeps its initial
    value there. Returns the names of the variables in which that happened.
    """
    reset = []
    unused = copy.copy(old)  # If it is loaded, it shows the old image's initial values.
    with within(context := context_on(device)):
        sync_context(context)
        moves = {name: (old.get_variable(name), new.get_variable(name)) for name in declared}
        for name, (source, target) in moves.items():
            if declared[name].is_const:
                continue
            element = declared[name].pointee.partition("[")[0]
            if source.size % _ADDRESS_BYTES or ("*" not in element and elements_of(element)):
                write_bytes(target, read_bytes(source))
                continue
            values, initial = _relocated(_words(source), [*moves.values()]), _words(target)
            is_stale = numpy.full(len(values), bool(re.search(r"\(\*[^()]*\) ?\(", declared[name].pointee)))
            if initial.any() and not is_stale.any():
                is_stale = initial != _words(unused.get_variable(name))
                for _, place in moves.values():
                    is_stale &= _offsets(initial, place) > place.size
            if (is_stale := is_stale & (values != 0)).any():
                reset.append(name)
            write_bytes(target, numpy.where(is_stale, initial, values).tobytes())
    return reset


def unshared_variables(outline: Outline, *, is_one_image: bool) -> Iterator[str]:
    """Yields the writable variables that cannot be found by name: variable templates, and functions' static ones.

    A kernel's own static variable is shared with nothing, so it is lost only when the one image is replaced.
    """
    for item in outline.items:
        node = core_of(item.node)
        words, declarator = specifiers(node), tree.field(node, "declarator")
        if not function_in(declarator):
            is_variable = node.type == "declaration" and words & {"__device__", "__managed__"}
            if is_variable and item.node.type == "template_declaration" and not has_const(node):
                yield tree.text_of(name_in(declarator))
        elif (body := tree.field(node, "body")) and (
            "__device__" in words or ("__global__" in words and is_one_image)
        ):
            yield from map(decode, _LOCAL_STATIC.findall(outline.text, body.start_byte, body.end_byte))

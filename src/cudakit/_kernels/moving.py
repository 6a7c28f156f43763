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
from cudakit.core._memory.buffer import Buffer

_ADDRESS_BYTES = 8
_FUNCTION_POINTER = re.compile(r"\(\*[^()]*\) ?\(")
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


class Move:
    """From one image to the next, on the current device.

    A pointer to a variable follows it, in a struct too. The address of a function or of a string literal means
    nothing in another image, so the new image's initial value takes its place.

    Attributes:
        reset: The names of the variables in which that has happened.
    """

    def __init__(self, old: ObjectCode, new: ObjectCode, declared: Mapping[str, Parameter]) -> None:
        self._declared = declared
        self._places = {name: (old.get_variable(name), new.get_variable(name)) for name in declared}
        self._unused = copy.copy(old)  # Once loaded, it shows the old image's initial values.
        self.reset: dict[str, None] = {}

    def translated(self, name: str, data: bytes) -> bytes:
        """Returns a value of the old image's variable as the new one's. Call it before `carry_over`."""
        spelling = self._declared[name].pointee
        element = spelling.partition("[")[0]
        if len(data) % _ADDRESS_BYTES or ("*" not in element and elements_of(element)):
            return data
        values = _relocated(numpy.frombuffer(data, numpy.uint64), [*self._places.values()])
        initial = _words(self._places[name][1])
        is_stale = numpy.full(len(values), bool(_FUNCTION_POINTER.search(spelling)))
        if initial.any() and not is_stale.any():
            is_stale = initial != _words(self._unused.get_variable(name))
            for _, place in self._places.values():
                is_stale &= _offsets(initial, place) > place.size
        if (is_stale := is_stale & (values != 0)).any():
            self.reset[name] = None
        return numpy.where(is_stale, initial, values).tobytes()

    def carry_over(self) -> None:
        for name, (source, target) in self._places.items():
            if not self._declared[name].is_const:
                write_bytes(target, self.translated(name, read_bytes(source)))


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

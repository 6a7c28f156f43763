"""A module's variables as arrays."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterable
from math import prod
from typing import Any

import numpy

from cudakit._kernels.type_names import elements_of
from cudakit.core._arrays import dtypes
from cudakit.core._arrays.array import Array, array_over
from cudakit.core._arrays.reader import describe
from cudakit.core._compiler.object_code import ObjectCode
from cudakit.core._compiler.signature import Parameter
from cudakit.core._context.current import context_on, within
from cudakit.core._memory.buffer import Buffer
from cudakit.core._native import cu
from cudakit.core._native.driver import relaxed
from cudakit.core._stream.creation import create_stream
from cudakit.core._stream.stream import default_stream, tied_to


def _memory(code: ObjectCode, name: str, device: int) -> Buffer:
    with within(context_on(device)):
        return code.get_variable(name)


def read_bytes(memory: Buffer) -> bytes:
    host = numpy.empty(memory.size, numpy.uint8)
    cu.cuMemcpyDtoH(host.ctypes.data, int(memory.handle), memory.size)
    return host.tobytes()


def write_bytes(memory: Buffer, data: bytes) -> None:
    """Sets a variable of the current context's. It waits for no other work, and leaves an open capture intact."""

    def copy() -> None:
        with create_stream(context_on(-1), None) as stream:
            cu.cuMemcpyHtoDAsync(int(memory.handle), data, memory.size, stream._value)
            cu.cuStreamSynchronize(stream._value)

    relaxed(copy)


def _layout(declared: Parameter, size: int) -> tuple[tuple[int, ...], numpy.dtype[Any]]:
    """Returns a variable's shape and dtype, from the type of a pointer to it. A struct is a record with no fields."""
    element, _, extents = declared.pointee.partition("[")
    shape = (
        tuple(map(int, re.findall(r"\d+", extents))) if "(" not in element or element.endswith("*") else ()
    )
    if known := elements_of(element):
        return shape + known[1], dtypes.numpy_dtype(dtypes.KEYS[known[0]])
    return shape, numpy.dtype((numpy.void, size // prod(shape)))


class Variable(Array):
    """An array that is a `__device__` or `__constant__` variable."""

    _name: str
    _device: int
    _is_const: bool
    _is_readonly: bool  # `copy_from` may still write it, since that reaches every instance's copy.
    _is_exported = False
    _mirror: Callable[[str, int, bytes], None]

    def _place(self, memory: Buffer) -> None:
        plain = array_over(
            memory, self._shape, self._dtype, tied_to(default_stream()._use(), context_on(self._device))
        )
        self._buffer, self._stream, given = memory, plain._stream, describe(plain)
        assert given
        self._adopt(memory._use())
        layout = given.shape, given.strides, given.dtype, given.itemsize, self._dtype
        self._declare(given.laid_out(*layout, self._is_readonly), self._stream._use())

    def copy_from(self, values: Any) -> None:
        """Sets the variable, for every kernel of its module. See `Array.copy_from`."""
        if self._is_const:
            raise ValueError(f"{self._name} is const, so its value is compiled into the kernels")
        super().copy_from(values)
        if self._is_readonly:
            self._mirror(self._name, self._device, self.to_numpy().tobytes())

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._is_exported = True  # The consumer keeps the address, so the variable must not move any more.
        return super().__cuda_array_interface__ | {"data": (self._use().value, self._is_readonly)}


class Variables:
    """The arrays that were handed out, and the values that were set through them."""

    def __init__(self) -> None:
        self._arrays: weakref.WeakSet[Variable] = weakref.WeakSet()
        self._moving: list[Variable] = []
        self.values: dict[tuple[str, int], bytes] = {}

    def array(
        self,
        code: ObjectCode,
        name: str,
        declared: Parameter,
        device: int,
        is_mirrored: bool,
        setter: Callable[[str, int, bytes], None],
    ) -> Variable:
        memory, array = _memory(code, name, device), Variable.__new__(Variable)
        array._name, array._device, array._mirror = name, device, setter
        array._is_const, array._is_readonly = declared.is_const, declared.is_const or is_mirrored
        array._shape, array._dtype = _layout(declared, memory.size)
        array._place(memory)
        self._arrays.add(array)
        return array

    def set_in(self, code: ObjectCode, keys: Iterable[tuple[str, int]]) -> None:
        for name, device in keys:
            with within(context_on(device)):
                write_bytes(code.get_variable(name), self.values[name, device])

    def let_go(self) -> None:
        """Makes the arrays release their image, until `move_to` gives them another."""
        self._moving = [each for each in self._arrays if not (each.is_closed or each._is_exported)]
        for array in self._moving:
            Array.close(array)

    def move_to(self, code: ObjectCode) -> None:
        while self._moving:
            array = self._moving.pop()
            with within(context_on(array._device)):
                array._place(code.get_variable(array._name))


class SavedVariables:
    """The values that a module's writable variables had on a device, which must be idle to save or restore them.

    Args:
        device: Its ordinal.
        names: Those of the variables.
        image: Returns the image that has them now.
    """

    def __init__(self, device: int, names: Iterable[str], image: Callable[[], ObjectCode]) -> None:
        self.device, self._image = device, image
        with within(context_on(device)):
            self.values = {name: read_bytes(image().get_variable(name)) for name in names}

    def restore(self) -> None:
        with within(context_on(self.device)):
            for name, data in self.values.items():
                write_bytes(self._image().get_variable(name), data)

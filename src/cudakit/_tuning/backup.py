"""Saves the arrays and variables that trials may change, and puts their bytes back."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import NDArray

from cudakit._tuning import keys
from cudakit._tuning.comparison import Values, scale
from cudakit.core._arrays import dtypes
from cudakit.core._arrays.array import Array, empty
from cudakit.core._arrays.description import Description
from cudakit.core._arrays.reader import describe
from cudakit.core._context.current import context_on, within
from cudakit.core._launch.watching import Launch
from cudakit.core._memory.buffer import Buffer
from cudakit.core._native import cu
from cudakit.core._native.errors import CUDAError, CUDAOutOfMemoryError
from cudakit.core._native.resource import Handle
from cudakit.core._stream.waiting import sync_context

if TYPE_CHECKING:
    from cudakit._kernels.images import Images
    from cudakit._kernels.variables import SavedVariables
    from cudakit.core._compiler.signature import Parameter

_POINTEES = {"float": "float32", "double": "float64", "__half": "float16", "__nv_bfloat16": "bfloat16"}


class Region:
    """The memory from an array's lowest element to its highest, which it keeps allocated.

    Attributes:
        source: The array.
        is_ignored: Whether it is scratch memory, which is not compared.
        is_written: Whether a run has changed it, or a launch could have.
        is_output: Whether a kernel whose inputs are `const` can write it. Other kernels may lack `const` by habit.
        is_only_output: Whether a launch could write nothing else.
    """

    def __init__(self, label: str, source: object, array: Description) -> None:
        self.label, self.source, self._array, self.dtype = label, source, array, array.dtype
        self.is_ignored = self.is_written = self.is_output = self.is_only_output = False
        self.start, self.end = array.address, array.address + array.nbytes
        if array.strides and array.size:
            reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
            self.start = array.address + sum(min(reach, 0) for reach in reaches)
            self.end = array.address + sum(max(reach, 0) for reach in reaches) + array.itemsize
        self.context = context_on(array.device) if array.device >= 0 else None
        self._copy: Array | NDArray[Any] | None = None

    def covers(self, other: Region) -> bool:
        return self.start <= other.start and other.end <= self.end

    def _transfer(self, to: int, origin: int) -> None:
        if self.context is None:
            ctypes.memmove(to, origin, self.end - self.start)
        else:
            with within(self.context):
                cu.cuMemcpy(to, origin, self.end - self.start)

    @property
    def _copy_address(self) -> int:
        assert self._copy is not None
        return self._copy.buffer.handle if isinstance(self._copy, Array) else self._copy.ctypes.data

    def save(self) -> None:
        with suppress(CUDAOutOfMemoryError), within(self.context):
            self._copy = self.context and empty(self.end - self.start, "uint8")
        if self._copy is None:
            self._copy = numpy.empty(self.end - self.start, "uint8")
        self._transfer(self._copy_address, self.start)

    def restore(self) -> None:
        self._transfer(self.start, self._copy_address)

    def read(self, *, saved: bool = False) -> Values:
        """Returns its elements as they are, or as they were saved."""
        return self._values_in(self._bytes(self._copy_address if saved else self.start))

    def disguise(self, factor: float) -> None:
        """Changes its elements in a way that is harmless if they turn out to be an input.

        Floats are multiplied, which keeps their signs and order. Integers may be indices or sizes, so they are
        changed, to zeros, only where they are certainly an output.
        """
        values = self._values_in(data := self._bytes(self.start))
        if not scale(values, factor):
            if not self.is_only_output:
                return
            values.elements[...] = numpy.zeros((), values.elements.dtype)
        self._transfer(self.start, data.ctypes.data)

    def _bytes(self, address: int) -> NDArray[Any]:
        data = numpy.empty(self.end - self.start, "uint8")
        if data.size:
            self._transfer(data.ctypes.data, address)
        return data

    def _values_in(self, data: NDArray[Any]) -> Values:
        array = self._array
        if self.dtype != array.dtype:
            return Values.of(data, self.dtype, None, (data.size // dtypes.size_of(self.dtype),), 0, None)
        strides = array.strides if data.size else None
        shape = [
            min(size, 1) if strides and not strides[axis] else size for axis, size in enumerate(array.shape)
        ]
        return Values.of(data, array.dtype, array.numpy_dtype, shape, array.address - self.start, strides)


def regions_in(value: object, label: str, *, only_writable: bool = True) -> Iterator[Region]:
    """Yields the arrays in a value, which may be a container."""
    for name, part in keys.leaves(value, label):
        if not part.dtype.hasobject if isinstance(part, numpy.ndarray) else keys.is_array(part):
            try:
                array = describe(part)
            except (BufferError, RuntimeError, TypeError) as error:
                error.add_note(f"The tuner has to read {name}, to restore or compare it.")
                raise
            if array and not (only_writable and (array.is_readonly or not array.size)):
                yield Region(name, part, array)


def _torchs_generators(device: int) -> list[Any]:
    """With their states restored, each trial of a function that uses dropout gets the same numbers."""
    if not (torch := sys.modules.get("torch")):
        return []
    return [torch.default_generator, *torch.cuda.default_generators[device : device + 1]]


class Backup:
    """Regions in the order that they were saved. Where they overlap, the earlier one has the original bytes.

    Attributes:
        touched: The regions that a launch could write, since this set was last emptied.
    """

    def __init__(self, context: Handle) -> None:
        self.regions: list[Region] = []
        self.touched: set[Region] = set()
        self._contexts = {context.value: context}
        self._variables: dict[tuple[Images, int], SavedVariables] = {}
        self._random_states = [(each, each.get_state()) for each in _torchs_generators(context.device)]

    def wait(self) -> None:
        for context in self._contexts.values():
            sync_context(context)

    def add(self, region: Region) -> None:
        if region.context:
            self._contexts.setdefault(region.context.value, region.context)
        self.wait()
        region.save()
        self.wait()
        self.regions.append(region)

    def guard(self, launch: Launch) -> None:
        """Saves what a launch can write, unless it is saved already."""
        self._contexts.setdefault(launch.context.value, launch.context)
        self._guard_variables(launch)
        signature = launch.kernel._signature
        parameters = signature.parameters if signature else ()
        written: list[tuple[Region, Parameter | None]] = []
        has_const_input = False
        for place, (value, parameter) in enumerate(zip_longest(launch.values, parameters)):
            if parameter and parameter.is_const and keys.is_array(value):
                has_const_input = True
                continue
            label = f"{(parameter and parameter.name) or f'argument {place + 1}'} of {launch.kernel._name}"
            written += [(region, parameter) for region in regions_in(value, label)]
        writable = [each for each in parameters if each.kind in ("pointer", "tensor") and not each.is_const]
        for region, parameter in written:
            if not any(each.covers(region) for each in self.regions):
                self.add(region)
            for each in self.regions:
                if each.start < region.end and region.start < each.end:
                    each.is_written = True
                    self.touched.add(each)
                if parameter and region.covers(each):
                    each.is_output |= has_const_input or parameter.kind == "tensor"
                    each.is_only_output |= len(written) == len(writable) == 1
                    # A Buffer has no type of its own, and its numbers should be compared as numbers.
                    is_untyped = isinstance(region.source, Buffer) and each.dtype == region.dtype
                    if is_untyped and parameter.pointee in _POINTEES:
                        each.dtype = dtypes.KEYS[_POINTEES[parameter.pointee]]

    def _guard_variables(self, launch: Launch) -> None:
        if launch.source:
            images = launch.source._unit.images(device := launch.context.device)
            if images.is_one_image and (images, device) not in self._variables:
                self.wait()
                self._variables[images, device] = images.save_variables(device)

    def restore(self, *, only_written: bool = False) -> None:
        self.wait()
        for generator, state in self._random_states:
            generator.set_state(state)
        for variables in self._variables.values():
            variables.restore()
        for region in reversed(self.regions):
            if region.is_written or not only_written:
                region.restore()
        self.wait()

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Restores everything after the block, and releases what was first saved in it, which may be temporary."""
        count = len(self.regions)
        try:
            yield
        except BaseException:
            with suppress(CUDAError):  # After a fault, nothing can be copied.
                self.restore()
            raise
        else:
            self.restore()
        del self.regions[count:]
        self._variables.clear()
        self.touched.clear()

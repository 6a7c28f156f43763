"""Tensor maps: how the bulk copy engine of Hopper and later GPUs is told the layout of a tensor.

Everything here is in NumPy's order, with the contiguous axis last, until the call to the driver.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any

from cudakit.bindings import driver

from ._arrays import dtypes
from ._arrays.description import Description
from ._arrays.layout import byte_bounds, dense_strides
from ._arrays.reader import describe
from ._context.current import context_on, within
from ._context.devices import arch_of, capability_of, device_at, name_of, ordinal_of, properties_of
from ._memory.placement import placement_of
from ._native import cu
from ._native.errors import ArrayArgumentError
from ._native.options import as_member, as_options

if TYPE_CHECKING:
    from ._device.device import Device

# The values are the driver's, so the members of its enums, and plain ints, serve as well.
TensorMapDataType = IntEnum(
    "TensorMapDataType",
    "UINT8 UINT16 UINT32 INT32 UINT64 INT64 FLOAT16 FLOAT32 FLOAT64 BFLOAT16 FLOAT32_FTZ TFLOAT32 TFLOAT32_FTZ",
    start=0,
)
TensorMapInterleave = IntEnum("TensorMapInterleave", "NONE INTERLEAVE_16B INTERLEAVE_32B", start=0)
TensorMapSwizzle = IntEnum("TensorMapSwizzle", "NONE SWIZZLE_32B SWIZZLE_64B SWIZZLE_128B", start=0)
TensorMapL2Promotion = IntEnum("TensorMapL2Promotion", "NONE L2_64B L2_128B L2_256B", start=0)
TensorMapOOBFill = IntEnum("TensorMapOOBFill", "NONE NAN_REQUEST_ZERO_FMA", start=0)

_MOST_AXES, _LONGEST_AXIS, _LONGEST_BOX, _LONGEST_STEP, _STRIDE_LIMIT = 5, 2**32, 256, 8, 2**40
_SWIZZLE_SPANS = {TensorMapSwizzle[f"SWIZZLE_{span}B"]: span for span in (32, 64, 128)}


@dataclass
class TensorMapDescriptorOptions:
    """How a tensor is cut into boxes. Each mode is a member of the driver's enum for it, or an int.

    Attributes:
        box_dim: The elements that one copy spans along each axis, from 1 to 256.
        element_strides: The step along each axis, from 1 to 8. The default is 1.
        data_type: A dtype, or a `CUtensorMapDataType`, of the same size as the tensor's. The default is the tensor's.
        interleave: A `CUtensorMapInterleave`.
        swizzle: A `CUtensorMapSwizzle`: how a box is shuffled over the banks of shared memory.
        l2_promotion: A `CUtensorMapL2promotion`: the size of each fetch into the L2 cache.
        oob_fill: A `CUtensorMapFloatOOBfill`: whether elements outside the tensor are zero or NaN.
    """

    box_dim: tuple[int, ...]
    element_strides: tuple[int, ...] | None = None
    data_type: object = None
    interleave: int = TensorMapInterleave.NONE
    swizzle: int = TensorMapSwizzle.NONE
    l2_promotion: int = TensorMapL2Promotion.NONE
    oob_fill: int = TensorMapOOBFill.NONE

    def __post_init__(self) -> None:
        self.box_dim = _as_ints(self.box_dim, "box_dim")
        if self.element_strides is not None:
            self.element_strides = _as_ints(self.element_strides, "element_strides")
        if isinstance(self.data_type, int):
            as_member(TensorMapDataType, self.data_type, "data_type")
        elif self.data_type is not None:
            import numpy

            numpy.dtype(self.data_type)  # type: ignore[call-overload]
        self.interleave = as_member(TensorMapInterleave, self.interleave, "interleave")
        self.swizzle = as_member(TensorMapSwizzle, self.swizzle, "swizzle")
        self.l2_promotion = as_member(TensorMapL2Promotion, self.l2_promotion, "l2_promotion")
        self.oob_fill = as_member(TensorMapOOBFill, self.oob_fill, "oob_fill")


class TensorMapDescriptor:
    """A `CUtensorMap`, from `StridedMemoryView.as_tensor_map`. It keeps its tensor alive.

    A launch passes it by value, to a parameter that is declared `const __grid_constant__`.
    """

    _map: driver.CUtensorMap
    _tensor: Description
    _device_id: int
    _alignment: int

    def __init__(self) -> None:
        raise RuntimeError("Get a TensorMapDescriptor from StridedMemoryView.as_tensor_map().")

    @property
    def device(self) -> Device:
        """The device whose kernels can use it."""
        return device_at(self._device_id)

    def replace_address(self, tensor: object) -> None:
        """Points it at another array with the same layout. Launches and graphs made before keep the old one.

        Raises:
            ValueError: The array is misaligned, is out of the device's reach, or is too small for the layout.
        """
        new = describe(tensor)
        if new is None:
            raise ArrayArgumentError(f"expected an array, not {type(tensor).__name__}")
        if (device := _device_of(new, self._alignment)) != self._device_id:
            raise ValueError(f"the tensor is on device {device}, but the map is for device {self._device_id}")
        if _span(new) < _span(self._tensor):
            raise ValueError(f"the map spans {_span(self._tensor)} bytes, but the tensor only {_span(new)}")
        with within(context_on(device)):
            cu.cuTensorMapReplaceAddress(self._map, new.address)
        old = self._tensor
        self._tensor = new.laid_out(old.shape, old.strides, old.dtype, old.itemsize)

    def _as_kernel_argument(self) -> tuple[bytes, object]:
        return bytes(self._map), self._tensor

    def __repr__(self) -> str:
        return f"<TensorMapDescriptor of {self._tensor.shape} {dtypes.name_of(self._tensor.dtype)}>"


def options_of(options: object, *values: object) -> TensorMapDescriptorOptions:
    """The options, given either whole or as the value of each field, which is None for its default."""
    names = (field.name for field in fields(TensorMapDescriptorOptions))
    given = {name: value for name, value in zip(names, values, strict=True) if value is not None}
    if options is not None and given:
        raise TypeError(f"give either options or its fields, not both options and {', '.join(given)}")
    return as_options(TensorMapDescriptorOptions, given if options is None else options)


def tensor_map_of(tensor: Description, options: TensorMapDescriptorOptions) -> TensorMapDescriptor:
    """Checks each of the hardware's rules, since the driver says only "invalid argument", and makes the map."""
    alignment = 32 if options.interleave == TensorMapInterleave.INTERLEAVE_32B else 16
    device = _device_of(tensor, alignment)
    if capability_of(device).major < 9:
        raise RuntimeError(
            f"a tensor map needs compute capability 9.0, and {name_of(device)} has sm_{arch_of(device)}"
        )
    strides = _outer_strides(tensor, alignment)
    data_type = _data_type(options.data_type, tensor)
    steps = (1,) * len(tensor.shape) if options.element_strides is None else options.element_strides
    _check_extents("box_dim", options.box_dim, len(tensor.shape), _LONGEST_BOX)
    _check_extents("element_strides", steps, len(tensor.shape), _LONGEST_STEP)
    if options.interleave:
        _check_interleave(options)
    else:
        _check_box(options, steps, tensor.itemsize, device)
    if options.oob_fill and "FLOAT" not in data_type.name:
        raise ValueError(f"only floats can be filled with NaN, and the data type is {data_type.name}")

    descriptor = TensorMapDescriptor.__new__(TensorMapDescriptor)
    # The driver wants a list of strides even for one axis, which has none.
    axes = (tensor.shape[::-1], strides[::-1] or (0,), options.box_dim[::-1], steps[::-1])
    modes = (options.interleave, options.swizzle, options.l2_promotion, options.oob_fill)
    with within(context_on(device)):
        descriptor._map = cu.cuTensorMapEncodeTiled(data_type, len(steps), tensor.address, *axes, *modes)
    descriptor._tensor, descriptor._device_id, descriptor._alignment = tensor, device, alignment
    return descriptor


def _device_of(tensor: Description, alignment: int) -> int:
    if not tensor.size:
        raise ValueError("a tensor map cannot describe an empty tensor")
    placement = placement_of(tensor.address)
    if not placement.is_device_accessible:
        raise ArrayArgumentError("the tensor is in host memory that the device cannot reach")
    if excess := tensor.address % alignment:
        raise ValueError(
            f"the tensor must start at a multiple of {alignment} bytes, and is {excess} past one"
        )
    return ordinal_of() if placement.is_host_accessible else placement.device_id


def _span(tensor: Description) -> int:
    """The bytes from its first element to the end of its last."""
    return byte_bounds(tensor.shape, tensor.strides, tensor.itemsize)[1]


def _outer_strides(tensor: Description, alignment: int) -> tuple[int, ...]:
    shape = tensor.shape
    if not 1 <= len(shape) <= _MOST_AXES:
        raise ValueError(f"a tensor map has 1 to {_MOST_AXES} axes, and the tensor has {len(shape)}")
    _check_extents("the shape", shape, len(shape), _LONGEST_AXIS)
    *outer, inner = tensor.strides or dense_strides(shape, tensor.itemsize)
    if inner != tensor.itemsize and shape[-1] > 1:
        raise ValueError(f"the last axis must be contiguous, but its elements are {inner} bytes apart")
    for axis, stride in enumerate(outer):
        if stride % alignment or not 0 <= stride < _STRIDE_LIMIT:
            if shape[axis] > 1:
                raise ValueError(
                    f"the stride of axis {axis} is {stride} bytes, but must be a multiple of {alignment} "
                    "from 0 to 2**40: pad the rows"
                )
            outer[axis] = 0  # It is never stepped along, so any legal stride will do.
    return tuple(outer)


def _data_type(given: Any, tensor: Description) -> TensorMapDataType:
    if isinstance(given, int):
        data_type = as_member(TensorMapDataType, given, "data_type")
    else:
        import numpy

        name = dtypes.name_of(tensor.dtype if given is None else dtypes.key_of(numpy.dtype(given)))
        # The engine only moves bits, so a type that it lacks goes as an unsigned one.
        is_byte = name in ("int8", "bool") or name.startswith("float8")
        member = "UINT8" if is_byte else "UINT16" if name == "int16" else name.upper()
        if member not in TensorMapDataType.__members__:
            raise ValueError(f"a tensor map has no type for {name}: pass a data_type of the same size")
        data_type = TensorMapDataType[member]
    size = int("".join(filter(str.isdigit, data_type.name))) // 8
    if size != tensor.itemsize:
        raise ValueError(
            f"{data_type.name} has {size} bytes, but the tensor's elements have {tensor.itemsize}"
        )
    return data_type


def _check_extents(name: str, extents: tuple[int, ...], rank: int, most: int) -> None:
    if len(extents) != rank:
        raise ValueError(f"{name} has {len(extents)} entries, but the tensor has {rank} axes")
    if not all(1 <= extent <= most for extent in extents):
        raise ValueError(f"{name} is {extents}, but each entry must be from 1 to {most}")


def _check_interleave(options: TensorMapDescriptorOptions) -> None:
    if len(options.box_dim) < 3:
        raise ValueError(f"an interleaved tensor needs at least 3 axes, and this has {len(options.box_dim)}")
    if (
        options.interleave == TensorMapInterleave.INTERLEAVE_32B
        and options.swizzle != TensorMapSwizzle.SWIZZLE_32B
    ):
        raise ValueError("the 32-byte interleave needs the 32-byte swizzle")


def _check_box(
    options: TensorMapDescriptorOptions, steps: tuple[int, ...], itemsize: int, device: int
) -> None:
    row = options.box_dim[-1] * itemsize
    if row % 16:
        raise ValueError(f"the last axis of the box is {row} bytes, but must be a multiple of 16")
    if row > (span := _SWIZZLE_SPANS.get(TensorMapSwizzle(options.swizzle), row)):
        raise ValueError(f"the last axis of the box is {row} bytes, which is more than the swizzle's {span}")
    size = row * prod(
        -(-extent // step) for extent, step in zip(options.box_dim[:-1], steps[:-1], strict=True)
    )
    if size > (room := properties_of(device).max_shared_memory_per_multiprocessor):
        raise ValueError(f"a box is {size} bytes, which is more than this device's {room} of shared memory")


def _as_ints(given: Any, name: str) -> tuple[int, ...]:
    try:
        return tuple(map(index, given))
    except TypeError:
        raise TypeError(f"{name} must be a tuple of ints, not {given!r}") from None

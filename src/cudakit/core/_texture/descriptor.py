"""Says which memory a texture or a surface stands for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cudakit.bindings import driver

from .._memory.buffer import Buffer
from .._native.arguments import as_integer
from .arrays import MipmappedArray, OpaqueArray
from .kinds import FORMAT_CODES, ArrayFormatType, Element, element_of

if TYPE_CHECKING:
    from .._context.properties import DeviceProperties

Source = OpaqueArray | MipmappedArray | Buffer


@dataclass(frozen=True, init=False, eq=False, repr=False)
class ResourceDescriptor:
    """The memory behind a texture or a surface. Make one with a `from_` method.

    Attributes:
        kind: One of "array", "mipmapped_array", "linear" and "pitch2d".
        source: The array, mipmap or buffer.
        format: The type of each channel in a buffer. None for an array, which has its own.
        num_channels: The channels in each element of a buffer. None for an array.
        size_bytes: The bytes that a linear resource covers, else None.
        width: The elements in each row of a pitched resource, else None.
        height: The rows of a pitched resource, else None.
        pitch_bytes: The bytes from one row of a pitched resource to the next, else None.
    """

    kind: str
    source: Source
    _element: Element
    format: ArrayFormatType | None = None
    num_channels: int | None = None
    size_bytes: int | None = None
    width: int | None = None
    height: int | None = None
    pitch_bytes: int | None = None

    def __init__(self) -> None:
        raise RuntimeError("Get a ResourceDescriptor from one of its from_ methods.")

    @classmethod
    def _of(
        cls, kind: str, source: Source, expected: type[Source], element: Element | None = None
    ) -> ResourceDescriptor:
        if not isinstance(source, expected):
            raise TypeError(f"expected {expected.__name__}, not {type(source).__name__}")
        source._use()
        descriptor = cls.__new__(cls)
        vars(descriptor).update(kind=kind, source=source, _element=element or vars(source)["_element"])
        if element:
            vars(descriptor).update(format=element.format, num_channels=element.channels)
        return descriptor

    @classmethod
    def from_opaque_array(cls, array: OpaqueArray) -> ResourceDescriptor:
        """Describes an array, for a texture or a surface."""
        return cls._of("array", array, OpaqueArray)

    @classmethod
    def from_mipmapped_array(cls, mipmapped_array: MipmappedArray) -> ResourceDescriptor:
        """Describes all the levels of a mipmap, for a texture."""
        return cls._of("mipmapped_array", mipmapped_array, MipmappedArray)

    @classmethod
    def from_linear(
        cls, buffer: Buffer, *, format: object, num_channels: int, size_bytes: int | None = None
    ) -> ResourceDescriptor:
        """Describes a buffer, or its first `size_bytes`, for `tex1Dfetch`, which neither filters nor wraps.

        Raises:
            ValueError: The size is more than the buffer's, or is not a whole number of elements.
        """
        element = element_of(format, num_channels)
        descriptor = cls._of("linear", buffer, Buffer, element)
        size = buffer.size if size_bytes is None else as_integer(size_bytes, "size_bytes")
        if not 0 < size <= buffer.size:
            raise ValueError(f"size_bytes is {size}, but must be from 1 to the buffer's {buffer.size}")
        if size % element.size:
            raise ValueError(f"{size} bytes is not a whole number of {element.size}-byte elements")
        vars(descriptor).update(size_bytes=size)
        return descriptor

    @classmethod
    def from_pitch2d(
        cls, buffer: Buffer, *, format: object, num_channels: int, width: int, height: int, pitch_bytes: int
    ) -> ResourceDescriptor:
        """Describes a buffer as `height` rows of `width` elements, which start `pitch_bytes` apart.

        Raises:
            ValueError: The rows overlap, or do not fit in the buffer.
        """
        element = element_of(format, num_channels)
        descriptor = cls._of("pitch2d", buffer, Buffer, element)
        width, height = as_integer(width, "width"), as_integer(height, "height")
        pitch = as_integer(pitch_bytes, "pitch_bytes")
        if min(width, height) < 1:
            raise ValueError(f"width and height must be at least 1, not {width} and {height}")
        if pitch < width * element.size:
            raise ValueError(f"pitch_bytes is {pitch}, but a row takes {width * element.size}")
        if pitch * height > buffer.size:
            raise ValueError(f"{height} rows take {pitch * height} bytes, but the buffer has {buffer.size}")
        vars(descriptor).update(width=width, height=height, pitch_bytes=pitch)
        return descriptor

    def _for_driver(self, value: int, device: DeviceProperties) -> driver.CUDA_RESOURCE_DESC:
        """The driver's form, given the source's handle or address."""
        struct = driver.CUDA_RESOURCE_DESC()
        struct.resType = driver.CUresourcetype[f"CU_RESOURCE_TYPE_{self.kind.upper()}"]
        if self.kind == "array":
            struct.res.array.hArray = value
        elif self.kind == "mipmapped_array":
            struct.res.mipmap.hMipmappedArray = value
        else:
            _check_multiple("the buffer's address", value, device.texture_alignment)
            linear, rows = struct.res.linear, struct.res.pitch2D
            memory = linear if self.kind == "linear" else rows
            memory.devPtr, memory.numChannels = value, self._element.channels
            memory.format = FORMAT_CODES[self._element.format]
            if self.width and self.height and self.pitch_bytes:
                _check_multiple("pitch_bytes", self.pitch_bytes, device.texture_pitch_alignment)
                rows.width, rows.height, rows.pitchInBytes = self.width, self.height, self.pitch_bytes
            elif self.size_bytes:
                linear.sizeInBytes = self.size_bytes
        return struct

    def __repr__(self) -> str:
        return f"<ResourceDescriptor {self.kind} of {self.source!r}>"


def _check_multiple(what: str, value: int, alignment: int) -> None:
    if alignment and value % alignment:
        raise ValueError(f"{what} is {value}, but a texture on this device needs a multiple of {alignment}")

"""The options of arrays and textures, and the driver's structs for them."""

from __future__ import annotations

from dataclasses import dataclass

from cudakit.bindings import driver

from .._native.arguments import as_integer, wrong_type
from .._native.errors import ArgumentRangeError, ArgumentTypeError
from .._native.options import as_member
from .kinds import AddressModeType, Element, FilterModeType, ReadModeType, element_of

_FLAGS = {
    "normalized_coords": driver.CU_TRSF_NORMALIZED_COORDINATES,
    "srgb": driver.CU_TRSF_SRGB,
    "disable_trilinear_optimization": driver.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION,
    "seamless_cubemap": driver.CU_TRSF_SEAMLESS_CUBEMAP,
}


@dataclass
class OpaqueArrayOptions:
    """How to create an OpaqueArray. ValueError if a field is out of range.

    Attributes:
        shape: (width,), (width, height) or (width, height, depth), in elements: the reverse of NumPy's order.
        format: An ArrayFormatType, its name, or a NumPy dtype.
        num_channels: 1, 2 or 4.
        is_surface_load_store: Whether kernels may write to it, through a SurfaceObject.
    """

    shape: tuple[int, ...]
    format: object
    num_channels: int
    is_surface_load_store: bool = False

    def __post_init__(self) -> None:
        self.shape = _checked_shape(self.shape)
        self.format, self.num_channels = element_of(self.format, self.num_channels)


@dataclass
class MipmappedArrayOptions:
    """How to create a MipmappedArray. ValueError if a field is out of range.

    Attributes:
        shape: That of level 0. It, `format`, `num_channels` and `is_surface_load_store` are as in OpaqueArrayOptions.
        num_levels: Each level is half the size of the one before, down to one element.
    """

    shape: tuple[int, ...]
    format: object
    num_channels: int
    num_levels: int
    is_surface_load_store: bool = False

    def __post_init__(self) -> None:
        self.shape = _checked_shape(self.shape)
        self.format, self.num_channels = element_of(self.format, self.num_channels)
        most = max(self.shape).bit_length()
        self.num_levels = as_integer(self.num_levels, "num_levels")
        if not 1 <= self.num_levels <= most:
            raise ArgumentRangeError(
                f"num_levels is {self.num_levels}, but the shape {self.shape} allows 1 to {most}"
            )


@dataclass
class TextureObjectOptions:
    """How a texture is sampled. A mode may be given by its name.

    Attributes:
        address_mode: One for all axes, or a tuple from x on, whose last entry serves the remaining axes.
        normalized_coords: Whether coordinates run from 0 to 1 rather than to the extent.
        srgb: Whether 8-bit colours are converted from sRGB to linear as they are read.
        disable_trilinear_optimization: Whether two levels are blended even where one would nearly do.
        seamless_cubemap: Whether filtering crosses the faces of a cube map.
        max_anisotropy: The greatest ratio for anisotropic filtering, up to 16; 0 for none.
        mipmap_filter_mode: How levels are chosen or blended.
        mipmap_level_bias: Added to the level that a kernel asks for.
        min_mipmap_level_clamp: The first level that is used.
        max_mipmap_level_clamp: The last level that is used. The default, 0, hides all but the first.
        border_color: The four channels that BORDER gives. The default is zeros.
    """

    address_mode: AddressModeType | str | tuple[AddressModeType | str, ...] = AddressModeType.CLAMP
    filter_mode: FilterModeType | str = FilterModeType.POINT
    read_mode: ReadModeType | str = ReadModeType.ELEMENT_TYPE
    normalized_coords: bool = False
    srgb: bool = False
    disable_trilinear_optimization: bool = False
    seamless_cubemap: bool = False
    max_anisotropy: int = 0
    mipmap_filter_mode: FilterModeType | str = FilterModeType.POINT
    mipmap_level_bias: float = 0.0
    min_mipmap_level_clamp: float = 0.0
    max_mipmap_level_clamp: float = 0.0
    border_color: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        self.filter_mode = as_member(FilterModeType, self.filter_mode, "filter_mode")
        self.read_mode = as_member(ReadModeType, self.read_mode, "read_mode")
        self.mipmap_filter_mode = as_member(FilterModeType, self.mipmap_filter_mode, "mipmap_filter_mode")


def sampling_of(
    options: TextureObjectOptions, element: Element, can_filter: bool
) -> driver.CUDA_TEXTURE_DESC:
    """The driver's form of the options, for a texture of such elements."""
    sampling = driver.CUDA_TEXTURE_DESC()
    sampling.addressMode = _address_modes(options.address_mode)
    sampling.filterMode = _filter_code(options.filter_mode)
    sampling.mipmapFilterMode = _filter_code(options.mipmap_filter_mode)
    sampling.flags = sum(flag for field, flag in _FLAGS.items() if getattr(options, field))
    is_promoted = ReadModeType(options.read_mode) == "normalized_float" and not element.format.endswith("32")
    if element.is_integer and not is_promoted:
        if can_filter and options.filter_mode == FilterModeType.LINEAR:
            raise ValueError(
                f"a linear filter cannot give {element.format} values: "
                'use a float format, or 8 or 16 bits with read_mode="normalized_float"'
            )
        sampling.flags |= driver.CU_TRSF_READ_AS_INTEGER
    if options.max_anisotropy < 0:
        raise ValueError(f"max_anisotropy cannot be negative, and is {options.max_anisotropy}")
    sampling.maxAnisotropy = options.max_anisotropy
    sampling.mipmapLevelBias = options.mipmap_level_bias
    sampling.minMipmapLevelClamp = options.min_mipmap_level_clamp
    sampling.maxMipmapLevelClamp = options.max_mipmap_level_clamp
    if options.border_color is not None:
        if isinstance(options.border_color, str):
            raise wrong_type("border_color", "four numbers", options.border_color)
        if len(options.border_color) != 4:
            raise ValueError(f"border_color must have 4 channels, not {len(options.border_color)}")
        sampling.borderColor = [float(channel) for channel in options.border_color]
    return sampling


def _address_modes(given: str | tuple[str, ...]) -> list[driver.CUaddress_mode]:
    modes = list(given) if isinstance(given, tuple | list) else [given]
    if not 1 <= len(modes) <= 3:
        raise ValueError(f"address_mode must have 1 to 3 entries, not {len(modes)}")
    modes += modes[-1:] * (3 - len(modes))
    names = (as_member(AddressModeType, mode, "address_mode").name for mode in modes)
    return [driver.CUaddress_mode[f"CU_TR_ADDRESS_MODE_{name}"] for name in names]


def _filter_code(mode: str) -> driver.CUfilter_mode:
    return driver.CUfilter_mode[f"CU_TR_FILTER_MODE_{FilterModeType(mode).name}"]


def _checked_shape(given: tuple[int, ...]) -> tuple[int, ...]:
    try:
        shape = tuple(as_integer(extent, "shape") for extent in given)
    except TypeError:
        raise ArgumentTypeError(f"shape must be a tuple of ints, not {given!r}") from None
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise ValueError(f"shape must have 1 to 3 extents of at least 1, not {shape}")
    return shape

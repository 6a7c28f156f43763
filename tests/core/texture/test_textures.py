import gc
from operator import attrgetter

import numpy as np
import pytest

import cudakit
from cudakit.core import Buffer
from cudakit.core.texture import (
    MipmappedArrayOptions,
    OpaqueArrayOptions,
    ResourceDescriptor,
    TextureObjectOptions,
)
from cudakit.core.typing import ArrayFormatType

SOURCE = """
template <class T> __global__ void sample(cudaTextureObject_t texture, const float2* at, T* out) {
    out[threadIdx.x] = tex2D<T>(texture, at[threadIdx.x].x, at[threadIdx.x].y);
}
__global__ void fetch(cudaTextureObject_t texture, int2* out) {
    out[threadIdx.x] = tex1Dfetch<int2>(texture, threadIdx.x);
}
__global__ void each_level(cudaTextureObject_t texture, float* out) {
    out[threadIdx.x] = tex2DLod<float>(texture, 0.5f, 0.5f, threadIdx.x / 2.0f);
}
__global__ void paint(cudaSurfaceObject_t surface) {
    surf2Dwrite(float(10 * threadIdx.y + threadIdx.x), surface, threadIdx.x * 4, threadIdx.y);
}
__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
samplers = {
    "float32": cudakit.kernel(SOURCE, "sample<float>"),
    "uint8": cudakit.kernel(SOURCE, "sample<unsigned char>"),
}
fetch, each_level, paint, spin = (cudakit.kernel(SOURCE, n) for n in ("fetch", "each_level", "paint", "spin"))
IMAGE = np.arange(1, 13, dtype=np.float32).reshape(3, 4)


def array_of(device, image, **options):
    array = device.create_opaque_array(OpaqueArrayOptions(image.shape[::-1], image.dtype, 1, **options))
    array.copy_from(image, stream=device.default_stream)
    return array


def texture_of(device, image, **options):
    resource = ResourceDescriptor.from_opaque_array(array_of(device, image))
    return device.create_texture_object(resource=resource, options=TextureObjectOptions(**options))


def sample(texture, points, dtype="float32"):
    out = cudakit.empty(len(points), dtype)
    samplers[dtype][1, len(points)](texture, cudakit.to_device(np.float32(points)), out)
    return out.to_numpy().tolist()


@pytest.mark.parametrize("shape", [(7,), (7, 5), (7, 5, 3)])
@pytest.mark.parametrize(
    ("format", "channels"), [(format, (1, 2, 4)[i % 3]) for i, format in enumerate(ArrayFormatType)]
)
def test_an_array_gives_back_what_was_copied_in(device, stream, shape, format, channels):
    given = np.random.default_rng(0).integers(0, 100, (*shape[::-1], channels)).astype(format.value)
    array = device.create_opaque_array(OpaqueArrayOptions(shape, format, channels))
    assert (array.shape, array.format, array.num_channels) == (shape, format, channels)
    assert (array.size_bytes, array.element_bytes) == (given.nbytes, given.itemsize * channels)
    array.copy_from(given, stream=stream)
    back = array.copy_to(np.zeros_like(given), stream=stream)
    stream.sync()
    assert np.array_equal(back, given) and array.device is device


def test_an_array_copies_to_and_from_device_memory(device, stream):
    array = device.create_opaque_array({"shape": (4, 3), "format": "float32", "num_channels": 1})
    array.copy_from(cudakit.to_device(IMAGE), stream=stream)
    buffer = array.copy_to(device.allocate(IMAGE.nbytes, stream=stream), stream=stream)
    back = buffer.copy_to(bytearray(IMAGE.nbytes), stream=stream)
    stream.sync()
    assert back == IMAGE.tobytes()


@pytest.mark.parametrize(
    ("method", "other", "words"),
    [
        ("copy_from", IMAGE[:2], "32 bytes, but the array has 48"),
        ("copy_from", IMAGE.T, "contiguous"),
        ("copy_from", IMAGE.astype(float), "float64, but the array holds float32"),
        ("copy_to", bytes(48), "read-only"),
    ],
)
def test_a_copy_that_would_go_wrong_is_refused(device, stream, method, other, words):
    with pytest.raises(ValueError, match=words):
        getattr(array_of(device, IMAGE), method)(other, stream=stream)


@pytest.mark.parametrize("shape", [(2**24,), (2**20, 1), (1, 1, 2**20)])
def test_a_shape_past_the_limit_names_the_limit(device, shape):
    with pytest.raises(ValueError, match="past this device's limit of"):
        device.create_opaque_array(OpaqueArrayOptions(shape, "uint8", 1))


@pytest.mark.parametrize(
    ("options", "points", "expected"),
    [
        ({}, [(0.5, 0.5), (3.5, 1.5), (9, -9)], [1, 8, 4]),
        ({"filter_mode": "linear"}, [(1, 0.5), (1, 1)], [1.5, 3.5]),
        ({"address_mode": "wrap", "normalized_coords": True}, [(1.1, 0.1)], [1]),
        ({"address_mode": "mirror", "normalized_coords": True}, [(1.1, 0.1)], [4]),
        ({"address_mode": "border", "border_color": (-7, 0, 0, 0)}, [(-3, 0)], [-7]),
        ({"address_mode": ("wrap", "clamp"), "normalized_coords": True}, [(1.1, 1.1)], [9]),
    ],
)
def test_a_texture_samples_as_its_options_say(device, options, points, expected):
    assert sample(texture_of(device, IMAGE, **options), points) == expected


def test_bytes_are_read_as_they_are_or_as_fractions(device):
    image, points = np.uint8([[51, 255]]), [(0.5, 0.5), (1.5, 0.5)]
    assert sample(texture_of(device, image), points, "uint8") == [51, 255]
    assert sample(texture_of(device, image, read_mode="normalized_float"), points) == pytest.approx([0.2, 1])


def test_a_linear_texture_fetches_from_a_buffer(device):
    given, out = np.arange(16, dtype=np.int32), cudakit.empty(16, "int32")
    resource = ResourceDescriptor.from_linear(
        cudakit.to_device(given).buffer, format=np.int32, num_channels=2
    )
    texture = device.create_texture_object(resource=resource)
    fetch[1, 8](texture.handle, out)
    assert np.array_equal(out.to_numpy(), given)


def test_a_pitched_texture_skips_the_padding(device):
    rows = cudakit.to_device(np.pad(IMAGE, ((0, 0), (0, 12)))).buffer
    layout = {"format": "float32", "num_channels": 1, "width": 4, "height": 3}
    texture = device.create_texture_object(
        resource=ResourceDescriptor.from_pitch2d(rows, **layout, pitch_bytes=64)
    )
    assert sample(texture, [(1.5, 2.5), (9, 0.5)]) == [10, 4]
    with pytest.raises(ValueError, match="pitch_bytes is 20, but a texture on this device needs a multiple"):
        device.create_texture_object(resource=ResourceDescriptor.from_pitch2d(rows, **layout, pitch_bytes=20))


def test_a_mipmap_blends_its_levels(device):
    mipmap = device.create_mipmapped_array(MipmappedArrayOptions((8, 4), "float32", 1, 4))
    levels = [mipmap.get_level(level) for level in range(mipmap.num_levels)]
    assert [level.shape for level in levels] == [(8, 4), (4, 2), (2, 1), (1, 1)]
    for number, level in enumerate(levels):
        level.copy_from(np.full(level.shape, 2 * number, np.float32), stream=device.default_stream)
    with pytest.raises(ValueError, match=r"within \[0, 4\)"):
        mipmap.get_level(4)
    options = TextureObjectOptions(
        normalized_coords=True,
        mipmap_filter_mode="linear",
        max_mipmap_level_clamp=3,
        disable_trilinear_optimization=True,
    )
    resource, out = ResourceDescriptor.from_mipmapped_array(mipmap), cudakit.empty(7, "float32")
    texture = device.create_texture_object(resource=resource, options=options)
    each_level[1, 7](texture, out)
    assert out.to_numpy() == pytest.approx(range(7), abs=0.02)


def test_a_surface_writes_to_a_level_that_outlives_its_mipmap(device, stream):
    with device.create_mipmapped_array(MipmappedArrayOptions((8, 6), "float32", 1, 2, True)) as mipmap:
        level = mipmap.get_level(1)
    surface = device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(level))
    paint[1, (4, 3), stream](surface)
    painted = level.copy_to(np.zeros((3, 4), np.float32), stream=stream)
    stream.sync()
    assert np.array_equal(painted, np.add.outer([0, 10, 20], range(4)))


def test_a_surface_needs_an_array_that_was_made_for_one(device):
    with pytest.raises(ValueError, match="is_surface_load_store=True"):
        device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(array_of(device, IMAGE)))


def test_a_texture_keeps_its_closed_array_and_is_refused_once_closed_itself(device):
    with texture_of(device, IMAGE) as texture:
        texture.resource.source.close()
        gc.collect()
        other = texture_of(device, -IMAGE)
        assert sample(texture, [(0.5, 0.5)]) + sample(other, [(0.5, 0.5)]) == [1, -1]
    with pytest.raises((RuntimeError, TypeError), match="closed"):
        sample(texture, [(0.5, 0.5)])
    assert texture.handle == 0


def test_a_texture_that_is_dropped_while_its_kernel_waits_is_still_read(device, stream):
    ours, other = (ResourceDescriptor.from_opaque_array(array_of(device, image)) for image in (IMAGE, -IMAGE))
    points, out = cudakit.to_device(np.float32([0.5, 0.5])), cudakit.zeros(1, "float32")
    read = samplers["float32"][1, 1, stream]
    read(device.create_texture_object(resource=other), points, out)
    spin[1, 1, stream](10**8)
    # With addresses, no array makes the launch hold its arguments.
    read(device.create_texture_object(resource=ours), points.buffer.handle, out.buffer.handle)
    successors = [device.create_texture_object(resource=other) for _ in range(4)]
    stream.sync()
    assert out.to_numpy().tolist() == [1] and successors


def test_a_graph_keeps_the_arrays_and_textures_that_it_captured(device, stream):
    points, out = cudakit.to_device(np.float32([0.5, 0.5])), cudakit.zeros(1, "float32")
    texture, source = texture_of(device, 0 * IMAGE), cudakit.to_device(IMAGE)
    sample(texture, [(0.5, 0.5)])
    with stream.capture() as graph:
        texture.resource.source.copy_from(source, stream=stream)
        samplers["float32"][1, 1, stream](texture, points, out)
    del texture, source
    successors = [(cudakit.to_device(-IMAGE), texture_of(device, -IMAGE)) for _ in range(4)]
    graph.launch(stream)
    assert out.to_numpy().tolist() == [1] and successors


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: OpaqueArrayOptions((4, 0), "uint8", 1), "at least 1"),
        (lambda: OpaqueArrayOptions((1, 1, 1, 1), "uint8", 1), "1 to 3 extents"),
        (lambda: OpaqueArrayOptions(4, "uint8", 1), "tuple of ints"),
        (lambda: OpaqueArrayOptions((4,), np.float64, 1), "format must be one of .* not 'float64'"),
        (lambda: OpaqueArrayOptions((4,), np.dtype(">f4"), 1), "not '>f4'"),
        (lambda: OpaqueArrayOptions((4,), "uint8", 3), "1, 2 or 4"),
        (lambda: MipmappedArrayOptions((8, 3), "uint8", 1, 5), "allows 1 to 4"),
        (lambda: TextureObjectOptions(filter_mode="cubic"), "filter_mode must be one of"),
        (lambda: ResourceDescriptor.from_opaque_array(IMAGE), "expected OpaqueArray, not ndarray"),
    ],
)
def test_a_bad_option_is_named(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        ({"size_bytes": 2048}, "the buffer's 1024"),
        ({"size_bytes": 12}, "whole number of 8-byte"),
        ({"width": 0, "height": 1, "pitch_bytes": 32}, "at least 1"),
        ({"width": 5, "height": 1, "pitch_bytes": 32}, "a row takes 40"),
        ({"width": 4, "height": 33, "pitch_bytes": 32}, "1056 bytes"),
    ],
)
def test_a_layout_that_does_not_fit_its_buffer_is_refused(layout, words):
    make = ResourceDescriptor.from_pitch2d if "width" in layout else ResourceDescriptor.from_linear
    with pytest.raises(ValueError, match=words):
        make(Buffer.from_handle(4096, 1024), format="float32", num_channels=2, **layout)


def test_a_descriptor_tells_its_layout_and_cannot_be_changed():
    buffer, element = Buffer.from_handle(4096, 1024), {"format": "float32", "num_channels": 2}
    linear = ResourceDescriptor.from_linear(buffer, **element)
    pitched = ResourceDescriptor.from_pitch2d(buffer, **element, width=3, height=4, pitch_bytes=32)
    read = attrgetter(
        "kind", "source", "format", "num_channels", "size_bytes", "width", "height", "pitch_bytes"
    )
    assert read(linear) == ("linear", buffer, "float32", 2, 1024, None, None, None)
    assert read(pitched) == ("pitch2d", buffer, "float32", 2, None, 3, 4, 32)
    with pytest.raises(AttributeError):
        pitched.height = 1000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"filter_mode": "linear"}, "cannot give uint8"),
        ({"address_mode": "repeat"}, "address_mode must be one of"),
        ({"address_mode": ("wrap",) * 4}, "1 to 3 entries"),
        ({"border_color": (1, 2)}, "4 channels"),
        ({"max_anisotropy": -1}, "negative"),
    ],
)
def test_sampling_that_cannot_work_is_refused(device, stream, options, words):
    layout = {"format": "uint8", "num_channels": 1, "width": 8, "height": 2, "pitch_bytes": 32}
    resource = ResourceDescriptor.from_pitch2d(device.allocate(64, stream=stream), **layout)
    with pytest.raises(ValueError, match=words):
        device.create_texture_object(resource=resource, options=options)

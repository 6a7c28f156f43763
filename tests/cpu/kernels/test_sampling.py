"""Textures against the formulas of CUDA's programming guide. A blend's weights have 8 fractional bits."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import empty, kernel, to_device
from cudakit.core.texture import OpaqueArrayOptions, ResourceDescriptor

PADDINGS = {"wrap": "wrap", "clamp": "edge", "mirror": "symmetric", "border": "constant"}
SOURCE = """
__global__ void sample(cudaTextureObject_t t, int way, const float4* at, float4* out) {
    float4 p = at[threadIdx.x];
    out[threadIdx.x] = way == 1 ? tex1D<float4>(t, p.x) : way == 2 ? tex2D<float4>(t, p.x, p.y)
                     : way == 3 ? tex3D<float4>(t, p.x, p.y, p.z) : tex2Dgather<float4>(t, p.x, p.y, 1);
}"""


def resource_of(device, texels, **options):
    *shape, channels = texels.shape
    array = device.create_opaque_array(OpaqueArrayOptions(shape[::-1], texels.dtype, channels, **options))
    array.copy_from(texels, stream=device.default_stream)
    return ResourceDescriptor.from_opaque_array(array)


@pytest.fixture
def sample(device):
    sampler = kernel(SOURCE)

    def run(texels, points, way=None, **options):
        """A point's axes are in NumPy's order."""
        texture = device.create_texture_object(resource=resource_of(device, texels), options=options)
        at = np.pad(np.float32(points)[:, ::-1], [(0, 0), (0, 5 - texels.ndim)])
        out = empty(at.shape, np.float32)
        sampler[1, len(at)](texture, way or texels.ndim - 1, to_device(at), out)
        return out.to_numpy()

    return run


@pytest.mark.parametrize("shape", [(7,), (5, 7), (3, 5, 7)], ids=["1D", "2D", "3D"])
def test_each_address_mode_with_each_filter(sample, random, shape):
    texels = random.random((*shape, 4), np.float32)
    points = random.integers(-5, 12, (256, len(shape))) + random.uniform(0.01, 0.99, (256, len(shape)))
    for mode, is_normalized in itertools.product(PADDINGS, [False, True]):
        padding = PADDINGS[mode if is_normalized or mode == "border" else "clamp"]
        padded = np.pad(texels, [(20, 20)] * len(shape) + [(0, 0)], padding)
        at = points / shape if is_normalized else points
        options = {"address_mode": mode, "normalized_coords": is_normalized}
        assert_array_equal(sample(texels, at, **options), padded[tuple(np.floor(points + 20).astype(int).T)])

        first, weights = np.divmod(points + 19.5, 1)
        blend = sum(
            np.where(corner, weights, 1 - weights).prod(1)[:, None]
            * padded[tuple((first.astype(int) + corner).T)]
            for corner in itertools.product([0, 1], repeat=len(shape))
        )
        blend /= 2 if len(shape) == 1 and mode == "border" else 1  # a row lies half in the border above it
        assert_allclose(sample(texels, at, filter_mode="linear", **options), blend, atol=len(shape) / 256)


def test_a_blends_weights_are_whole_256ths_that_add_up_to_one(sample, random):
    shares = random.integers(0, 256, (256, 2))
    corners = np.eye(4, dtype=np.float32).reshape(2, 2, 4)
    (y, x), both = shares.T, (shares.prod(1) + 128) // 256
    weights = sample(corners, 0.5 + (shares + 0.3) / 256, filter_mode="linear")
    assert_array_equal(weights * 256, np.stack([256 - x - y + both, x - both, y - both, both], 1))


def test_gathering_gives_the_four_texels_of_a_blend(sample):
    texels = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    assert sample(texels, [(1, 1)], way=4).tolist() == [[5, 7, 3, 1]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_integers_are_read_as_fractions(sample, dtype):
    limits = np.iinfo(dtype)
    texels = np.linspace(limits.min, limits.max, 32).astype(dtype).reshape(16, 2)
    values = sample(texels, np.arange(16)[:, None] + 0.5, read_mode="normalized_float")
    assert_allclose(values, np.pad((texels / limits.max).clip(-1), [(0, 0), (0, 2)]), atol=1e-6)


def test_a_surface_clamps_or_gives_zero_outside(device):
    read = kernel("""
    __global__ void read(cudaSurfaceObject_t s, int* out) {
        int t = threadIdx.x;
        out[t] = surf2Dread<int>(s, 4 * (t - 1), 1, cudaBoundaryModeZero);
        surf2Dread(out + 5 + t, s, 4 * (t - 1), 7, cudaBoundaryModeClamp);
    }""")
    resource = resource_of(device, np.arange(6, dtype=np.int32).reshape(2, 3, 1), is_surface_load_store=True)
    out = empty(10, np.int32)
    read[1, 5](device.create_surface_object(resource=resource), out)
    assert out.to_numpy().tolist() == [0, 3, 4, 5, 0, 3, 3, 4, 5, 5]

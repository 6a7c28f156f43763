"""Enlarges an image with the texture unit's bilinear filter, and checks it against NumPy."""

import numpy as np

import cudakit
from cudakit.core import Device
from cudakit.core.texture import OpaqueArrayOptions, ResourceDescriptor, TextureObjectOptions

resample = cudakit.kernel("""
__global__ void resample(cudaTextureObject_t image, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) out[y * width + x] = tex2D<float>(image, (x + 0.5f) / width, (y + 0.5f) / height);
}""")


def stretched(image, length):
    """Interpolates each row to a new length, and transposes."""
    at = (np.arange(length) + 0.5) * image.shape[1] / length - 0.5
    return np.array([np.interp(at, np.arange(len(row)), row) for row in image]).T


image = np.random.default_rng(0).random((48, 64), dtype=np.float32)
width, height = 200, 130

device = Device()
device.set_current()
array = device.create_opaque_array(
    OpaqueArrayOptions(shape=image.shape[::-1], format="float32", num_channels=1)
)
array.copy_from(image, stream=device.default_stream)
texture = device.create_texture_object(
    resource=ResourceDescriptor.from_opaque_array(array),
    options=TextureObjectOptions(filter_mode="linear", normalized_coords=True),
)
out = cudakit.empty((height, width), np.float32)
resample.over(width, height, block=(16, 16))(texture, out, width, height)

# The hardware's weights have 8 fractional bits.
error = np.abs(out.to_numpy() - stretched(stretched(image, width), height)).max()
assert error < 2 / 256, error
print(f"{width} x {height} pixels match NumPy to within {error:.4f}.")

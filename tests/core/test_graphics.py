from ctypes import c_ssize_t
from pathlib import Path

import headless_gl
import numpy as np
import pytest
from headless_gl import ARRAY_BUFFER, DYNAMIC_DRAW, RGBA, RGBA8, TEXTURE_2D, UNSIGNED_BYTE
from sample_kernels import fill

import cudakit
from cudakit.core import Buffer, CUDAError, GraphicsResource
from cudakit.core.texture import ResourceDescriptor

invert = cudakit.kernel("""
__global__ void invert(cudaSurfaceObject_t image) {
    surf2Dwrite(~surf2Dread<unsigned>(image, threadIdx.x * 4, threadIdx.y), image, threadIdx.x * 4, threadIdx.y);
}""")


@pytest.fixture(scope="module")
def gl():
    try:
        with headless_gl.current_context() as gl:
            yield gl
    except headless_gl.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def vertices(gl, device):
    name = gl.new("Buffer", ARRAY_BUFFER)
    gl.glBufferData(ARRAY_BUFFER, c_ssize_t(32), np.arange(8, dtype=np.int32).tobytes(), DYNAMIC_DRAW)
    return name


def read_vertices(gl):
    seen = np.zeros(8, np.int32)
    gl.glGetBufferSubData(
        ARRAY_BUFFER, c_ssize_t(0), c_ssize_t(32), seen.ctypes.data_as(headless_gl.c_void_p)
    )
    return seen.tolist()


@pytest.mark.gpu
def test_opengl_sees_what_a_kernel_wrote_to_its_buffer(gl, vertices, stream):
    with GraphicsResource.from_gl_buffer(vertices) as resource:
        with resource.map(stream=stream) as buffer:
            assert isinstance(buffer, Buffer) and buffer.size == 32 and resource.is_mapped
            fill[1, 4, stream](buffer, 9)
        assert not resource.is_mapped and read_vertices(gl) == [9, 9, 9, 9, 4, 5, 6, 7]
    assert resource.is_closed and resource.handle == 0


@pytest.mark.gpu
def test_with_a_stream_the_block_yields_the_buffer(gl, vertices, stream):
    resource = GraphicsResource.from_gl_buffer(vertices, flags="write_discard", stream=stream)
    with resource as buffer:
        fill[1, 8, stream](buffer, 3)
    assert resource.is_closed and buffer.is_closed and read_vertices(gl) == [3] * 8


@pytest.mark.gpu
def test_it_is_mapped_once_at_a_time_even_if_the_buffer_is_still_held(vertices, stream):
    with GraphicsResource.from_gl_buffer(vertices, flags=["read_only"]) as resource:
        with pytest.raises(RuntimeError, match="not mapped"):
            resource.unmap()
        _export = resource.map(stream=stream).__dlpack__()
        with pytest.raises(RuntimeError, match="already mapped"):
            resource.map(stream=stream)
        resource.unmap(stream=stream)
        seen = resource.map(stream=stream).copy_to(np.zeros(8, np.int32), stream=stream)
        stream.sync()
        assert seen.tolist() == list(range(8))


@pytest.mark.gpu
def test_dropping_a_mapped_resource_gives_it_back(gl, vertices, stream, recwarn):
    fill[1, 8, stream](GraphicsResource.from_gl_buffer(vertices).map(stream=stream), 5)
    stream.sync()
    assert read_vertices(gl) == [5] * 8 and not recwarn.list


@pytest.mark.gpu
def test_a_kernel_changes_an_image_through_a_surface(gl, device, stream):
    pixels, name = np.arange(48, dtype=np.uint8), gl.new("Texture", TEXTURE_2D)
    gl.glTexStorage2D(TEXTURE_2D, 1, RGBA8, 4, 3)
    gl.glTexSubImage2D(TEXTURE_2D, 0, 0, 0, 4, 3, RGBA, UNSIGNED_BYTE, pixels.tobytes())
    resource = GraphicsResource.from_gl_image(name, TEXTURE_2D, flags="surface_load_store")
    with resource, resource.map(stream=stream) as array:
        assert (array.shape, array.format, array.num_channels) == ((4, 3), "uint8", 4)
        with device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(array)) as surface:
            invert[1, (4, 3), stream](surface)
            stream.sync()
    seen = np.zeros_like(pixels)
    gl.glGetTexImage(TEXTURE_2D, 0, RGBA, UNSIGNED_BYTE, seen.ctypes.data_as(headless_gl.c_void_p))
    assert np.array_equal(seen, ~pixels)


@pytest.mark.gpu
def test_an_unknown_buffer_is_refused_with_advice(gl, device):
    with pytest.raises(CUDAError, match="current OpenGL context"):
        GraphicsResource.from_gl_buffer(987654)


@pytest.mark.parametrize("flags", ["readonly", ("read_only", "write_discard")])
def test_bad_flags_are_refused(flags):
    with pytest.raises(ValueError, match="read_only"):
        GraphicsResource.from_gl_buffer(1, flags=flags)


def test_the_example_says_that_libegl_is_missing(run_python):
    example = Path(__file__).parents[2] / "examples" / "opengl_buffer.py"
    program = example.read_text().replace('CDLL("libEGL', 'CDLL("libAbsent')
    done = run_python(program, check=False)
    assert done.returncode == 1 and done.stderr.startswith("This example needs libEGL.so.1")


@pytest.mark.cpu
def test_the_cpu_device_says_that_it_has_no_graphics(device):
    with pytest.raises(CUDAError, match=r"NOT_SUPPORTED.*CPU device"):
        GraphicsResource.from_gl_buffer(1)

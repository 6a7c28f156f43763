"""Fills an OpenGL vertex buffer from a kernel, with no copy and no window. Needs a GPU, and libEGL.so.1."""

import sys
from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_ssize_t, c_uint, c_void_p

import numpy as np

import cudakit
from cudakit.core import Device, GraphicsResource

circle = cudakit.kernel("""
__global__ void circle(float2* vertices) {
    float turns = 2.0f * threadIdx.x / blockDim.x;
    vertices[threadIdx.x] = make_float2(cospif(turns), sinpif(turns));
}""")

EGL_PLATFORM_DEVICE, EGL_OPENGL_API, GL_ARRAY_BUFFER, GL_DYNAMIC_DRAW = 0x313F, 0x30A2, 0x8892, 0x88E8
try:
    find = CFUNCTYPE(c_void_p)(("eglGetProcAddress", CDLL("libEGL.so.1")))
except OSError:
    sys.exit("This example needs libEGL.so.1, which Debian and Ubuntu have in the package libegl1.")


def gl(name, *arguments, returns=c_int):
    return CFUNCTYPE(returns)(find(name.encode()))(*arguments)


# A program with a window gets its context from GLFW, Qt or the like instead.
first_gpu = c_void_p()
gl("eglQueryDevicesEXT", 1, byref(first_gpu), byref(c_int()))
display = c_void_p(gl("eglGetPlatformDisplayEXT", EGL_PLATFORM_DEVICE, first_gpu, None, returns=c_void_p))
if not (gl("eglInitialize", display, None, None) and gl("eglBindAPI", EGL_OPENGL_API)):
    sys.exit("This example needs NVIDIA's driver for EGL, and EGL finds no GPU.")
context = c_void_p(gl("eglCreateContext", display, None, None, None, returns=c_void_p))
if not gl("eglMakeCurrent", display, None, None, context):
    sys.exit(f"EGL could not make an OpenGL context: error {gl('eglGetError'):#x}")

name, vertices = c_uint(), np.zeros(256, np.complex64)
gl("glGenBuffers", 1, byref(name))
gl("glBindBuffer", GL_ARRAY_BUFFER, name)
gl("glBufferData", GL_ARRAY_BUFFER, c_ssize_t(vertices.nbytes), None, GL_DYNAMIC_DRAW)

stream = Device().create_stream()
with GraphicsResource.from_gl_buffer(name.value, flags="write_discard", stream=stream) as buffer:
    circle[1, len(vertices), stream](buffer)

gl(
    "glGetBufferSubData",
    GL_ARRAY_BUFFER,
    c_ssize_t(0),
    c_ssize_t(vertices.nbytes),
    c_void_p(vertices.ctypes.data),
)
assert np.allclose(vertices, np.exp(2j * np.pi * np.arange(256) / 256), atol=1e-6)
print(f"OpenGL has the {len(vertices)} vertices that the kernel wrote.")

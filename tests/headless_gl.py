"""An OpenGL context with no window, on the GPU that is CUDA's device 0."""

import contextlib
import ctypes
from ctypes import CFUNCTYPE, byref, c_int, c_ssize_t, c_uint, c_void_p

ARRAY_BUFFER, DYNAMIC_DRAW, TEXTURE_2D, RGBA, RGBA8, UNSIGNED_BYTE = (
    0x8892,
    0x88E8,
    0xDE1,
    0x1908,
    0x8058,
    0x1401,
)
_PLATFORM_DEVICE, _CUDA_DEVICE, _OPENGL_API = 0x313F, 0x323A, 0x30A2


class Unavailable(Exception):
    pass


class GL:
    """Calls any function of EGL or OpenGL by name. Pass pointers as ctypes objects."""

    def __init__(self):
        try:
            self._find = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
        except OSError:
            raise Unavailable("needs libEGL.so.1") from None
        self._find.restype = c_void_p

    def __getattr__(self, name):
        if not (address := self._find(name.encode())):
            raise Unavailable(f"needs {name}")
        is_pointer = name in ("eglGetPlatformDisplayEXT", "eglCreateContext")
        return CFUNCTYPE(c_void_p if is_pointer else c_int)(address)

    def new(self, kind, target):
        name = c_uint()
        getattr(self, f"glGen{kind}s")(1, byref(name))
        getattr(self, f"glBind{kind}")(target, name)
        return name.value


@contextlib.contextmanager
def current_context():
    gl, devices, count, ordinal = GL(), (c_void_p * 32)(), c_int(), c_ssize_t()
    gl.eglQueryDevicesEXT(len(devices), devices, byref(count))
    for device in map(c_void_p, devices[: count.value]):
        if gl.eglQueryDeviceAttribEXT(device, _CUDA_DEVICE, byref(ordinal)) and ordinal.value == 0:
            break
    else:
        raise Unavailable(f"none of EGL's {count.value} devices is CUDA's device 0")
    display = c_void_p(gl.eglGetPlatformDisplayEXT(_PLATFORM_DEVICE, device, None))
    assert gl.eglInitialize(display, None, None) and gl.eglBindAPI(_OPENGL_API), hex(gl.eglGetError())
    context = c_void_p(gl.eglCreateContext(display, None, None, None))
    assert context and gl.eglMakeCurrent(display, None, None, context), hex(gl.eglGetError())
    try:
        yield gl
    finally:
        gl.eglMakeCurrent(display, None, None, None)
        gl.eglDestroyContext(display, context)

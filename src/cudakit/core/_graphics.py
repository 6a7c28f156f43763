"""OpenGL's buffers and images, lent to CUDA without a copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cudakit.bindings import driver

from ._context.current import context_on, within
from ._memory.buffer import Buffer
from ._native import cu
from ._native.arguments import as_integer
from ._native.driver import call
from ._native.errors import CUDAError
from ._native.resource import Handle, Resource
from ._stream.stream import stream_handle
from ._texture.arrays import OpaqueArray

if TYPE_CHECKING:
    from ._stream.protocol import IsStreamType

_FLAGS = {"none": 0, "read_only": 1, "write_discard": 2, "surface_load_store": 4, "texture_gather": 8}


class _Mapped(Resource):
    """Memory that goes back to OpenGL the moment it is closed, even if a view of it is left: GL will draw next."""

    __slots__ = ()

    def close(self, stream: IsStreamType | None = None) -> None:
        """Unmaps it in the order of `stream`, which by default is the stream that mapped it."""
        if not self.is_closed:
            mapping: Handle = self._use().parent
            _unmap(
                mapping.value, mapping.stream if stream is None else stream_handle(stream), mapping.context
            )
            _old = mapping.parent  # See resource.pxd.
            mapping.destroy = mapping.parent = None
            Resource.close(self)


class MappedBuffer(_Mapped, Buffer):
    """An OpenGL buffer while CUDA has it."""


class MappedArray(_Mapped, OpaqueArray):
    """An OpenGL image while CUDA has it."""


class GraphicsResource(Resource):
    """An OpenGL buffer or image that is registered with CUDA, from `from_gl_buffer` or `from_gl_image`.

    Its OpenGL context must be current on the thread that creates, maps, unmaps or closes it.
    """

    _is_image: bool
    _entry_stream: IsStreamType | None = None
    _mapped: MappedBuffer | MappedArray | None = None

    def __init__(self) -> None:
        raise RuntimeError("Get a GraphicsResource from from_gl_buffer() or from_gl_image().")

    @classmethod
    def from_gl_buffer(
        cls, gl_buffer: int, *, flags: str | Sequence[str] | None = None, stream: IsStreamType | None = None
    ) -> GraphicsResource:
        """Registers a buffer object with the current device.

        Args:
            gl_buffer: Its name in OpenGL.
            flags: "none", "read_only" or "write_discard": what kernels will do with it.
            stream: If given, a `with` block maps the resource on this stream, and yields the Buffer.

        Raises:
            CUDAError: No OpenGL context on this GPU is current, or it has no such buffer.
        """
        resource = cls._register(
            "cuGraphicsGLRegisterBuffer", as_integer(gl_buffer, "gl_buffer"), _flag_bits(flags)
        )
        resource._is_image, resource._entry_stream = False, stream
        return resource

    @classmethod
    def from_gl_image(
        cls, image: int, target: int, *, flags: str | Sequence[str] | None = None
    ) -> GraphicsResource:
        """Registers a texture or a renderbuffer with the current device.

        Args:
            image: Its name in OpenGL.
            target: Its kind, such as GL_TEXTURE_2D or GL_RENDERBUFFER.
            flags: Those of a buffer, "surface_load_store" and "texture_gather": one, or several.

        Raises:
            CUDAError: No OpenGL context on this GPU is current, or it has no such image.
        """
        resource = cls._register(
            "cuGraphicsGLRegisterImage",
            as_integer(image, "image"),
            as_integer(target, "target"),
            _flag_bits(flags),
        )
        resource._is_image = True
        return resource

    @classmethod
    def _register(cls, function: str, *arguments: int) -> GraphicsResource:
        context = context_on(-1)
        try:
            with within(context):
                handle = Handle(call(function, *arguments), "cuGraphicsUnregisterResource", context=context)
        except CUDAError as error:
            error.add_note(
                "This needs a current OpenGL context on the same GPU, and an object that has storage."
            )
            raise
        resource = cls.__new__(cls)
        resource._adopt(handle)
        return resource

    @property
    def handle(self) -> int:
        """The `CUgraphicsResource`, or 0 once closed."""
        return self._value

    @property
    def resource_handle(self) -> int:
        """The same as `handle`."""
        return self._value

    @property
    def is_mapped(self) -> bool:
        """Whether CUDA has it now, so that OpenGL must leave it alone."""
        return self._mapped is not None and not self._mapped.is_closed

    def map(self, *, stream: IsStreamType) -> Any:
        """Takes it from OpenGL for later work on `stream`. Closing the result, or `unmap`, gives it back.

        Returns a Buffer for a buffer, and for an image an OpaqueArray of its first level and layer.

        Raises:
            RuntimeError: It is mapped already.
        """
        registration, queue = self._use(), stream_handle(stream)
        if self.is_mapped:
            raise RuntimeError("the GraphicsResource is already mapped")
        context = registration.context
        with within(context):
            cu.cuGraphicsMapResources(1, driver.CUgraphicsResource(registration.value), queue.value)
            mapping = Handle(registration.value, _unmap, registration, context, queue)
            if self._is_image:
                array = cu.cuGraphicsSubResourceGetMappedArray(registration.value, 0, 0)
                layout = cu.cuArray3DGetDescriptor(array)
                self._mapped = MappedArray._of(Handle(array, parent=mapping, context=context), layout)
            else:
                address, size = cu.cuGraphicsResourceGetMappedPointer(registration.value)
                self._mapped = MappedBuffer._of(Handle(address, parent=mapping, context=context), size, None)
        return self._mapped

    def unmap(self, *, stream: IsStreamType | None = None) -> None:
        """Gives it back to OpenGL after the work on `stream`, or on the mapping's. RuntimeError if it is not mapped."""
        self._use()
        if self._mapped is None or self._mapped.is_closed:
            raise RuntimeError("the GraphicsResource is not mapped")
        self._mapped.close(stream)

    def close(self, stream: IsStreamType | None = None) -> None:
        """Unmaps it, as `unmap` does, if it is mapped, and ends its registration."""
        if self._mapped is not None:
            self._mapped.close(stream)
        super().close()

    def __enter__(self) -> Any:
        return super().__enter__() if self._entry_stream is None else self.map(stream=self._entry_stream)

    def __repr__(self) -> str:
        return f"<GraphicsResource handle={self._value:#x}{' mapped' if self.is_mapped else ''}>"


def _unmap(resource: int, stream: Any, context: Handle | None = None) -> None:
    with within(context):
        cu.cuGraphicsUnmapResources(1, driver.CUgraphicsResource(resource), stream.value)


def _flag_bits(flags: str | Sequence[str] | None) -> int:
    names = {flags} if isinstance(flags, str) else set(flags or ())
    if unknown := names - _FLAGS.keys():
        raise ValueError(f"unknown flag {unknown.pop()!r}: choose from {list(_FLAGS)}")
    if names >= {"read_only", "write_discard"}:
        raise ValueError("a resource cannot be both read_only and write_discard")
    return sum(_FLAGS[name] for name in names)

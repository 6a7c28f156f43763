"""Buffers: runs of bytes that a device can be given."""

from cudakit.core._device.current cimport context_for_stream
from cudakit.core._device.stream cimport stream_handle, stream_of
from cudakit.core._native cimport driver as cu
from cudakit.core._native.resource cimport adopt, check, use


cdef class Buffer(Resource):
    """A run of bytes, from `Device.allocate` or a memory resource. A launch passes its address.

    It is freed in the order of the stream that allocated it, unless `close` is given another.
    """

    def __init__(self, *args, **kwargs):
        raise RuntimeError("Get a Buffer from Device.allocate(), a memory resource or Buffer.from_handle().")

    @staticmethod
    def from_handle(ptr, size_t size, mr=None, owner=None, *, stream=None):
        """Wraps `size` bytes at an address.

        With `mr`, closing the buffer calls `mr.deallocate` on `stream`. With `owner`, the buffer keeps that alive.
        """
        if mr is not None and owner is not None:
            raise ValueError("give either the memory resource that frees it or the owner to keep, not both")
        cdef Handle memory = Handle(0 if ptr is None else ptr, parent=owner)
        if mr is not None:
            from cudakit.core._device.device import Device

            free_on(memory, Device().default_stream if stream is None else stream)
            memory.destroy = lambda address, on: mr.deallocate(address, size, stream=stream_of(on))
        return new_buffer(memory, size, mr)

    def close(self, stream=None):
        """Frees the memory after the work that is on `stream`, or by default on the allocating stream, now."""
        if stream is not None and self._handle is not None:
            self.set_deallocation_stream(stream)
        self._handle = None

    def set_deallocation_stream(self, stream):
        """Chooses the stream in whose order the memory will be freed."""
        cdef Handle memory = use(self)
        if memory.stream is not None:
            free_on(memory, stream)

    def copy_from(self, src, *, stream):
        """Copies all of `src` into this buffer, in the order of `stream`.

        `src` is a Buffer, a contiguous array, or a host buffer such as bytes. ValueError if the sizes differ.
        """
        copy(self, src, stream_handle(stream))

    def copy_to(self, dst=None, *, stream):
        """Copies all of this buffer into `dst`, in the order of `stream`, and returns `dst`.

        `dst` is a Buffer, a contiguous array, or a host buffer such as a bytearray; by default a new Buffer from
        the same memory resource. ValueError if the sizes differ.
        """
        if dst is None:
            use(self)
            if self._memory_resource is None:
                raise ValueError("this buffer has no memory resource to allocate from: pass dst")
            dst = self._memory_resource.allocate(self._size, stream=stream)
        copy(dst, self, stream_handle(stream))
        return dst

    @property
    def handle(self):
        """Its address, or 0 once closed."""
        return self._value

    @property
    def size(self):
        """Its length in bytes, or 0 once closed."""
        return 0 if self._handle is None else self._size

    @property
    def memory_resource(self):
        """The memory resource that it came from, or None."""
        return None if self._handle is None else self._memory_resource

    @property
    def owner(self):
        """The object that `from_handle` was told to keep alive, or None."""
        return None if self._handle is None or self._memory_resource is not None else self._handle.parent

    @property
    def device_id(self):
        """The ordinal of the device that has the memory, or -1 if none does."""
        return placement(self).device_id

    @property
    def is_device_accessible(self):
        """Whether kernels can use it."""
        return placement(self).is_device_accessible

    @property
    def is_host_accessible(self):
        """Whether the CPU can use it."""
        return placement(self).is_host_accessible

    @property
    def is_managed(self):
        """Whether the driver moves it between the host and devices on demand."""
        return placement(self).is_managed

    def __dlpack_device__(self):
        from cudakit.core._memory.placement import dlpack_device

        return dlpack_device(placement(self))

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        from cudakit.core._memory.dlpack import make_capsule
        from cudakit.core._memory.dtypes import KEYS

        cdef Handle memory = use(self)
        device = self.__dlpack_device__()
        return make_capsule(memory, memory.value, (self._size,), KEYS["int8"], device, max_version, dl_device, copy)

    def __eq__(self, other):
        is_equal = Resource.__eq__(self, other)
        return self._size == (<Buffer>other)._size if is_equal is True else is_equal

    def __hash__(self):
        return self._identity >> 4

    def __repr__(self):
        return f"<{type(self).__name__} ptr={self._value:#x} size={self.size}>"


cdef Buffer new_buffer(Handle memory, size_t size, memory_resource):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    adopt(buffer, memory)
    buffer._size = size
    buffer._memory_resource = memory_resource
    return buffer


cdef int free_on(Handle memory, stream) except -1:
    cdef Handle handle = stream_handle(stream)
    memory.context = context_for_stream(handle)
    memory.stream = handle
    return 0


cdef object placement(Buffer buffer):
    cdef Handle memory = use(buffer)
    if buffer._memory_resource is not None:
        return buffer._memory_resource
    from cudakit.core._memory.placement import placement_of

    return placement_of(memory.value)


cdef int copy(destination, source, Handle stream) except -1:
    if not (isinstance(destination, Buffer) and isinstance(source, Buffer)):
        from cudakit.core._memory.copying import copy_with_array

        copy_with_array(destination, source, stream)
        return 0
    cdef Handle to = use(destination), origin = use(source)
    cdef size_t size = (<Buffer>source)._size
    if size != (<Buffer>destination)._size:
        raise ValueError(f"the source has {size} bytes and the destination {destination.size}")
    with nogil:
        status = cu.cuMemcpyAsync(to.value, origin.value, size, <cu.CUstream>stream.value)
    return check(status, "cuMemcpyAsync")

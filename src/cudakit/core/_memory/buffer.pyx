"""Buffers: untyped ranges of memory."""

from cpython.buffer cimport PyObject_CheckBuffer
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from cudakit.core._context.current cimport context_for_stream
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport adopt, check, disown, use
from cudakit.core._stream.holding cimport note_allocation
from cudakit.core._stream.queueing cimport AFTER_ARRAYS, Operand, own_operand, queue
from cudakit.core._stream.stream cimport stream_handle

from cudakit.core._native.arguments import as_address, wrong_type
from cudakit.core._stream.stream import default_stream

cdef struct Fill:
    uintptr_t address
    size_t count
    size_t width
    unsigned int bits

cdef struct Copy:
    uintptr_t to
    uintptr_t origin
    size_t size


cdef class Buffer(Resource):
    """A range of memory, from `Device.allocate` or a memory resource. A launch passes its address.

    It is freed in the order of the stream that allocated it, unless `close` is given another, and after the
    launches and copies that were given it on other streams.
    `buffer[a:b]` is a Buffer for those bytes, which keeps the whole allocation alive.
    """

    def __init__(self, *args, **kwargs):
        raise RuntimeError("Get a Buffer from Device.allocate(), a memory resource or Buffer.from_handle().")

    @classmethod
    def _of(cls, Handle memory not None, size_t size, memory_resource):
        cdef Buffer buffer = Buffer.__new__(cls)
        adopt(buffer, memory)
        buffer._size, buffer._memory_resource = size, memory_resource
        return buffer

    @classmethod
    def from_handle(cls, ptr, size_t size, mr=None, owner=None, *, stream=None):
        """Wraps `size` bytes at an address.

        With `mr`, closing the buffer calls `mr.deallocate` on `stream`, which by default is the current context's
        default stream. With `owner`, the buffer keeps that alive.
        """
        address = ptr if type(ptr) is int else 0 if ptr is None else as_address(ptr, "ptr")
        cdef Handle memory = Handle(address, parent=owner)
        if mr is None and stream is not None and not hasattr(stream, "__cuda_stream__"):
            raise wrong_type("stream", "a Stream", stream)
        if mr is not None:
            if owner is not None:
                raise ValueError("give either the memory resource that frees it or the owner to keep, not both")
            from cudakit.core._memory.memory_resource import hand_over

            hand_over(memory, size, mr, stream)
            if memory.stream is not None and memory.stream.value == cu.PER_THREAD_STREAM:
                note_allocation(memory)
        return cls._of(memory, size, mr)

    @classmethod
    def from_ipc_descriptor(cls, mr, ipc_descriptor, *, stream):
        """Maps a buffer of another process, which must keep it open until this one is closed.

        `mr` is the exporter's pool as mapped here, or a VirtualMemoryResource. Closing it waits for `stream`.
        """
        if not hasattr(mr, "_import_buffer"):
            raise TypeError(f"mr must be a MemoryResource, not {type(mr).__name__}")
        return mr._import_buffer(ipc_descriptor, stream)

    def close(self, stream=None):
        """Frees the memory in the order of `stream`, which by default is the stream that allocated it."""
        if stream is not None and self._handle is not None:
            self.set_deallocation_stream(stream)
        disown(self)

    def set_deallocation_stream(self, stream):
        """Chooses the stream in whose order the memory will be freed."""
        cdef Handle memory = self._whole(), on = stream_handle(stream)
        if memory.stream is not None:
            _old = memory.context, memory.stream  # See resource.pxd.
            memory.context = context_for_stream(on)
            memory.stream = on

    def fill(self, value, *, stream):
        """Repeats a pattern through the buffer, in the order of `stream`.

        `value` is an int in [0, 256), or 1, 2 or 4 bytes such as a `numpy.float32`. ValueError if the buffer's size
        or address is not a multiple of the pattern's size.
        """
        cdef Handle memory = use(self), on = stream_handle(stream)
        cdef Fill task = Fill(memory.value, 0, 0, 0)
        cdef Operand operand = own_operand(memory)
        task.width = read_pattern(value, &task.bits)
        task.count = self._size // task.width
        if self._size % task.width or memory.value % task.width:
            raise ValueError(f"a pattern of {task.width} bytes does not fit the size and address of {self}")
        if task.count:
            queue(run_fill, &task, on.value, context_for_stream(on), AFTER_ARRAYS, &operand, 1, ("dst",), None)

    def copy_from(self, src, *, stream, options=None):
        """Copies all of `src` into this buffer, in the order of `stream`.

        `src` is a Buffer, a contiguous array, or a host buffer such as bytes. ValueError if the sizes differ.
        `options` are CopyOptions, which neither the legacy default stream nor a capture can take.
        """
        copy(self, src, stream_handle(stream), options)

    def copy_to(self, dst=None, *, stream, options=None):
        """Copies all of this buffer into `dst`, in the order of `stream`, and returns `dst`.

        `dst` is a Buffer, a contiguous array, or a host buffer such as a bytearray; by default a new Buffer from
        the same memory resource. ValueError if the sizes differ. `options` are as in `copy_from`.
        """
        if dst is None:
            use(self)
            if self._memory_resource is None:
                raise ValueError("this buffer has no memory resource to allocate from: pass dst")
            dst = self._memory_resource.allocate(self._size, stream=stream)
        copy(dst, self, stream_handle(stream), options)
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
        return None if self._handle is None or self._memory_resource is not None else self._whole().parent

    @property
    def ipc_descriptor(self):
        """The descriptor by which another process maps it. RuntimeError unless its memory resource is IPC-enabled."""
        use(self)
        if not hasattr(self._memory_resource, "_export_buffer"):
            raise RuntimeError("this buffer has no memory resource, so it is not IPC-enabled")
        return self._memory_resource._export_buffer(self)

    @property
    def is_mapped(self):
        """Whether it is another process's memory."""
        return hasattr(self.memory_resource, "_is_imported") and self._memory_resource._is_imported(self._whole())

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
        where = placement(self)
        if where.is_managed or not (where.is_device_accessible and where.is_host_accessible):
            return where.is_managed
        from cudakit.core._memory.placement import placement_of

        return placement_of(self._value).is_managed  # A user's memory resource need not say.

    def _whole(self):
        """The Handle of the allocation, of which a slice is a part."""
        cdef Handle memory = use(self)
        return memory.parent if self._is_slice else memory

    def __getitem__(self, span):
        if not isinstance(span, slice):
            raise TypeError(f"a Buffer takes a slice of bytes, as in buffer[8:16], not {type(span).__name__}")
        cdef Handle memory = use(self)
        start, stop, step = span.indices(self._size)
        if step != 1:
            raise ValueError("a Buffer is contiguous, so its slice cannot have a step")
        cdef Handle part = Handle(memory.value + start, parent=self._whole())
        part.device, part.is_captured = memory.device, memory.is_captured
        cdef Buffer buffer = self._slice_type()._of(part, max(stop - start, 0), self._memory_resource)
        buffer._is_slice = True
        return buffer

    def _slice_type(self):
        return Buffer

    def __dlpack_device__(self):
        from cudakit.core._arrays.exporting import device_of_buffer

        return device_of_buffer(self, placement(self))

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        from cudakit.core._arrays.exporting import export

        return export(self, stream, max_version, dl_device, copy)

    def __reduce__(self):
        try:
            return import_on_default_stream, (self._memory_resource, self.ipc_descriptor)
        except RuntimeError as error:
            raise BufferNotSharedError(f"this Buffer cannot be pickled: {error}") from None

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


def import_on_default_stream(memory_resource, descriptor):
    return memory_resource._import_buffer(descriptor, default_stream())


class BufferNotSharedError(RuntimeError, TypeError):
    """The buffer belongs to its process. It is a TypeError too, as for anything else that does not pickle."""


def fill_pattern(value):
    """The bits of a fill's value, and its size in bytes."""
    cdef unsigned int bits = 0
    size = read_pattern(value, &bits)
    return bits, size


cdef size_t read_pattern(value, unsigned int* bits) except 0:
    """Reads the value of a fill, and returns its size in bytes."""
    if isinstance(value, int):
        if not 0 <= value < 256:
            raise OverflowError(f"an int fills single bytes, and {value} is not one: pass a numpy.int32, say")
        bits[0] = value
        return 1
    if not PyObject_CheckBuffer(value):
        raise TypeError(f"value must be an int or 1, 2 or 4 bytes such as a numpy.float32, not {type(value).__name__}")
    cdef bytes pattern = bytes(memoryview(value))
    if len(pattern) not in (1, 2, 4):
        raise ValueError(f"a pattern has 1, 2 or 4 bytes, not {len(pattern)}")
    memcpy(bits, <const char*>pattern, len(pattern))
    return len(pattern)


cdef object placement(Buffer buffer):
    cdef Handle memory = use(buffer)
    if buffer._memory_resource is not None:
        return buffer._memory_resource
    from cudakit.core._memory.placement import placement_of

    return placement_of(memory.value)


cdef int copy(destination, source, Handle stream, options) except -1:
    if options is not None or not (isinstance(destination, Buffer) and isinstance(source, Buffer)):
        from cudakit.core._arrays.copying import copy_one

        copy_one(destination, source, stream, options)
        return 0
    cdef Handle to = use(destination), origin = use(source)
    cdef Copy task = Copy(to.value, origin.value, (<Buffer>source)._size)
    cdef Operand[2] operands = [own_operand(to), own_operand(origin)]
    if task.size != (<Buffer>destination)._size:
        raise ValueError(f"the source has {task.size} bytes and the destination {destination.size}")
    context = context_for_stream(stream)
    return queue(run_copy, &task, stream.value, context, AFTER_ARRAYS, operands, 2, ("dst", "src"), None)


cdef int run_copy(void* given, uintptr_t stream, bint is_captured) except -1:
    cdef Copy* task = <Copy*>given
    with nogil:
        status = cu.cuMemcpyAsync(task.to, task.origin, task.size, <cu.CUstream>stream)
    return check(status, "cuMemcpyAsync")


cdef int run_fill(void* given, uintptr_t stream, bint is_captured) except -1:
    cdef Fill* task = <Fill*>given
    with nogil:
        if task.width == 1:
            status = cu.cuMemsetD8Async(task.address, task.bits, task.count, <cu.CUstream>stream)
        elif task.width == 2:
            status = cu.cuMemsetD16Async(task.address, task.bits, task.count, <cu.CUstream>stream)
        else:
            status = cu.cuMemsetD32Async(task.address, task.bits, task.count, <cu.CUstream>stream)
    return check(status, b"cuMemsetD%dAsync" % (8 * task.width)) if status else 0

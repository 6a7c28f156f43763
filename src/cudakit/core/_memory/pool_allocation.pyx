"""Allocation from a stream-ordered memory pool."""

from libc.stdint cimport uintptr_t

from cudakit.core._context.current cimport context_for_stream
from cudakit.core._stream.holding cimport note_allocation
from cudakit.core._stream.queueing cimport DEFAULT_STREAM
from cudakit.core._stream.stream cimport stream_handle
from cudakit.core._memory.buffer cimport new_buffer
from cudakit.core._native cimport driver_api as cu
from cudakit.core._native.resource cimport Handle, check, enter_if_default, is_capturing, leave, new_handle, use

from cudakit.core._native.arguments import as_address, in_range
from cudakit.core._context.current import context_on, within
from cudakit.core._native.driver import call, error_for


cdef class Pool(Resource):
    """The per-call part of the memory resources that are driver pools."""

    def allocate(self, size, *, stream):
        """Allocates `size` bytes, in the order of `stream`.

        Raises CUDAOutOfMemoryError if too little is free.
        """
        return self.allocate_on(size, stream)

    cdef Buffer allocate_on(self, wanted, stream):
        cdef size_t size = byte_count(wanted)
        cdef Handle pool = use(self), on = stream_handle(stream), context = context_for_stream(on)
        cdef cu.CUdeviceptr address = 0
        if self._is_mapped:
            raise TypeError("a pool that is mapped from another process cannot allocate")
        cdef bint pushed = enter_if_default(on)
        if is_capturing(on.value):
            leave(pushed)
            raise RuntimeError("a pool cannot allocate on a capturing stream: use GraphMemoryResource")
        with nogil:
            status = cu.cuMemAllocFromPoolAsync(&address, size, <cu.CUmemoryPool>pool.value, <cu.CUstream>on.value)
        leave(pushed)
        if status == cu.CUDA_ERROR_OUT_OF_MEMORY:
            raise with_sizes(error_for(status, "cuMemAllocFromPoolAsync"), size, pool.device)
        check(status, "cuMemAllocFromPoolAsync")
        cdef Handle memory = new_handle(address, context, free_memory)
        memory.stream, memory.parent, memory.device = on, pool, pool.device
        if (on.value or DEFAULT_STREAM) == cu.PER_THREAD_STREAM:
            note_allocation(memory)
        return new_buffer(memory, size, self)

    def deallocate(self, ptr, size, *, stream):
        """Frees an allocation that no Buffer owns, in the order of `stream`."""
        cdef Handle on = stream_handle(stream)
        byte_count(size)
        with within(on.context):
            call("cuMemFreeAsync", as_address(ptr, "ptr"), on.value)


cdef inline size_t byte_count(size) except? 0:
    return size if type(size) is int and size >= 0 else in_range(size, "size")


cdef cu.CUresult free_memory(uintptr_t address, uintptr_t stream) noexcept nogil:
    return cu.cuMemFreeAsync(address, <cu.CUstream>stream)


def with_sizes(error, size, device):
    """Adds the requested size to an out-of-memory error, and the device's free memory unless `device` is -1."""
    message = f"{error}. Asked for {size:,} bytes"
    if device >= 0:
        with within(context_on(device)):
            free, total = call("cuMemGetInfo")
        message += f"; device {device} has {free:,} free of {total:,}"
    error.args = (message,)
    return error

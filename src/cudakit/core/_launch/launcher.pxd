from libc.stdint cimport uintptr_t

from cudakit.core._launch.config cimport LaunchConfig
from cudakit.core._launch.packer cimport Arguments, Plan
from cudakit.core._launch.routes cimport Routes
from cudakit.core._native.resource cimport Handle
from cudakit.core._stream.queueing cimport Order


cdef class Launchable:
    cdef readonly Handle _handle
    cdef Plan plan
    cdef readonly dict _shared_room
    cdef readonly Routes _routes


cpdef Plan plan_of(Launchable kernel, Handle context)
cdef int submit(
    Launchable kernel, LaunchConfig config, Arguments arguments, uintptr_t stream, Handle context, Order order
) except -1


cdef inline Launchable as_kernel(kernel):
    if not isinstance(kernel, Launchable):
        raise TypeError(f"expected a Kernel, not {type(kernel).__name__}. For a cudakit.kernel, pass its .kernel.")
    return <Launchable>kernel

"""The per-call part of a Device."""

from cpython.object cimport PyObject

from cudakit.core._device.current cimport current_on, primary_context
from cudakit.core._device.event cimport new_event, new_event_in
from cudakit.core._memory.pool cimport Pool
from cudakit.core._native.calls cimport (
    PyObject_Vectorcall, PyVectorcall_NARGS, call_type_through, own_inherited_methods
)
from cudakit.core._native.resource cimport Handle

cdef DeviceBase recent = None
cdef object find_device = None


cdef class DeviceBase:
    cdef public int _id
    cdef object resource
    cdef Pool pool  # The resource, if it allocates as a plain pool does.

    @property
    def memory_resource(self):
        """Where `allocate` gets its memory: the device's current pool, until another is assigned."""
        if self.resource is None:
            from cudakit.core._memory.pools import DeviceMemoryResource

            self.memory_resource = DeviceMemoryResource(self)
        return self.resource

    @memory_resource.setter
    def memory_resource(self, resource):
        from cudakit.core._memory.memory_resource import MemoryResource
        from cudakit.core._memory.pools import DeviceMemoryResource

        if not isinstance(resource, MemoryResource):
            raise TypeError(f"expected a MemoryResource, not {type(resource).__name__}")
        _old = self.resource  # See resource.pxd.
        self.resource, self.pool = resource, resource if type(resource) is DeviceMemoryResource else None

    def create_event(self, options=None):
        """Creates an event, to be recorded later. `options` are EventOptions, or a dict of its fields."""
        cdef Handle context = current_on(self._id)
        return new_event_in(primary_context(self._id), options) if context is None else new_event(context, options)

    def allocate(self, size, *, stream):
        """Allocates `size` bytes from `memory_resource`, for use after the work that is on `stream` now.

        Raises CUDAOutOfMemoryError if too little is free.
        """
        cdef Pool pool = self.pool
        return self.memory_resource.allocate(size, stream=stream) if pool is None else pool.allocate_on(size, stream)


cdef object construct(object kind, PyObject* const* arguments, size_t count, PyObject* keywords):
    global recent
    cdef Handle context
    if recent is not None and keywords == NULL and PyVectorcall_NARGS(count) == 0:
        context = current_on(-1)
        if recent._id == (0 if context is None else context.device):
            return recent
    device = PyObject_Vectorcall(find_device, arguments, count, keywords)
    recent = device
    return device


def speed_up_calls(type kind, find):
    """Makes `kind()` give the current device with no Python frame. `find` does what calling `kind` does."""
    global find_device
    find_device = find
    call_type_through(kind, construct)
    own_inherited_methods(kind)

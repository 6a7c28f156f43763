"""The per-call part of a Device."""

from cpython.object cimport PyObject

from cudakit.core._context.current cimport current_on, primary_context
from cudakit.core._stream.event cimport new_event, new_event_in
from cudakit.core._memory.allocator cimport Allocator, allocator_of
from cudakit.core._native.vectorcall cimport (
    PyObject_Vectorcall, PyVectorcall_NARGS, call_type_through, own_inherited_methods
)
from cudakit.core._native.resource cimport Handle

cdef DeviceBase recent = None
cdef object find_device = None


cdef class DeviceBase:
    cdef public int _id
    cdef Allocator allocator

    def _bind(self, int ordinal):
        self._id, self.allocator = ordinal, allocator_of(ordinal)

    @property
    def memory_resource(self):
        """Where `allocate` gets its memory: the device's current pool, until another is assigned."""
        return self.allocator.resource

    @memory_resource.setter
    def memory_resource(self, resource):
        self.allocator.resource = resource

    def create_event(self, options=None):
        """Creates an event, to be recorded later. `options` are EventOptions, or a dict of its fields."""
        cdef Handle context = current_on(self._id)
        return new_event_in(primary_context(self._id), options) if context is None else new_event(context, options)

    def allocate(self, size, *, stream):
        """Allocates `size` bytes from `memory_resource`, in the order of `stream`.

        Raises CUDAOutOfMemoryError if too little is free.
        """
        return self.allocator.allocate(size, stream)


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

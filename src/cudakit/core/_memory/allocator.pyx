"""The memory resource that each device allocates from, until a program assigns another."""

from cudakit.core._context.devices import properties_of

cdef dict allocators = {}


cdef class Allocator:
    """Where `Device.allocate` and arrays get the memory of one device."""

    @property
    def resource(self):
        if self.chosen is None:
            from cudakit.core._memory.pools import DeviceMemoryResource
            from cudakit.core._memory.synchronous import SynchronousMemoryResource

            has_pools = properties_of(self.device).memory_pools_supported
            self.resource = (DeviceMemoryResource if has_pools else SynchronousMemoryResource)(self.device)
        return self.chosen

    @resource.setter
    def resource(self, resource):
        from cudakit.core._memory.memory_resource import MemoryResource
        from cudakit.core._memory.pools import DeviceMemoryResource

        if not isinstance(resource, MemoryResource):
            raise TypeError(f"expected a MemoryResource, not {type(resource).__name__}")
        _old = self.chosen  # See resource.pxd.
        self.chosen, self.pool = resource, resource if type(resource) is DeviceMemoryResource else None

    cpdef allocate(self, size, stream):
        cdef Pool pool = self.pool
        return self.resource.allocate(size, stream=stream) if pool is None else pool.allocate_on(size, stream)


cpdef Allocator allocator_of(int device):
    cdef Allocator allocator = Allocator()
    allocator.device = device
    return allocators.setdefault(device, allocator)

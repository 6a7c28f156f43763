// What the driver knows about an address.
#include "memory.h"

namespace cudakit::cpu {
namespace {

// With no allocation, it gives the values that say "pageable host memory".
void get_pointer_attribute(void* value, CUpointer_attribute name, CUdeviceptr address,
                           const Allocation* found) {
  bool is_on_host = found && found->place == CU_DEVICE_CPU && !found->is_managed;
  switch (name) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store(value, found && found->context ? found->context->handle() : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return store<unsigned>(value, !found ? 0 : is_on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store(value, found ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store(value, !found || is_on_host || found->is_managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return store<unsigned long long>(value, found ? found->id : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return store<unsigned>(value, found && found->is_managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      if (!found) return store(value, CU_DEVICE_INVALID);
      return store(value, found->context ? found->context->device : std::max(found->place, 0));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return store(value, found ? found->address_range().first : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: return store(value, found ? found->start : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return store(value, found ? found->address_range().second : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return store(value, found ? found->size : 0);
    case CU_POINTER_ATTRIBUTE_MAPPED: return store<unsigned>(value, bool(found));
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return store<unsigned>(value, found ? found->handle_types() : 0);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return store<unsigned>(value, found ? found->access_of(current_context()) : 0);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return store(value, found ? found->pool_handle() : nullptr);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE: return store(value, false);
    default: fail(CUDA_ERROR_INVALID_VALUE, "the CPU device has no pointer attribute %d", name);
  }
}

}  // namespace

ENTRY(cuPointerGetAttribute, void* value, CUpointer_attribute name, CUdeviceptr address) {
  Allocation* found = live_allocation_at(address);
  require(found, "%#llx is not in memory that the device can reach", address);
  require(name != CU_POINTER_ATTRIBUTE_HOST_POINTER || found->place == CU_DEVICE_CPU || found->is_managed,
          "the host cannot reach %#llx", address);
  require(name != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || found->access_of(current_context()),
          "the current context has no access to %#llx", address);
  get_pointer_attribute(value, name, address, found);
}

ENTRY(cuPointerGetAttributes, unsigned count, CUpointer_attribute* names, void** values,
      CUdeviceptr address) {
  require(count && names && values, "there are no attributes to get");
  for (unsigned i = 0; i < count; i++)
    get_pointer_attribute(values[i], names[i], address, live_allocation_at(address));
}

ENTRY(cuMemGetAddressRange, CUdeviceptr* start, size_t* size, CUdeviceptr address) {
  current_context();
  Allocation* found = live_allocation_at(address);
  require(found, CUDA_ERROR_NOT_FOUND, "%#llx is not in an allocation", address);
  set_if_asked(start, found->start);
  set_if_asked(size, found->size);
}

}  // namespace cudakit::cpu

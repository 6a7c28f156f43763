// Device, pinned and registered memory, and what the driver knows about an address.
#pragma once

#include "allocation.h"

Allocation& allocate(Allocation::Origin origin, size_t size, const char* kind) {
  Context& context = current_context();
  forbid_unsafe_call();
  REQUIRE(size, "the size is 0");
  CUdevice place = origin == Allocation::host ? CU_DEVICE_CPU : context.device;
  auto allocation = std::make_shared<Allocation>(&context, origin, place, size);
  allocation->charge.emplace(place, size);
  allocation->claim(kind);
  return *allocation;
}

// The allocation that starts at the address, if it has one of these origins and is the user's to free.
template <Allocation::Origin... origins>
Allocation& freeable_at(CUdeviceptr address, const char* freer) {
  Allocation* found = allocation_at(address);
  REQUIRE(found && found->start == address && found->claimed_as && ((found->origin == origins) || ...),
          "%#llx is not the start of an allocation that %s can free", address, freer);
  return *found;
}

// As on a GPU, this waits for all the work of the allocation's context.
template <Allocation::Origin... origins>
void free_now(Address address) {
  if (!address) return;
  auto held = share(freeable_at<origins...>(address, current_call.name));
  forbid_unsafe_call();
  held->destroy();
  if (held->context) held->context->wait_until_idle();
  held->is_reachable = false;
}

Allocation& pinned_allocation_at(void* address) {
  Allocation* found = live_allocation_at(CUdeviceptr(address));
  REQUIRE(found && found->place == CU_DEVICE_CPU, "%p is not in pinned host memory", address);
  return *found;
}

ENTRY(cuMemGetInfo, size_t* free, size_t* total, Context& current) {
  set_if_asked(free, total_memory - bytes_in_use[current.device]);
  set_if_asked(total, total_memory);
}

ENTRY(cuMemAlloc, CUdeviceptr& address, size_t size) {
  Allocation& allocation = allocate(Allocation::plain, size, "device memory");
  if (is_checking_for_unwritten_memory()) allocation.mark_unwritten();
  address = allocation.start;
}
OFFER(cuMemFree, free_now<Allocation::plain, Allocation::pool, Allocation::graph>)

ENTRY(cuMemAllocPitch, CUdeviceptr& address, size_t& pitch, size_t width, size_t height,
      unsigned element_size) {
  REQUIRE(element_size == 4 || element_size == 8 || element_size == 16, "the element size is not 4, 8 or 16");
  pitch = round_up(width, 512);
  size_t size;
  cuMemAlloc_body(address, __builtin_mul_overflow(pitch, height, &size) ? SIZE_MAX : size);
}

ENTRY(cuMemAllocManaged, CUdeviceptr& address, size_t size, unsigned flags) {
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "the attach flags %u are unknown",
          flags);
  Allocation& allocation = allocate(Allocation::plain, size, "managed memory");
  allocation.is_managed = true;
  address = allocation.start;
}

ENTRY(cuMemHostAlloc, void*& address, size_t size,
      Flags<CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED> flags) {
  address = nullptr;
  if (!size) return;
  Allocation& allocation = allocate(Allocation::host, size, "pinned memory");
  allocation.flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
  address = reinterpret_cast<void*>(allocation.start);
}
OFFER(cuMemAllocHost, cuMemHostAlloc_body)
OFFER(cuMemFreeHost, free_now<Allocation::host>)

ENTRY(cuMemHostRegister, Address start, size_t size,
      Flags<CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP> flags, Context& current) {
  REQUIRE(start && start + size > start, "the range is null or empty");
  auto* last = entry_before(allocations, start + size - 1);
  if (last && last->second->end() > start)
    fail(last->second->origin == Allocation::registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                        : CUDA_ERROR_INVALID_VALUE,
         "the device can reach some of this memory already");
  forbid_unsafe_call();
  auto allocation =
      std::make_shared<Allocation>(&current, Allocation::registered, CU_DEVICE_CPU, size, start);
  allocation->flags = flags | CU_MEMHOSTREGISTER_DEVICEMAP;
  allocation->claim("registered memory");
}

ENTRY(cuMemHostUnregister, void* address) {
  REQUIRE_ELSE(live_allocation_at(Address(address)), HOST_MEMORY_NOT_REGISTERED, "%p is not registered",
               address);
  free_now<Allocation::registered>(address);
}

ENTRY(cuMemHostGetFlags, unsigned& flags, void* address, Context&) {
  flags = pinned_allocation_at(address).flags;
}

ENTRY(cuMemHostGetDevicePointer, CUdeviceptr& on_device, void* address, NoFlags, Context&) {
  pinned_allocation_at(address);
  on_device = CUdeviceptr(address);
}

// With no allocation, it gives the values that say "pageable host memory".
void get_pointer_attribute(void* value, CUpointer_attribute name, CUdeviceptr address) {
  const Allocation* found = live_allocation_at(address);
  switch (name) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store(value, found && found->context ? found->context->handle() : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!found) return store(value, 0);
      return store(value, found->is_on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store(value, found ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store(value, !found || found->is_on_host() || found->is_managed ? address : 0);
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

ENTRY(cuPointerGetAttribute, void* value, CUpointer_attribute name, CUdeviceptr address) {
  Allocation* found = live_allocation_at(address);
  REQUIRE(found, "%#llx is not in memory that the device can reach", address);
  REQUIRE(name != CU_POINTER_ATTRIBUTE_HOST_POINTER || found->is_on_host() || found->is_managed,
          "the host cannot reach %#llx", address);
  REQUIRE(name != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || found->access_of(current_context()),
          "the current context has no access to %#llx", address);
  get_pointer_attribute(value, name, address);
}

ENTRY(cuPointerGetAttributes, unsigned count, CUpointer_attribute* names, void** values,
      CUdeviceptr address) {
  REQUIRE(count && names && values, "there are no attributes to get");
  for (unsigned i = 0; i < count; i++) get_pointer_attribute(values[i], names[i], address);
}

ENTRY(cuMemGetAddressRange, CUdeviceptr* start, size_t* size, CUdeviceptr address, Context&) {
  Allocation* found = live_allocation_at(address);
  REQUIRE_ELSE(found, NOT_FOUND, "%#llx is not in an allocation", address);
  set_if_asked(start, found->start);
  set_if_asked(size, found->size);
}

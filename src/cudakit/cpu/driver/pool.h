// Pools, and allocation in the order of a stream.
#pragma once

#include "capture.h"
#include "graph_memory.h"
#include "memory.h"

struct Pool;
auto& pools = immortal<std::set<Pool*>>();

struct Pool : Handled<CUmemoryPool, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "pool";

  const CUmemPoolProps props;
  const CUdevice place = place_of(props);
  const bool is_managed = props.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED;
  Usage usage;
  cuuint64_t release_threshold = 0;
  int reuse_policies[3] = {true, true, true};
  Access access;
  std::unique_ptr<SharedFile> file;  // if it can be shared between processes
  bool is_imported = false;

  explicit Pool(const CUmemPoolProps& props) : props(props) {
    access.granted[place] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    for (CUdevice device = 0; is_managed && device < device_count; device++)
      access.granted[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    pools.insert(this);
  }
  ~Pool() override { pools.erase(this); }
};

struct PoolAllocation : Allocation {
  const std::shared_ptr<Pool> owner;
  const size_t file_offset;

  PoolAllocation(Pool& from, size_t size, size_t file_offset)
      : Allocation(nullptr, pool, from.place, size), owner(share(from)), file_offset(file_offset) {
    is_managed = from.is_managed;
    preferred = from.props.location;
    if (from.file) from.file->map_at(start, file_offset, size);
  }
  ~PoolAllocation() override {
    if (owner->file && !owner->is_imported) owner->file->discard(file_offset, round_up(size, page_size));
  }
  CUmemoryPool pool_handle() const override { return owner->handle(); }
  CUmemAllocationHandleType handle_types() const override { return owner->props.handleTypes; }
  CUmemAccess_flags access_of(const Context& user) const override { return owner->access.of(user.device); }
  void destroy() override {
    if (!owner->is_imported) owner->usage.used -= size;
    Allocation::destroy();
  }
};

// The default and the current pool for one kind of memory in one location.
struct PoolSlot {
  std::shared_ptr<Pool> standard;
  CUmemoryPool current;
};
auto& pool_slots = immortal<std::map<std::tuple<int, int, int>, PoolSlot>>();

void require_allocation_type(CUmemAllocationType type) {
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED && driver_version >= 13000) return;
  REQUIRE(type == CU_MEM_ALLOCATION_TYPE_PINNED, "the allocation type %d is unknown", type);
}

PoolSlot& slot_for(CUmemLocation location, CUmemAllocationType type = CU_MEM_ALLOCATION_TYPE_PINNED) {
  require_allocation_type(type);
  if (location.type == CU_MEM_LOCATION_TYPE_HOST || !location.type) location.id = 0;
  PoolSlot& slot = pool_slots[{type, location.type, location.id}];
  if (!slot.standard) slot.standard = std::make_shared<Pool>(CUmemPoolProps{type, {}, location});
  if (!find<Pool>(slot.current)) slot.current = slot.standard->handle();
  return slot;
}

ENTRY(cuMemPoolCreate, CUmemoryPool& handle, const CUmemPoolProps& props) {
  require_allocation_type(props.allocType);
  const CUmemLocation& location = props.location;
  REQUIRE(location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT &&
              (location.type != CU_MEM_LOCATION_TYPE_DEVICE || is_device(location.id)),
          "a pool cannot be in this location");
  forbid_unsafe_call();
  auto pool = std::make_shared<Pool>(props);
  if (props.handleTypes) {
    require_descriptor_type(props.handleTypes);
    REQUIRE(!pool->is_managed && location.type != CU_MEM_LOCATION_TYPE_HOST,
            "a pool that processes share must be on a device or a NUMA node");
    pool->file = std::make_unique<SharedFile>(SharedFile::pool, 0, location);
  }
  pool->claim(Pool::noun);
  handle = pool->handle();
}

ENTRY(cuMemPoolDestroy, CUmemoryPool pool) {
  forbid_unsafe_call();
  destroy<Pool>(pool);
}

ENTRY(cuMemPoolTrimTo, Pool& pool, size_t size) {
  forbid_unsafe_call();
  pool.usage.trim_to(size);
}

ENTRY(cuMemGetDefaultMemPool, CUmemoryPool& pool, CUmemLocation& location, CUmemAllocationType type) {
  pool = slot_for(location, type).standard->handle();
}

ENTRY(cuMemGetMemPool, CUmemoryPool& pool, CUmemLocation& location, CUmemAllocationType type) {
  pool = slot_for(location, type).current;
}

ENTRY(cuMemSetMemPool, const CUmemLocation& location, CUmemAllocationType type, Pool& pool) {
  PoolSlot& slot = slot_for(location, type);
  REQUIRE(pool.place == slot.standard->place && pool.props.allocType == type, "the pool holds other memory");
  slot.current = pool.handle();
}

ENTRY(cuDeviceGetDefaultMemPool, CUmemoryPool& pool, Device device) {
  pool = slot_for(location_of(device)).standard->handle();
}

ENTRY(cuDeviceGetMemPool, CUmemoryPool& pool, Device device) { pool = slot_for(location_of(device)).current; }

ENTRY(cuDeviceSetMemPool, Device device, Pool& pool) {
  cuMemSetMemPool_body(location_of(device), CU_MEM_ALLOCATION_TYPE_PINNED, pool);
}

ENTRY(cuMemPoolGetAttribute, Pool& pool, CUmemPool_attribute name, void* value) {
  forbid_unsafe_call();
  REQUIRE(name <= CU_MEMPOOL_ATTR_USED_MEM_HIGH || driver_version >= 13020,
          "the pool attribute %d is unknown", name);
  switch (name) {
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
      return store(value, pool.reuse_policies[name - 1]);
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return store(value, pool.release_threshold);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return store(value, pool.usage.reserved);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return store(value, pool.usage.reserved_high);
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return store(value, pool.usage.used);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return store(value, pool.usage.used_high);
    case CU_MEMPOOL_ATTR_ALLOCATION_TYPE: return store(value, pool.props.allocType);
    case CU_MEMPOOL_ATTR_EXPORT_HANDLE_TYPES: return store(value, pool.props.handleTypes);
    case CU_MEMPOOL_ATTR_LOCATION_ID: return store(value, pool.props.location.id);
    case CU_MEMPOOL_ATTR_LOCATION_TYPE: return store(value, pool.props.location.type);
    case CU_MEMPOOL_ATTR_MAX_POOL_SIZE: return store(value, pool.props.maxSize);
    default: fail(CUDA_ERROR_INVALID_VALUE, "the pool attribute %d is unknown", name);
  }
}

ENTRY(cuMemPoolSetAttribute, Pool& pool, CUmemPool_attribute name, void* value) {
  forbid_unsafe_call();
  switch (name) {
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
      pool.reuse_policies[name - 1] = at(static_cast<int*>(value)) != 0;
      return;
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      pool.release_threshold = at(static_cast<cuuint64_t*>(value));
      return;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return reset_high_mark(pool.usage.reserved_high, pool.usage.reserved, value);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return reset_high_mark(pool.usage.used_high, pool.usage.used, value);
    default: fail(CUDA_ERROR_INVALID_VALUE, "the pool attribute %d cannot be set", name);
  }
}

ENTRY(cuMemPoolSetAccess, Pool& pool, const CUmemAccessDesc* changes, size_t count) {
  forbid_unsafe_call();
  Access access = pool.access.with(changes, count);
  REQUIRE_ELSE(access.of(pool.place) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, INVALID_DEVICE,
               "a pool's own device always has access");
  pool.access = access;
}

ENTRY(cuMemPoolGetAccess, CUmemAccess_flags& flags, Pool& pool, CUmemLocation& location) {
  flags = pool.access.of(place_of(location));
}

CUdeviceptr allocate_from(Pool& pool, size_t size) {
  forbid_unsafe_call();
  REQUIRE(!pool.is_imported, "an imported pool cannot allocate");
  size_t limit = round_up(pool.props.maxSize, Usage::chunk);
  REQUIRE_ELSE(!limit || size <= limit - pool.usage.used, OUT_OF_MEMORY,
               "out of memory: %zu bytes asked of a pool that is limited to %zu", size, limit);
  auto allocation = std::make_shared<PoolAllocation>(pool, size, pool.file ? pool.file->header.size : 0);
  if (!pool.file && is_checking_for_unwritten_memory()) allocation->mark_unwritten();
  allocation->charge.emplace(pool.place, size);
  if (pool.file) pool.file->grow_to(allocation->file_offset + round_up(size, page_size));
  pool.usage.add(size);
  allocation->claim("pool memory");
  return allocation->start;
}

CUdeviceptr capture_allocation(Stream& stream, Pool& pool, size_t size) {
  auto operation = std::make_shared<Allocate>(CUDA_MEM_ALLOC_NODE_PARAMS_v2{pool.props, nullptr, 0, size});
  submit(stream, operation);
  return operation->allocation->start;
}

ENTRY(cuMemAllocFromPoolAsync, CUdeviceptr& address, size_t size, Pool& pool, Stream& stream) {
  address = 0;
  if (size)
    address = is_capturing(stream) ? capture_allocation(stream, pool, size) : allocate_from(pool, size);
}

ENTRY(cuMemAllocAsync, CUdeviceptr& address, size_t size, Stream& stream) {
  Pool& pool = get<Pool>(slot_for(location_of(stream.context->device)).current);
  cuMemAllocFromPoolAsync_body(address, size, pool, stream);
}

ENTRY(cuMemFreeAsync, CUdeviceptr address, Stream& stream) {
  if (!address) return;
  if (is_capturing(stream)) return submit(stream, std::make_shared<Free>(address));
  forbid_unsafe_call();
  Allocation& found =
      freeable_at<Allocation::plain, Allocation::pool, Allocation::graph>(address, "a stream");
  REQUIRE_ELSE(found.origin != Allocation::plain || !found.is_managed, NOT_SUPPORTED,
               "a stream cannot free managed memory that is not from a pool");
  found.free_in(stream);
}

ENTRY(cuMemPoolExportToShareableHandle, void* descriptor, Pool& pool, CUmemAllocationHandleType type,
      NoFlags) {
  REQUIRE(pool.file && !pool.is_imported && type == pool.props.handleTypes,
          "the pool was not made to be shared in this way");
  pool.file->export_to(descriptor);
}

ENTRY(cuMemPoolImportFromShareableHandle, CUmemoryPool& handle, Address descriptor,
      CUmemAllocationHandleType type, NoFlags) {
  require_descriptor_type(type);
  auto file = std::make_unique<SharedFile>(SharedFile::pool, int(descriptor));
  Pool& pool = create<Pool>(CUmemPoolProps{CU_MEM_ALLOCATION_TYPE_PINNED, type, file->header.location});
  pool.file = std::move(file);
  pool.is_imported = true;
  handle = pool.handle();
}

// What a CUmemPoolPtrExportData holds.
struct PointerExport {
  ino_t pool_identity;
  size_t offset, size;
};

ENTRY(cuMemPoolExportPointer, CUmemPoolPtrExportData& exported, CUdeviceptr address) {
  auto* found = dynamic_cast<PoolAllocation*>(live_allocation_at(address));
  REQUIRE(found && found->owner->file, "%#llx is not from a pool that processes share", address);
  PointerExport way = {found->owner->file->identity(), found->file_offset, found->size};
  exported = bytes_as<CUmemPoolPtrExportData>(way);
}

ENTRY(cuMemPoolImportPointer, CUdeviceptr& address, Pool& pool, CUmemPoolPtrExportData& exported) {
  auto way = bytes_as<PointerExport>(exported);
  REQUIRE(pool.is_imported && pool.file->identity() == way.pool_identity,
          "the allocation is not from this imported pool");
  auto allocation = std::make_shared<PoolAllocation>(pool, way.size, way.offset);
  allocation->claim("pool memory");
  address = allocation->start;
}

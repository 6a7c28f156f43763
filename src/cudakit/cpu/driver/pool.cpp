#include "pool.h"

#include <algorithm>
#include <cstring>

#include "capture.h"
#include "memory.h"

namespace cudakit::cpu {
namespace {

struct Pool;
auto& pools = immortal<std::set<Pool*>>();

struct Pool : Handled<CUmemoryPool, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "pool";

  const CUmemPoolProps props;
  const CUdevice place;
  Usage usage;
  cuuint64_t release_threshold = 0;
  int reuse_policies[3] = {true, true, true};
  Access access;
  std::unique_ptr<SharedFile> file;  // if it can be shared between processes
  bool is_imported = false;

  explicit Pool(const CUmemPoolProps& props)
      : props(props), place(is_managed() && !props.location.type ? CU_DEVICE_CPU : place_of(props.location)) {
    access.granted[place] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    if (is_managed())
      for (CUdevice device = 0; device < device_count(); device++)
        access.granted[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    pools.insert(this);
  }
  ~Pool() override { pools.erase(this); }
  bool is_managed() const { return props.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED; }
};

struct PoolAllocation : Allocation {
  const std::shared_ptr<Pool> owner;
  size_t file_offset = 0;

  PoolAllocation(Pool& from, size_t size) : Allocation(nullptr, pool, from.place, size), owner(share(from)) {
    is_managed = from.is_managed();
    preferred = from.props.location;
  }
  ~PoolAllocation() override {
    if (owner->file && !owner->is_imported) owner->file->discard(file_offset, round_up(size, page_size()));
  }
  CUmemoryPool pool_handle() const override { return owner->handle(); }
  CUmemAllocationHandleType handle_types() const override { return owner->props.handleTypes; }
  CUmemAccess_flags access_of(const Context& user) const override { return owner->access.of(user.device); }
  void destroy() override {
    if (!owner->is_imported) owner->usage.used -= size;
    Allocation::destroy();
  }
};

// What a CUmemPoolPtrExportData holds.
struct PointerExport {
  ino_t pool_identity;
  size_t offset, size;
};

// The default and the current pool for one kind of memory in one location.
struct PoolSlot {
  std::shared_ptr<Pool> standard;
  CUmemoryPool current;
};
auto& pool_slots = immortal<std::map<std::tuple<int, int, int>, PoolSlot>>();

void require_allocation_type(CUmemAllocationType type) {
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED && driver_version() >= 13000) return;
  require(type == CU_MEM_ALLOCATION_TYPE_PINNED, "the allocation type %d is unknown", type);
}

PoolSlot& slot_for(CUmemLocation location, CUmemAllocationType type = CU_MEM_ALLOCATION_TYPE_PINNED) {
  require_allocation_type(type);
  if (location.type == CU_MEM_LOCATION_TYPE_HOST || !location.type) location.id = 0;
  PoolSlot& slot = pool_slots[{type, location.type, location.id}];
  if (!slot.standard) {
    CUmemPoolProps props = {};
    props.allocType = type;
    props.location = location;
    slot.standard = std::make_shared<Pool>(props);
  }
  if (!find<Pool>(slot.current)) slot.current = slot.standard->handle();
  return slot;
}

PoolSlot& slot_for(CUdevice device) { return slot_for(location_of(checked_device(device))); }

CUdeviceptr allocate_from(Pool& pool, size_t size) {
  require(!pool.is_imported, "an imported pool cannot allocate");
  size_t limit = round_up(pool.props.maxSize, Usage::chunk);
  require(!limit || size <= limit - pool.usage.used, CUDA_ERROR_OUT_OF_MEMORY,
          "out of memory: %zu bytes asked of a pool that is limited to %zu", size, limit);
  auto allocation = std::make_shared<PoolAllocation>(pool, size);
  allocation->charge = std::make_unique<Charge>(pool.place, size);
  if (pool.file) {
    allocation->file_offset = pool.file->header.size;
    pool.file->grow_to(allocation->file_offset + round_up(size, page_size()));
    pool.file->map_at(allocation->start, allocation->file_offset, size);
  }
  pool.usage.add(size);
  allocation->claim("pool memory");
  return allocation->start;
}

}  // namespace

void Usage::add(size_t size) {
  used += size;
  reserved = std::max<cuuint64_t>(reserved, round_up(used, chunk));
  used_high = std::max(used_high, used);
  reserved_high = std::max(reserved_high, reserved);
}

void Usage::trim_to(size_t size) {
  if (size < reserved) reserved = round_up(std::max<size_t>(used, size), chunk);
}

void reset_high_mark(cuuint64_t& mark, cuuint64_t current, const void* value) {
  require(!at(static_cast<const cuuint64_t*>(value)), "a high-water mark can only be set to 0");
  mark = current;
}

void trim_pools() {
  for (Pool* pool : pools) pool->usage.trim_to(pool->release_threshold);
}

ENTRY(cuMemPoolCreate, CUmemoryPool* handle, const CUmemPoolProps* props) {
  require_allocation_type(at(props).allocType);
  const CUmemLocation& location = props->location;
  require(location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT &&
              (location.type != CU_MEM_LOCATION_TYPE_DEVICE || is_device(location.id)),
          "a pool cannot be in this location");
  forbid_unsafe_call();
  auto pool = std::make_shared<Pool>(*props);
  if (props->handleTypes) {
    require_descriptor_type(props->handleTypes);
    require(!pool->is_managed() && props->location.type != CU_MEM_LOCATION_TYPE_HOST,
            "a pool that processes share must be on a device or a NUMA node");
    pool->file = std::make_unique<SharedFile>(SharedFile::pool, 0, props->location);
  }
  at(handle) = pool->handle();
  pool->claim(Pool::noun);
}

ENTRY(cuMemPoolDestroy, CUmemoryPool pool) {
  forbid_unsafe_call();
  destroy<Pool>(pool);
}

ENTRY(cuMemPoolTrimTo, CUmemoryPool pool, size_t size) {
  forbid_unsafe_call();
  get<Pool>(pool).usage.trim_to(size);
}

ENTRY(cuDeviceGetMemPool, CUmemoryPool* pool, CUdevice device) { at(pool) = slot_for(device).current; }

ENTRY(cuDeviceGetDefaultMemPool, CUmemoryPool* pool, CUdevice device) {
  at(pool) = slot_for(device).standard->handle();
}

ENTRY(cuMemGetDefaultMemPool, CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  at(pool) = slot_for(at(location), type).standard->handle();
}

ENTRY(cuMemGetMemPool, CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  at(pool) = slot_for(at(location), type).current;
}

ENTRY(cuMemSetMemPool, CUmemLocation* location, CUmemAllocationType type, CUmemoryPool handle) {
  PoolSlot& slot = slot_for(at(location), type);
  Pool& pool = get<Pool>(handle);
  require(pool.place == slot.standard->place && pool.props.allocType == type, "the pool holds other memory");
  slot.current = handle;
}

ENTRY(cuDeviceSetMemPool, CUdevice device, CUmemoryPool pool) {
  CUmemLocation location = location_of(checked_device(device));
  cuMemSetMemPool_body(&location, CU_MEM_ALLOCATION_TYPE_PINNED, pool);
}

ENTRY(cuMemPoolGetAttribute, CUmemoryPool handle, CUmemPool_attribute name, void* value) {
  forbid_unsafe_call();
  Pool& pool = get<Pool>(handle);
  require(name <= CU_MEMPOOL_ATTR_USED_MEM_HIGH || driver_version() >= 13020,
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

ENTRY(cuMemPoolSetAttribute, CUmemoryPool handle, CUmemPool_attribute name, void* value) {
  forbid_unsafe_call();
  Pool& pool = get<Pool>(handle);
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

ENTRY(cuMemPoolSetAccess, CUmemoryPool handle, const CUmemAccessDesc* changes, size_t count) {
  forbid_unsafe_call();
  Pool& pool = get<Pool>(handle);
  Access access = pool.access;
  access.set(changes, count);
  require(access.of(pool.place) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_INVALID_DEVICE,
          "a pool's own device always has access");
  pool.access = access;
}

ENTRY(cuMemPoolGetAccess, CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  at(flags) = get<Pool>(pool).access.of(place_of(at(location)));
}

ENTRY(cuMemAllocFromPoolAsync, CUdeviceptr* address, size_t size, CUmemoryPool handle,
      CUstream stream_handle) {
  Stream& stream = stream_of(stream_handle);
  Pool& pool = get<Pool>(handle);
  at(address) = 0;
  if (!size) return;
  if (is_capturing(stream)) {
    OperationPtr operation = allocate_operation({pool.props, nullptr, 0, size, 0});
    capture_operation(stream, operation);
    *address = operation->params.alloc.dptr;
  } else {
    forbid_unsafe_call();
    *address = allocate_from(pool, size);
  }
}

ENTRY(cuMemAllocAsync, CUdeviceptr* address, size_t size, CUstream stream) {
  cuMemAllocFromPoolAsync_body(address, size, slot_for(stream_of(stream).context->device).current, stream);
}

ENTRY(cuMemFreeAsync, CUdeviceptr address, CUstream stream_handle) {
  Stream& stream = stream_of(stream_handle);
  if (!address) return;
  if (is_capturing(stream)) return capture_operation(stream, free_operation(address));
  forbid_unsafe_call();
  Allocation* found = allocation_at(address);
  require(found && found->start == address && found->is_claimed() &&
              (found->origin == Allocation::pool || found->origin == Allocation::graph ||
               found->origin == Allocation::plain),
          "%#llx is not the start of an allocation that a stream can free", address);
  require(found->origin != Allocation::plain || !found->is_managed, CUDA_ERROR_NOT_SUPPORTED,
          "a stream cannot free managed memory that is not from a pool");
  found->free_in(stream);
}

ENTRY(cuMemPoolExportToShareableHandle, void* descriptor, CUmemoryPool handle, CUmemAllocationHandleType type,
      unsigned long long flags) {
  Pool& pool = get<Pool>(handle);
  require_flags(flags, 0);
  require(pool.file && !pool.is_imported && type == pool.props.handleTypes,
          "the pool was not made to be shared in this way");
  store(descriptor, pool.file->new_descriptor());
}

ENTRY(cuMemPoolImportFromShareableHandle, CUmemoryPool* handle, void* descriptor,
      CUmemAllocationHandleType type, unsigned long long flags) {
  require_flags(flags, 0);
  require_descriptor_type(type);
  auto file = std::make_unique<SharedFile>(SharedFile::pool, int(reinterpret_cast<intptr_t>(descriptor)));
  CUmemPoolProps props = {};
  props.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  props.handleTypes = type;
  props.location = file->header.location;
  Pool& pool = create<Pool>(props);
  pool.file = std::move(file);
  pool.is_imported = true;
  at(handle) = pool.handle();
}

ENTRY(cuMemPoolExportPointer, CUmemPoolPtrExportData* exported, CUdeviceptr address) {
  auto* found = dynamic_cast<PoolAllocation*>(live_allocation_at(address));
  require(found && found->owner->file, "%#llx is not from a pool that processes share", address);
  PointerExport way = {found->owner->file->identity(), found->file_offset, found->size};
  at(exported) = {};
  std::memcpy(exported->reserved, &way, sizeof way);
}

ENTRY(cuMemPoolImportPointer, CUdeviceptr* address, CUmemoryPool handle, CUmemPoolPtrExportData* exported) {
  Pool& pool = get<Pool>(handle);
  PointerExport way;
  std::memcpy(&way, at(exported).reserved, sizeof way);
  require(pool.is_imported && pool.file->identity() == way.pool_identity,
          "the allocation is not from this imported pool");
  auto allocation = std::make_shared<PoolAllocation>(pool, way.size);
  allocation->file_offset = way.offset;
  pool.file->map_at(allocation->start, way.offset, way.size);
  at(address) = allocation->start;
  allocation->claim("pool memory");
}

}  // namespace cudakit::cpu

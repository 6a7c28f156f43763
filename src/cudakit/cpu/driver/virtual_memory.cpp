// Address ranges, physical memory, and the mappings between them.
#include "memory.h"

namespace cudakit::cpu {
namespace {

constexpr size_t granularity = 2 << 20;

struct PhysicalMemory : Object {
  static constexpr const char* noun = "physical memory";
  static constexpr CUresult if_stale = CUDA_ERROR_INVALID_VALUE;

  CUmemAllocationProp prop = {};
  std::unique_ptr<SharedFile> file;
  std::unique_ptr<Charge> charge;
  unsigned retains = 0;

  CUmemGenericAllocationHandle retain() {
    retains++;
    claim(noun);
    return id;
  }
};

PhysicalMemory& physical_memory(CUmemGenericAllocationHandle handle) {
  auto& memory = get<PhysicalMemory>(uintptr_t(handle));
  require(memory.retains, "the physical memory has been released");
  return memory;
}

struct Reservation : Object {
  static constexpr const char* noun = "address range";
  size_t size;
};
auto& reservations = immortal<std::map<CUdeviceptr, Reservation*>>();

struct Mapping : Allocation {
  const std::shared_ptr<PhysicalMemory> memory;
  Access access;

  Mapping(PhysicalMemory& memory, CUdeviceptr start, size_t size)
      : Allocation(nullptr, mapped, place_of(memory.prop.location), size, start), memory(share(memory)) {}
  CUmemAllocationHandleType handle_types() const override { return memory->prop.requestedHandleTypes; }
  CUmemAccess_flags access_of(const Context& user) const override { return access.of(user.device); }
  std::pair<CUdeviceptr, size_t> address_range() const override {
    auto [first, reservation] = *std::prev(reservations.upper_bound(start));
    return {first, reservation->size};
  }
};

void require_granular(size_t number, const char* what) {
  require(number % granularity == 0, "the %s is not a multiple of %zu", what, granularity);
}

// The range may cross from one reservation into the next.
bool is_reserved(CUdeviceptr start, size_t size) {
  CUdeviceptr reached = start;
  for (auto [first, reservation] : reservations)
    if (first <= reached && reached < first + reservation->size) reached = first + reservation->size;
  return reached - start >= size;
}

bool is_partly_mapped(CUdeviceptr start, size_t size) {
  for (size_t offset = 0; offset < size; offset += granularity)
    if (live_allocation_at(start + offset)) return true;
  return false;
}

Mapping& mapping_at(CUdeviceptr address) {
  auto* mapping = dynamic_cast<Mapping*>(live_allocation_at(address));
  require(mapping, "%#llx is not mapped", address);
  return *mapping;
}

std::vector<Mapping*> whole_mappings(CUdeviceptr start, size_t size) {
  std::vector<Mapping*> mappings = {&mapping_at(start)};
  while (mappings.back()->end() - start < size) mappings.push_back(&mapping_at(mappings.back()->end()));
  require(mappings.front()->start == start && mappings.back()->end() - start == size,
          "the range holds only part of a mapping");
  return mappings;
}

void check_prop(const CUmemAllocationProp& prop) {
  require(prop.type == CU_MEM_ALLOCATION_TYPE_PINNED, "physical memory must be of the pinned type");
  place_of(prop.location);
}

}  // namespace

ENTRY(cuMemGetAllocationGranularity, size_t* size, const CUmemAllocationProp* prop,
      CUmemAllocationGranularity_flags option) {
  require(prop, "the properties are null");
  require_flags(option, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  at(size) = granularity;
}

ENTRY(cuMemAddressReserve, CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr wish,
      unsigned long long flags) {
  require_flags(flags, 0);
  require(size && !(alignment & (alignment - 1)), "the size is 0, or the alignment is not a power of two");
  require_granular(size, "size");
  require_granular(wish, "address");
  at(address) = reserve_pages(size, std::max(alignment, granularity), wish);
  Reservation& reservation = create<Reservation>();
  reservation.size = size;
  reservations[*address] = &reservation;
}

ENTRY(cuMemAddressFree, CUdeviceptr address, size_t size) {
  require(reservations.count(address) && reservations[address]->size == size,
          "the range is not a reservation");
  require(!is_partly_mapped(address, size), "part of the range is still mapped");
  reservations.extract(address).mapped()->destroy();
  unmap_pages(address, size);
}

ENTRY(cuMemCreate, CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* prop,
      unsigned long long flags) {
  require_flags(flags, 0);
  check_prop(at(prop));
  if (prop->requestedHandleTypes) require_descriptor_type(prop->requestedHandleTypes);
  require(size, "the size is 0");
  require_granular(size, "size");
  auto memory = std::make_shared<PhysicalMemory>();
  memory->prop = *prop;
  memory->charge = std::make_unique<Charge>(place_of(prop->location), size);
  memory->file = std::make_unique<SharedFile>(SharedFile::physical_memory, size, prop->location);
  at(handle) = memory->retain();
}

ENTRY(cuMemRelease, CUmemGenericAllocationHandle handle) {
  PhysicalMemory& memory = physical_memory(handle);
  if (!--memory.retains) memory.unclaim();
}

ENTRY(cuMemRetainAllocationHandle, CUmemGenericAllocationHandle* handle, void* address) {
  at(handle) = mapping_at(reinterpret_cast<CUdeviceptr>(address)).memory->retain();
}

ENTRY(cuMemGetAllocationPropertiesFromHandle, CUmemAllocationProp* prop,
      CUmemGenericAllocationHandle handle) {
  at(prop) = physical_memory(handle).prop;
}

ENTRY(cuMemMap, CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
      unsigned long long flags) {
  PhysicalMemory& memory = physical_memory(handle);
  require_flags(flags, 0);
  require_granular(address, "address");
  require(!offset && size == memory.file->header.size, CUDA_ERROR_NOT_SUPPORTED,
          "physical memory can only be mapped whole");
  require(is_reserved(address, size) && !is_partly_mapped(address, size),
          "the range is not reserved and free");
  memory.file->map_at(address, 0, size);
  std::make_shared<Mapping>(memory, address, size)->claim("mapping");
}

ENTRY(cuMemUnmap, CUdeviceptr address, size_t size) {
  require_granular(address | size, "range");
  require(is_reserved(address, size), "the range is not reserved");
  for (size_t offset = 0; offset < size; offset += granularity) {
    if (!live_allocation_at(address + offset)) continue;
    Mapping& mapping = mapping_at(address + offset);
    require(address <= mapping.start && mapping.end() <= address + size,
            "the range holds only part of a mapping");
    mapping.destroy();
  }
  clear_pages(address, size);
}

ENTRY(cuMemSetAccess, CUdeviceptr address, size_t size, const CUmemAccessDesc* changes, size_t count) {
  require(count, "there is no access to set");
  for (Mapping* mapping : whole_mappings(address, size)) mapping->access.set(changes, count);
}

ENTRY(cuMemGetAccess, unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  at(flags) = mapping_at(address).access.of(place_of(at(location)));
}

ENTRY(cuMemExportToShareableHandle, void* descriptor, CUmemGenericAllocationHandle handle,
      CUmemAllocationHandleType type, unsigned long long flags) {
  PhysicalMemory& memory = physical_memory(handle);
  require_flags(flags, 0);
  require(type && type == memory.prop.requestedHandleTypes,
          "the memory was not made to be shared in this way");
  store(descriptor, memory.file->new_descriptor());
}

ENTRY(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle* handle, void* descriptor,
      CUmemAllocationHandleType type) {
  require_descriptor_type(type);
  auto memory = std::make_shared<PhysicalMemory>();
  memory->file =
      std::make_unique<SharedFile>(SharedFile::physical_memory, int(reinterpret_cast<intptr_t>(descriptor)));
  memory->prop.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  memory->prop.requestedHandleTypes = type;
  memory->prop.location = memory->file->header.location;
  at(handle) = memory->retain();
}

}  // namespace cudakit::cpu

// Address ranges, physical memory, and the mappings between them.
#pragma once

#include "allocation.h"

constexpr size_t granularity = 2 << 20;

struct PhysicalMemory : Handled<CUmemGenericAllocationHandle, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "physical memory";

  CUmemAllocationProp prop = {};
  std::optional<SharedFile> file;
  std::optional<Charge> charge;
  unsigned retains = 0;

  Handle retain() {
    retains++;
    claim(noun);
    return handle();
  }
};

template <>
PhysicalMemory& resolve<PhysicalMemory>(CUmemGenericAllocationHandle handle) {
  auto& memory = get<PhysicalMemory>(handle);
  REQUIRE(memory.retains, "the physical memory has been released");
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
    auto [first, reservation] = *entry_before(reservations, start);
    return {first, reservation->size};
  }
};

void require_granular(size_t number, const char* what) {
  REQUIRE(number % granularity == 0, "the %s is not a multiple of %zu", what, granularity);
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
  REQUIRE(mapping, "%#llx is not mapped", address);
  return *mapping;
}

ENTRY(cuMemGetAllocationGranularity, size_t& size, const CUmemAllocationProp* prop,
      Flags<CU_MEM_ALLOC_GRANULARITY_RECOMMENDED>) {
  REQUIRE(prop, "the properties are null");
  size = granularity;
}

ENTRY(cuMemAddressReserve, CUdeviceptr& address, size_t size, size_t alignment, CUdeviceptr wish, NoFlags) {
  REQUIRE(size && !(alignment & (alignment - 1)), "the size is 0, or the alignment is not a power of two");
  require_granular(size, "size");
  require_granular(wish, "address");
  address = reserve_pages(size, std::max(alignment, granularity), wish);
  reservations[address] = &create<Reservation>();
  reservations[address]->size = size;
}

ENTRY(cuMemAddressFree, CUdeviceptr address, size_t size) {
  REQUIRE(reservations.count(address) && reservations[address]->size == size,
          "the range is not a reservation");
  REQUIRE(!is_partly_mapped(address, size), "part of the range is still mapped");
  reservations.extract(address).mapped()->destroy();
  unmap_pages(address, size);
}

ENTRY(cuMemCreate, PhysicalMemory::Handle& handle, size_t size, const CUmemAllocationProp& prop, NoFlags) {
  REQUIRE(prop.type == CU_MEM_ALLOCATION_TYPE_PINNED, "physical memory must be of the pinned type");
  CUdevice place = place_of(prop.location);
  if (prop.requestedHandleTypes) require_descriptor_type(prop.requestedHandleTypes);
  REQUIRE(size, "the size is 0");
  require_granular(size, "size");
  auto memory = std::make_shared<PhysicalMemory>();
  memory->prop = prop;
  memory->charge.emplace(place, size);
  memory->file.emplace(SharedFile::physical_memory, size, prop.location);
  handle = memory->retain();
}

ENTRY(cuMemRelease, PhysicalMemory& memory) {
  if (!--memory.retains) memory.unclaim();
}

ENTRY(cuMemRetainAllocationHandle, PhysicalMemory::Handle& handle, Address address) {
  handle = mapping_at(address).memory->retain();
}

ENTRY(cuMemGetAllocationPropertiesFromHandle, CUmemAllocationProp& prop, PhysicalMemory& memory) {
  prop = memory.prop;
}

ENTRY(cuMemMap, CUdeviceptr address, size_t size, size_t offset, PhysicalMemory& memory, NoFlags) {
  require_granular(address, "address");
  REQUIRE_ELSE(!offset && size == memory.file->header.size, NOT_SUPPORTED,
               "physical memory can only be mapped whole");
  REQUIRE(is_reserved(address, size) && !is_partly_mapped(address, size),
          "the range is not reserved and free");
  memory.file->map_at(address, 0, size);
  std::make_shared<Mapping>(memory, address, size)->claim("mapping");
}

ENTRY(cuMemUnmap, CUdeviceptr address, size_t size) {
  require_granular(address | size, "range");
  REQUIRE(is_reserved(address, size), "the range is not reserved");
  for (size_t offset = 0; offset < size; offset += granularity) {
    if (!live_allocation_at(address + offset)) continue;
    Mapping& mapping = mapping_at(address + offset);
    REQUIRE(address <= mapping.start && mapping.end() <= address + size,
            "the range holds only part of a mapping");
    mapping.destroy();
  }
  clear_pages(address, size);
}

ENTRY(cuMemSetAccess, CUdeviceptr address, size_t size, const CUmemAccessDesc* changes, size_t count) {
  REQUIRE(count, "there is no access to set");
  std::vector<Mapping*> mappings = {&mapping_at(address)};
  while (mappings.back()->end() - address < size) mappings.push_back(&mapping_at(mappings.back()->end()));
  REQUIRE(mappings.front()->start == address && mappings.back()->end() - address == size,
          "the range holds only part of a mapping");
  for (Mapping* mapping : mappings) mapping->access = mapping->access.with(changes, count);
}

ENTRY(cuMemGetAccess, unsigned long long& flags, const CUmemLocation& location, CUdeviceptr address) {
  flags = mapping_at(address).access.of(place_of(location));
}

ENTRY(cuMemExportToShareableHandle, void* descriptor, PhysicalMemory& memory, CUmemAllocationHandleType type,
      NoFlags) {
  REQUIRE(type && type == memory.prop.requestedHandleTypes,
          "the memory was not made to be shared in this way");
  memory.file->export_to(descriptor);
}

ENTRY(cuMemImportFromShareableHandle, PhysicalMemory::Handle& handle, Address descriptor,
      CUmemAllocationHandleType type) {
  require_descriptor_type(type);
  auto memory = std::make_shared<PhysicalMemory>();
  memory->file.emplace(SharedFile::physical_memory, int(descriptor));
  memory->prop = {CU_MEM_ALLOCATION_TYPE_PINNED, type, memory->file->header.location};
  handle = memory->retain();
}

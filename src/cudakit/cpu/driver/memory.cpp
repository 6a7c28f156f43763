#include "memory.h"

#include <algorithm>

#include "capture.h"

namespace cudakit::cpu {
namespace {

auto& allocations = immortal<std::map<CUdeviceptr, Allocation*>>();
auto& bytes_in_use = immortal<std::map<CUdevice, size_t>>();

// Each allocation is followed by a spare page, and keeps its addresses for a while after it is freed.
// So a stray access harms nothing else, and a checked kernel can tell what went wrong.
constexpr size_t quarantine_length = 1024;
auto& quarantined_sizes = immortal<std::map<CUdeviceptr, size_t>>();
auto& quarantine_order = immortal<std::deque<CUdeviceptr>>();

size_t padded(size_t size) { return round_up(size, page_size()) + page_size(); }

void quarantine(CUdeviceptr start, size_t size) {
  clear_pages(start, padded(size));
  quarantined_sizes[start] = size;
  quarantine_order.push_back(start);
  if (quarantine_order.size() <= quarantine_length) return;
  auto oldest = quarantined_sizes.extract(quarantine_order.front());
  quarantine_order.pop_front();
  unmap_pages(oldest.key(), padded(oldest.mapped()));
}

// The entry with the greatest key that is not above the address, or null.
template <class Map>
auto* entry_before(Map& map, CUdeviceptr address) {
  auto after = map.upper_bound(address);
  return after == map.begin() ? nullptr : &*std::prev(after);
}

void require_room(CUdevice place, size_t size) {
  size_t free = total_memory() - bytes_in_use[place];
  require(size <= free, CUDA_ERROR_OUT_OF_MEMORY, "out of memory: %zu bytes asked, %zu free", size, free);
}

CUdeviceptr pages_for(CUdevice place, size_t size) {
  require_room(place, size);
  return map_pages(padded(size));
}

Allocation& allocate(Allocation::Origin origin, size_t size, const char* kind) {
  Context& context = current_context();
  forbid_unsafe_call();
  require(size, "the size is 0");
  CUdevice place = origin == Allocation::host ? CU_DEVICE_CPU : context.device;
  auto allocation = std::make_shared<Allocation>(&context, origin, place, size);
  allocation->charge = std::make_unique<Charge>(place, size);
  allocation->claim(kind);
  return *allocation;
}

// As on a GPU, this waits for all the work of the allocation's context.
void free_now(CUdeviceptr address, std::initializer_list<Allocation::Origin> origins) {
  if (!address) return;
  Allocation* found = allocation_at(address);
  require(found && found->start == address && found->is_claimed() &&
              std::count(origins.begin(), origins.end(), found->origin),
          "%#llx is not the start of an allocation that %s can free", address, current_call.name);
  forbid_unsafe_call();
  auto held = share(*found);
  held->destroy();
  if (held->context) held->context->wait_until_idle();
  held->is_reachable = false;
}

Allocation& pinned_allocation_at(void* address) {
  current_context();
  Allocation* found = live_allocation_at(reinterpret_cast<CUdeviceptr>(address));
  require(found && found->place == CU_DEVICE_CPU, "%p is not in pinned host memory", address);
  return *found;
}

}  // namespace

Charge::Charge(CUdevice place, size_t size) : place(place), size(size) {
  require_room(place, size);
  bytes_in_use[place] += size;
}

Charge::~Charge() { bytes_in_use[place] -= size; }

void Access::set(const CUmemAccessDesc* changes, size_t count) {
  auto changed = granted;
  for (size_t i = 0; i < count; i++) {
    const CUmemAccessDesc& change = (&at(changes))[i];
    require_flags(change.flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    changed[place_of(change.location)] = change.flags;
  }
  granted = changed;
}

CUmemAccess_flags Access::of(CUdevice place) const {
  return granted.count(place) ? granted.at(place) : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

Allocation::Allocation(Context* context, Origin origin, CUdevice place, size_t size, CUdeviceptr given_start)
    : Object(context),
      origin(origin),
      place(place),
      start(given_start ? given_start : pages_for(place, size)),
      size(size),
      owns_pages(!given_start) {
  allocations[start] = this;
}

Allocation::~Allocation() {
  // Work in flight can hold a mapping or a registration until after another has taken its addresses.
  auto entry = allocations.find(start);
  if (entry != allocations.end() && entry->second == this) allocations.erase(entry);
  if (owns_pages) quarantine(start, size);
}

CUmemAccess_flags Allocation::access_of(const Context& user) const {
  bool has_access = is_managed || place == CU_DEVICE_CPU || place == user.device || user.peers.count(context);
  return has_access ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

void Allocation::destroy() {
  is_freed = origin != graph;  // whose address stays valid for its graph's next launch
  unclaim();
}

void Allocation::free_in(Stream& stream) {
  stream.enqueue([held = share(*this)] { held->is_reachable = false; });
  destroy();
}

Allocation* allocation_at(CUdeviceptr address) {
  auto* entry = entry_before(allocations, address);
  return entry && address < entry->second->end() ? entry->second : nullptr;
}

Allocation* live_allocation_at(CUdeviceptr address) {
  Allocation* found = allocation_at(address);
  return found && !found->is_freed ? found : nullptr;
}

bool is_quarantined(CUdeviceptr address) {
  auto* entry = entry_before(quarantined_sizes, address);
  return entry && address < entry->first + padded(entry->second);
}

runtime::Allocation allocation_before(CUdeviceptr address) {
  auto* live = entry_before(allocations, address);
  auto* freed = entry_before(quarantined_sizes, address);
  if (freed && (!live || freed->first > live->first)) return {freed->first, freed->second, true};
  if (!live) return {};
  return {live->first, live->second->size, !live->second->is_reachable};
}

std::vector<std::shared_ptr<Allocation>> allocations_in(CUdeviceptr start, size_t size, CUresult otherwise) {
  Allocation* piece = allocation_at(start);
  require(piece, otherwise, "%#llx is not in memory that the device can reach", start);
  std::vector<std::shared_ptr<Allocation>> pieces = {share(*piece)};
  while (piece->end() - start < size) {
    size_t room = piece->end() - start;
    piece = piece->origin == Allocation::mapped ? allocation_at(piece->end()) : nullptr;
    require(piece, otherwise, "%zu bytes at %#llx run past their allocation, which ends after %zu", size,
            start, room);
    pieces.push_back(share(*piece));
  }
  return pieces;
}

ENTRY(cuMemGetInfo, size_t* free, size_t* total) {
  set_if_asked(free, total_memory() - bytes_in_use[current_context().device]);
  set_if_asked(total, total_memory());
}

ENTRY(cuMemAlloc, CUdeviceptr* address, size_t size) {
  at(address) = allocate(Allocation::plain, size, "device memory").start;
}

ENTRY(cuMemAllocPitch, CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
      unsigned element_size) {
  require(element_size == 4 || element_size == 8 || element_size == 16, "the element size is not 4, 8 or 16");
  at(pitch) = round_up(width, 512);
  size_t size;
  cuMemAlloc_body(address, __builtin_mul_overflow(*pitch, height, &size) ? SIZE_MAX : size);
}

ENTRY(cuMemAllocManaged, CUdeviceptr* address, size_t size, unsigned flags) {
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "the attach flags %u are unknown",
          flags);
  Allocation& allocation = allocate(Allocation::plain, size, "managed memory");
  allocation.is_managed = true;
  at(address) = allocation.start;
}

ENTRY(cuMemHostAlloc, void** address, size_t size, unsigned flags) {
  require_flags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED);
  at(address) = nullptr;
  if (!size) return;
  Allocation& allocation = allocate(Allocation::host, size, "pinned memory");
  allocation.flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
  *address = reinterpret_cast<void*>(allocation.start);
}

ENTRY(cuMemAllocHost, void** address, size_t size) { cuMemHostAlloc_body(address, size, 0); }

ENTRY(cuMemFree, CUdeviceptr address) {
  free_now(address, {Allocation::plain, Allocation::pool, Allocation::graph});
}

ENTRY(cuMemFreeHost, void* address) { free_now(reinterpret_cast<CUdeviceptr>(address), {Allocation::host}); }

ENTRY(cuMemHostRegister, void* address, size_t size, unsigned flags) {
  Context& context = current_context();
  require_flags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  auto start = reinterpret_cast<CUdeviceptr>(address);
  require(start && start + size > start, "the range is null or empty");
  auto* last = entry_before(allocations, start + size - 1);
  if (last && last->second->end() > start)
    fail(last->second->origin == Allocation::registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                        : CUDA_ERROR_INVALID_VALUE,
         "the device can reach some of this memory already");
  forbid_unsafe_call();
  auto allocation =
      std::make_shared<Allocation>(&context, Allocation::registered, CU_DEVICE_CPU, size, start);
  allocation->flags = flags | CU_MEMHOSTREGISTER_DEVICEMAP;
  allocation->claim("registered memory");
}

ENTRY(cuMemHostUnregister, void* address) {
  require(live_allocation_at(reinterpret_cast<CUdeviceptr>(address)), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
          "%p is not registered", address);
  free_now(reinterpret_cast<CUdeviceptr>(address), {Allocation::registered});
}

ENTRY(cuMemHostGetFlags, unsigned* flags, void* address) { at(flags) = pinned_allocation_at(address).flags; }

ENTRY(cuMemHostGetDevicePointer, CUdeviceptr* on_device, void* address, unsigned flags) {
  require_flags(flags, 0);
  pinned_allocation_at(address);
  at(on_device) = reinterpret_cast<CUdeviceptr>(address);
}

}  // namespace cudakit::cpu

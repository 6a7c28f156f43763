// Allocations: every range of addresses that a kernel or a copy may use, whatever made it.
#pragma once

#include <optional>
#include <utility>

#include "capture_rules.h"
#include "pages.h"

struct Allocation;
auto& allocations = immortal<std::map<CUdeviceptr, Allocation*>>();
bool has_watched_memory = false;  // whether any allocation may be tracking which bytes are written
auto& bytes_in_use = immortal<std::map<CUdevice, size_t>>();

// Each allocation is followed by a spare page, and keeps its addresses for a while after it is freed.
// So a stray access harms nothing else, and a checked kernel can tell what went wrong.
constexpr size_t quarantine_length = 1024;
auto& quarantined_sizes = immortal<std::map<CUdeviceptr, size_t>>();
auto& quarantine_order = immortal<std::deque<CUdeviceptr>>();

size_t padded(size_t size) { return round_up(size, page_size) + page_size; }

void quarantine(CUdeviceptr start, size_t size) {
  clear_pages(start, padded(size));
  quarantined_sizes[start] = size;
  quarantine_order.push_back(start);
  if (quarantine_order.size() <= quarantine_length) return;
  auto oldest = quarantined_sizes.extract(quarantine_order.front());
  quarantine_order.pop_front();
  unmap_pages(oldest.key(), padded(oldest.mapped()));
}

size_t require_room(CUdevice place, size_t size) {
  size_t free = total_memory - bytes_in_use[place];
  REQUIRE_ELSE(size <= free, OUT_OF_MEMORY, "out of memory: %zu bytes asked, %zu free", size, free);
  return size;
}

// Bytes counted against a place's memory for as long as this lives.
struct Charge {
  const CUdevice place;
  const size_t size;

  Charge(CUdevice place, size_t size) : place(place), size(require_room(place, size)) {
    bytes_in_use[place] += size;
  }
  Charge(const Charge&) = delete;
  ~Charge() { bytes_in_use[place] -= size; }
};

// Filling a larger allocation would take too long, so all of it counts as written.
constexpr size_t largest_watched_size = size_t(1) << 30;

// This reads the environment as cpu/_checks.py does.
bool is_checking_for_unwritten_memory() {
  char word[8] = "";
  if (const char* setting = std::getenv("CUDAKIT_CHECK")) std::sscanf(setting, "%7s", word);
  for (const char* off : {"", "0", "false", "no", "off"})
    if (!strcasecmp(word, off)) return false;
  const char* skipped = std::getenv("CUDAKIT_CHECK_SKIP");
  return !skipped || !strcasestr(skipped, "uninitialized");
}

// Which places may use some memory, and how.
struct Access {
  std::map<CUdevice, CUmemAccess_flags> granted;

  CUmemAccess_flags of(CUdevice place) const {
    return granted.count(place) ? granted.at(place) : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  }

  Access with(const CUmemAccessDesc* changes, size_t count) const {
    Access changed = *this;
    for (auto [location, flags] : items(changes, count)) {
      Flags<CU_MEM_ACCESS_FLAGS_PROT_READWRITE>{flags};
      changed.granted[place_of(location)] = flags;
    }
    return changed;
  }
};

// Advice on managed memory. Nothing moves on the CPU device, so it is only remembered.
struct PageAdvice {
  bool is_read_mostly = false;
  CUmemLocation preferred = {}, last_prefetch = {};
  uint32_t accessed_by = 0;  // bit 0 for the host, then one for each device
};

struct Allocation : Object {
  enum Origin { plain, host, registered, pool, graph, mapped, variable };

  const Origin origin;
  const CUdevice place;
  const CUdeviceptr start;
  const size_t size;
  const bool owns_pages;
  bool is_managed = false;
  bool is_freed = false;     // as the host sees it; work that is already queued may still use it
  bool is_reachable = true;  // as work sees it when it runs
  unsigned flags = 0;
  std::optional<Charge> charge;
  CUgraph owning_graph = nullptr;
  CUmemLocation preferred = {};    // until advice says otherwise
  std::vector<PageAdvice> advice;  // empty until some is given
  std::shared_ptr<char> written;   // a flag for each byte; null if all count as written

  // Takes pages of its own, unless it is given a start.
  Allocation(Context* context, Origin origin, CUdevice place, size_t size, CUdeviceptr given_start = 0)
      : Object(context), origin(origin), place(place),
        start(given_start ? given_start : map_pages(padded(require_room(place, size)))), size(size),
        owns_pages(!given_start) {
    allocations[start] = this;
  }

  ~Allocation() override {
    // Work in flight can hold a mapping or a registration until after another has taken its addresses.
    auto entry = allocations.find(start);
    if (entry != allocations.end() && entry->second == this) allocations.erase(entry);
    if (owns_pages) quarantine(start, size);
  }

  CUdeviceptr end() const { return start + size; }
  bool is_on_host() const { return place == CU_DEVICE_CPU && !is_managed; }
  virtual std::pair<CUdeviceptr, size_t> address_range() const { return {start, size}; }
  virtual CUmemoryPool pool_handle() const { return nullptr; }
  virtual CUmemAllocationHandleType handle_types() const { return CU_MEM_HANDLE_TYPE_NONE; }

  virtual CUmemAccess_flags access_of(const Context& user) const {
    bool has_access =
        is_managed || place == CU_DEVICE_CPU || place == user.device || user.peers.count(context);
    return has_access ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  }

  void destroy() override {
    is_freed = origin != graph;  // A graph's allocation keeps its address for the next launch.
    unclaim();
  }

  // Marks the memory as uninitialized, unless the host can write to it directly.
  void mark_unwritten() {
    if (place == CU_DEVICE_CPU || is_managed || size > largest_watched_size) return;
    size_t length = round_up(size, 4);
    written.reset(reinterpret_cast<char*>(map_pages(length)), [length](char* map) { munmap(map, length); });
    std::fill_n(reinterpret_cast<uint32_t*>(start), length / 4, runtime::unwritten_pattern);
    has_watched_memory = true;
  }

  // Frees it at once as the host sees it. Queued work can use it until the stream reaches this point.
  void free_in(Stream& stream) {
    stream.enqueue([held = share(*this)] { held->is_reachable = false; });
    destroy();
  }
};

// The entry with the greatest key that is not above the address, or null.
template <class Map>
auto* entry_before(Map& map, CUdeviceptr address) {
  auto after = map.upper_bound(address);
  return after == map.begin() ? nullptr : &*std::prev(after);
}

// Also finds an allocation that is freed, for as long as work may use it.
Allocation* allocation_at(CUdeviceptr address) {
  auto* entry = entry_before(allocations, address);
  return entry && address < entry->second->end() ? entry->second : nullptr;
}

Allocation* live_allocation_at(CUdeviceptr address) {
  Allocation* found = allocation_at(address);
  return found && !found->is_freed ? found : nullptr;
}

void mark_written(const void* address, size_t size) {
  Allocation* found = allocation_at(CUdeviceptr(address));
  if (!found || !found->written) return;
  if (size == found->size) found->written.reset();
  else std::memset(found->written.get() + (CUdeviceptr(address) - found->start), 1, size);
}

void mark_all_written() {
  if (!std::exchange(has_watched_memory, false)) return;
  for (auto [start, allocation] : allocations) allocation->written.reset();
}

// Whether the address is in recently freed device memory, and so is certainly not pageable memory.
bool is_quarantined(CUdeviceptr address) {
  auto* entry = entry_before(quarantined_sizes, address);
  return entry && address < entry->first + padded(entry->second);
}

// The allocations that a range covers: one, or several that are mapped side by side.
std::vector<std::shared_ptr<Allocation>> allocations_in(CUdeviceptr start, size_t size, CUresult otherwise) {
  Allocation* piece = allocation_at(start);
  if (!piece) fail(otherwise, "%#llx is not in memory that the device can reach", start);
  std::vector<std::shared_ptr<Allocation>> pieces = {share(*piece)};
  for (size_t room; (room = piece->end() - start) < size; pieces.push_back(share(*piece))) {
    piece = piece->origin == Allocation::mapped ? allocation_at(piece->end()) : nullptr;
    if (!piece)
      fail(otherwise, "%zu bytes at %#llx run past their allocation, which ends after %zu", size, start,
           room);
  }
  return pieces;
}

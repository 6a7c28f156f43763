#include "shadow.h"

#include <sys/mman.h>

#include <cstring>

namespace cudakit::runtime {
namespace {

constexpr size_t slab_pages = 32, slab_bytes = slab_pages * sizeof(Shadow::Page);
constexpr size_t most_slabs = (size_t(4) << 30) / slab_bytes;
// Fresh memory costs more than the checks themselves, so some is kept for the next launch.
constexpr size_t most_spare_slabs = (size_t(1) << 30) / slab_bytes;
constexpr uint64_t most_blocks = 1 << 24;

// Never destroyed: kernels may run while the process exits.
auto& spare_slabs = *new std::vector<Shadow::Page*>;
auto& spare_mutex = *new std::mutex;

unsigned bits_for(uint64_t number) { return 64 - __builtin_clzll(number | 1); }

Shadow::Page* take_slab() {
  std::lock_guard lock(spare_mutex);
  if (spare_slabs.empty()) {
    constexpr size_t count = (8 << 20) / slab_bytes;  // enough to hold some huge pages
    void* fresh =
        mmap(nullptr, count * slab_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED) return nullptr;
    madvise(fresh, count * slab_bytes, MADV_HUGEPAGE);
    for (size_t i = count; i--;) spare_slabs.push_back(static_cast<Shadow::Page*>(fresh) + i * slab_pages);
  }
  Shadow::Page* slab = spare_slabs.back();
  spare_slabs.pop_back();
  return slab;
}

}  // namespace

Shadow::Shadow(const Program& program, uint64_t block_count)
    : age_shift(code_shift + bits_for((program.code_end - program.start) / 4)),
      block_shift(64 - bits_for(block_count)) {
  if (!(program.checks & global_races) || block_count > most_blocks || block_shift <= age_shift) return;
  age_limit = uint64_t(1) << (block_shift - age_shift);
  signals = zeroed<Signals>(block_count);
}

Shadow::~Shadow() {
  if (slabs.empty()) return;
  std::lock_guard lock(spare_mutex);
  for (Page* slab : slabs)
    if (spare_slabs.size() < most_spare_slabs) spare_slabs.push_back(slab);
    else munmap(slab, slab_bytes);
}

Shadow::Worker* Shadow::add_worker() {
  std::lock_guard lock(mutex);
  return workers.emplace_back(std::make_unique<Worker>()).get();
}

Shadow::Slot* Shadow::slots_for(uintptr_t start, size_t size) {
  if (!signals) return nullptr;
  std::lock_guard lock(mutex);
  auto& found = slots[start];
  if (!found) found.reset(static_cast<Slot*>(calloc(size / page_bytes + 2, sizeof(Slot))));
  return found.get();
}

Shadow::Page* Shadow::page_in(std::atomic<Page*>& slot, Worker& worker) {
  if (Page* page = slot.load(std::memory_order_acquire)) return page;
  if (worker.next == worker.end) {
    std::lock_guard lock(mutex);
    Page* slab = slabs.size() < most_slabs ? take_slab() : nullptr;
    if (!slab) return nullptr;
    worker.next = slabs.emplace_back(slab);
    worker.end = slab + slab_pages;
  }
  memset(static_cast<void*>(worker.next), 0, sizeof(Page));
  Page* found = nullptr;
  return slot.compare_exchange_strong(found, worker.next) ? worker.next++ : found;
}

bool Shadow::is_being_stored(uintptr_t address, const Worker& asker) {
  constexpr uintptr_t widest_store = 64;
  std::lock_guard lock(mutex);
  return std::any_of(workers.begin(), workers.end(), [&](auto& worker) {
    return worker.get() != &asker && address + 3 - worker->store.load() < widest_store + 3;
  });
}

void Shadow::forget() {
  std::lock_guard lock(mutex);
  for (Page* slab : slabs) memset(static_cast<void*>(slab), 0, slab_bytes);
}

}  // namespace cudakit::runtime

#include "checker.h"

#include <cstring>

#include "block.h"

namespace cudakit::runtime {

CUDAKIT_PER_THREAD Checker* active;

namespace {

// What kernels have taken with malloc. Never destroyed: kernels may run while the process exits.
auto& heap = *new std::map<uintptr_t, size_t>;
auto& heap_mutex = *new std::mutex;

bool is_on_heap(uintptr_t address, size_t size) {
  std::lock_guard lock(heap_mutex);
  auto after = heap.upper_bound(address);
  return after != heap.begin() && holds(std::prev(after)->first, std::prev(after)->second, address, size);
}

}  // namespace

const char* verb(unsigned kind) {
  return kind & is_atomic ? "atomic update" : kind & is_write ? "write" : "read";
}

Site site_of(const void* caller) { return running->grid->program.site_of(uintptr_t(caller) - 1); }

Checker::Checker(Block& block) : block(block), thread(block.current) {}

void Checker::prepare(Block& block) {
  if (!block.grid->program.checks) block.checker.reset();
  else if (!block.checker) block.checker = std::make_unique<Checker>(block);
  if (block.checker) block.checker->start_launch();
}

void Checker::start_launch() {
  const Program& program = block.grid->program;
  checks = program.checks;
  image_start = program.start;
  shared = {uintptr_t(block.shared_memory), program.table->shared_size};
  if (shared.size > capacity) {
    capacity = 0;
    // Later launches need not clear these, because old stamps are ignored.
    words = zeroed<Word>(shared.size / 4 + 4);
    bytes = zeroed<Cell>(shared.size + 16);
    shared_written = zeroed<char>(shared.size + 16);
    capacity = shared.size;
  }
  if (checks & uninitialized) shared.written = shared_written.get();
  shadow = &block.grid->shadow;
  worker = shadow->add_worker();
  below_age = (Shadow::Record(1) << shadow->age_shift) - 1;
  block_mask = ~Shadow::Record(0) << shadow->block_shift;
  block_and_thread_mask = block_mask | thread_of(~Stamp(0));
  code_size = program.code_end - program.start;
  has_warned = false;
  overwrites.clear();
  held_flags.clear();
  std::fill(std::begin(by_page), std::end(by_page), Range{});
  Allocation built_ins = built_in_variables();  // Clang checks even these constants
  allocated = {{uintptr_t(block.stacks.memory), block.stacks.size}, {built_ins.start, built_ins.size}};
}

void Checker::start_block(uint64_t number) {
  order.start_block();
  block_number = number;
  has_acquired = false;
  copies.clear();
  tied_copies.clear();
  written_words.clear();
  if (!shared.written) return;
  for (const SharedRow& row : block.grid->program.table->shared) {
    size_t count = *row.name ? (size_of(row) + 3) / 4 : 0;
    std::fill_n(reinterpret_cast<uint32_t*>(shared.start + row.offset), count, unwritten_pattern);
    std::fill_n(shared.written + row.offset, 4 * count, 0);
  }
}

void Checker::access_slowly(uintptr_t address, size_t size, unsigned kind, const void* caller) {
  if (kind & is_lock) publish();
  if (!is_plain(kind)) acquire();
  if (!size) return;
  if (address - shared.start < shared.size) return check_shared(address - shared.start, size, kind, caller);
  const Range* range = &recent_range(address);
  if (!holds(range->start, range->size, address, size)) range = range_of(address, size, kind, caller);
  if (!range) return;
  check_written(*range, address, size, kind, caller);
  if (range->slots && !(kind & is_lock)) check_global_races(*range, address, size, kind, caller);
}

// Null for memory that needs no further check.
const Checker::Range* Checker::range_of(uintptr_t address, size_t size, unsigned kind, const void* caller) {
  for (const Range& range : allocated)
    if (holds(range.start, range.size, address, size)) return &(recent_range(address) = range);
  auto accept = [&](const Allocation& found) -> const Range* {
    if (found.is_freed || !holds(found.start, found.size, address, size)) return nullptr;
    char* written = checks & uninitialized ? held_flags.emplace_back(found.written).get() : nullptr;
    return &allocated.emplace_back(
        Range{found.start, found.size, written, shadow->slots_for(found.start, found.size)});
  };

  const Program& program = block.grid->program;
  if (program.holds(address)) {
    size_t gap = program.table->gap;
    for (const VariableRow& row : program.table->variables) {
      if (auto* range = accept({row.address, row.size})) return range;
      if (checks & bounds && address - (row.address - gap) < row.size + 2 * gap)
        report(illegal_address, caller,
               format("out-of-bounds %s of %zu bytes at offset %td of the %zu-byte variable '%s'", verb(kind),
                      size, address - row.address, row.size, row.symbol));
    }
    return nullptr;  // a string or a table of the compiler's
  }
  if (is_on_heap(address, size)) return nullptr;
  if (auto* range = accept(block.grid->launch.driver->allocation_before(address))) return range;
  if (auto* range = accept(variable_at(address))) return range;
  if (checks & bounds) report_stray(address, size, kind, caller);
  return nullptr;
}

void Checker::report_stray(uintptr_t address, size_t size, unsigned kind, const void* caller) {
  Driver& driver = *block.grid->launch.driver;
  Allocation nearest = driver.allocation_before(address), next = driver.allocation_before(address + 2048);
  bool is_inside = address - nearest.start < nearest.size;
  if (!is_inside && next.start > address && next.start - address <= address - nearest.start - nearest.size)
    nearest = next;
  // report() does not return or run destructors, so release these now.
  nearest.written = next.written = nullptr;
  ptrdiff_t offset = address - nearest.start;
  if (!nearest.size || offset > ptrdiff_t(nearest.size) + (1 << 20))
    report(illegal_address, caller,
           format("out-of-bounds %s of %zu bytes at 0x%zx, which is in no allocation", verb(kind), size,
                  address));
  report(illegal_address, caller,
         format("%s %s of %zu bytes at offset %td of a %s%zu-byte allocation",
                is_inside && nearest.is_freed ? "use-after-free" : "out-of-bounds", verb(kind), size, offset,
                nearest.is_freed ? "freed " : "", nearest.size));
}

// A read is accepted if any of its bytes has been written, because it may be of a struct with padding.
void Checker::judge_unwritten(const Range& range, uintptr_t address, size_t size, unsigned kind,
                              const void* caller) {
  for (uintptr_t at = address / 4 * 4; at < (address + size + 3) / 4 * 4; ++at) {
    // The value is read first, because another block marks a byte before it changes it.
    bool has_changed = *reinterpret_cast<volatile uint8_t*>(at) != uint8_t(unwritten_pattern >> at % 4 * 8);
    if (range.written[at - range.start] ? at - address < size : has_changed) return;
  }
  // CUB reads spare shared memory and discards the values.
  if (&range == &shared && site_of(caller).column) return;
  report(launch_failed, caller,
         format("%s of uninitialized memory: nothing has written the %zu bytes at %s%s", verb(kind), size,
                describe_place(address).c_str(),
                &range == &shared ? ". If another thread writes them, a barrier is missing" : ""));
}

void Checker::check_alignment(const void* address, size_t size, const char* use, const void* caller) {
  if (checks & alignment && uintptr_t(address) % size)
    report(misaligned_address, caller, format("misaligned %s of %zu bytes at %p", use, size, address));
}

std::string Checker::describe_place(uintptr_t address) {
  if (size_t offset = address - shared.start; offset < shared.size) {
    const SharedRow& row = shared_variable_near(offset);
    return format("offset %zu of %s", offset - row.offset, row.name);
  }
  for (const VariableRow& row : block.grid->program.table->variables)
    if (address - row.address < row.size)
      return format("offset %zu of the variable '%s'", address - row.address, row.symbol);
  const Range& range = *range_of(address, 1, is_read, nullptr);
  return format("offset %zu of a %zu-byte allocation", address - range.start, range.size);
}

void Checker::suspect(const Race& race, size_t size) {
  Overwrite& overwrite = overwrites.emplace_back(Overwrite{race, size, 0});
  memcpy(&overwrite.before, reinterpret_cast<void*>(race.address), size);
}

void Checker::judge_overwrites() {
  for (const auto& [race, size, before] : overwrites)
    if (memcmp(&before, reinterpret_cast<void*>(race.address), size)) report(race);
  overwrites.clear();
}

void Checker::note_malloc(void* memory, size_t size) {
  std::lock_guard lock(heap_mutex);
  heap[uintptr_t(memory)] = size;
}

void Checker::note_free(void* memory, const void* caller) {
  std::unique_lock lock(heap_mutex);
  bool was_allocated = heap.erase(uintptr_t(memory));
  lock.unlock();
  if (!was_allocated && checks & bounds)
    report(illegal_address, caller,
           format("free of %p, which is not from malloc or is already free", memory));
}

void Checker::report(const Race& race) {
  bool is_shared = race.address - shared.start < shared.size;
  std::string other = block.describe_thread(thread_of(race.earlier.stamp));
  if (race.earlier_block != block_number) other += " of " + block.describe_block(race.earlier_block);
  report(launch_failed, race.later.caller,
         format("%s this %s at %s from the %s by %s at %s",
                is_shared ? "shared-memory race: no barrier separates"
                          : "global-memory race: no barrier or fence separates",
                verb(kind_of(race.later.stamp)), describe_place(race.address).c_str(),
                verb(kind_of(race.earlier.stamp)), other.c_str(),
                describe(site_of(race.earlier.caller)).c_str()));
}

void Checker::report(Status status, const void* caller, std::string message) {
  block.fail(status, site_of(caller), std::move(message));
}

}  // namespace cudakit::runtime

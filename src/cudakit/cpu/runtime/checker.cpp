#include "checker.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "block.h"

namespace cudakit::runtime {
namespace {

CUDAKIT_PER_THREAD Checker* active;

// What kernels have taken with malloc. Never destroyed: kernels may run while the process exits.
auto& heap = *new std::map<uintptr_t, size_t>;
auto& heap_mutex = *new std::mutex;

unsigned thread_of(uint64_t stamp) { return stamp % 1024; }
unsigned kind_of(uint64_t stamp) { return stamp / 1024 % 16; }
const char* verb(unsigned kind) {
  return kind & is_atomic ? "atomic update" : kind & is_write ? "write" : "read";
}

bool holds(uintptr_t start, size_t length, uintptr_t address, size_t size) {
  return address - start < length && size <= length - (address - start);
}

bool is_on_heap(uintptr_t address, size_t size) {
  std::lock_guard lock(heap_mutex);
  auto after = heap.upper_bound(address);
  return after != heap.begin() && holds(std::prev(after)->first, std::prev(after)->second, address, size);
}

Site site_of(const void* caller) { return running->grid->program.site_of(uintptr_t(caller) - 1); }

}  // namespace

void Checker::prepare(Block& block) {
  if (!block.grid->program.table->is_checked) block.checker.reset();
  else if (!block.checker) block.checker = std::make_unique<Checker>(block);
  if ((active = block.checker.get())) active->start_launch();
}

void Checker::start_launch() {
  shared = {uintptr_t(block.shared_memory), block.grid->program.table->shared_size};
  if (shared.size > capacity) {
    // calloc leaves alone the pages that no kernel touches. Old stamps need no clearing, being old.
    words.reset(static_cast<Word*>(calloc(shared.size / 4 + 4, sizeof(Word))));
    bytes.reset(static_cast<Cell*>(calloc(shared.size + 16, sizeof(Cell))));
    capacity = words && bytes ? shared.size : 0;
    if (!capacity) throw std::bad_alloc();
  }
  launch_time = tick();
  overwrite.before.clear();
  std::fill(std::begin(by_page), std::end(by_page), Range{});
  Allocation built_ins = built_in_variables();  // Clang checks even these constants
  allocated = {{uintptr_t(block.stacks.memory), block.stacks.size}, {built_ins.start, built_ins.size}};
}

inline void Checker::record_read(Cell& cell, Access access) {
  if (cell.first_read.stamp < barrier_time || thread_of(cell.first_read.stamp) == thread_of(access.stamp))
    cell.first_read = access;
  else
    cell.last_read = access;
}

// The two common cases are decided here: global memory in a known allocation, and a read of shared
// memory that this launch wrote (so it is in bounds) before the last barrier (so it is no race).
template <size_t size, unsigned kind> inline void Checker::access(uintptr_t address, const void* caller) {
  size_t offset = address - shared.start;
  if (offset >= shared.size) {
    const Range& range = recent_range(address);
    if (kind <= is_write && holds(range.start, range.size, address, size)) return;
  } else if (kind == is_read && size >= 4) {
    Word *word = &words[offset / 4], *end = word + size / 4;
    for (; word != end && word->write.stamp - launch_time < barrier_time - launch_time; ++word)
      record_read(*word, {now | block.current, caller});
    if (word == end) return;
  }
  access_slowly(address, size, kind, caller);
}

__attribute__((noinline)) void Checker::access_slowly(uintptr_t address, size_t size, unsigned kind,
                                                      const void* caller) {
  if (kind & is_lock) publish();
  if (kind > is_write) acquired[block.current] = tick();
  if (address - shared.start < shared.size) check_shared(address - shared.start, size, kind, caller);
  else if (size) check_global(address, size, kind, caller);
}

void Checker::check_global(uintptr_t address, size_t size, unsigned kind, const void* caller) {
  for (const Range& range : allocated) {
    if (!holds(range.start, range.size, address, size)) continue;
    recent_range(address) = range;
    return;
  }
  auto accept = [&](uintptr_t start, size_t length) {
    bool is_inside = holds(start, length, address, size);
    if (is_inside) allocated.push_back({start, length});
    return is_inside;
  };
  auto what = [&] { return format("%s of %zu bytes", verb(kind), size); };

  const Program& program = block.grid->program;
  if (program.holds(address)) {
    size_t gap = program.table->gap;
    for (const VariableRow& row : program.table->variables) {
      if (accept(row.address, row.size)) return;
      if (address - (row.address - gap) < row.size + 2 * gap)
        report(illegal_address, caller, format("out-of-bounds %s at offset %td of the %zu-byte variable '%s'",
                                               what().c_str(), address - row.address, row.size, row.symbol));
    }
    return;  // a string or a table of the compiler's
  }
  if (is_on_heap(address, size)) return;
  Driver& driver = *block.grid->launch.driver;
  Allocation nearest = driver.allocation_before(address);
  if (!nearest.is_freed && accept(nearest.start, nearest.size)) return;
  if (Allocation variable = variable_at(address); accept(variable.start, variable.size)) return;

  bool is_inside = address - nearest.start < nearest.size;
  Allocation next = driver.allocation_before(address + 2048);
  if (!is_inside && next.start > address && next.start - address <= address - nearest.start - nearest.size)
    nearest = next;
  ptrdiff_t offset = address - nearest.start;
  if (!nearest.size || offset > ptrdiff_t(nearest.size) + (1 << 20))
    report(illegal_address, caller,
           format("out-of-bounds %s at 0x%zx, which is in no allocation", what().c_str(), address));
  report(illegal_address, caller,
         format("%s %s at offset %td of a %s%zu-byte allocation",
                is_inside && nearest.is_freed ? "use-after-free" : "out-of-bounds", what().c_str(), offset,
                nearest.is_freed ? "freed " : "", nearest.size));
}

size_t Checker::size_of(const SharedRow& row) const {
  return row.size ? row.size : block.grid->launch.dynamic_shared_bytes;
}

const SharedRow& Checker::shared_variable_near(size_t offset) const {
  const ImageTable& table = *block.grid->program.table;
  const SharedRow* row = table.shared.first;
  while (row + 1 != table.shared.last && row[1].offset <= offset + table.gap / 2) ++row;
  return *row;
}

void Checker::check_shared(size_t offset, size_t size, unsigned kind, const void* caller) {
  const SharedRow& row = shared_variable_near(offset);
  if (!*row.name || !size) return;
  if (!holds(row.offset, size_of(row), offset, size))
    report(illegal_address, caller,
           format("out-of-bounds %s of %zu bytes at offset %td of the %zu bytes of %s", verb(kind), size,
                  offset - row.offset, size_of(row), row.name));
  if (kind & is_write) settle();
  // A compare-and-swap loop starts with a plain read, which is no race.
  if (kind & is_lock) return;
  Access access{now | kind << 10 | block.current, caller};
  for (size_t at = offset, end = offset + size; at < end;) {
    Word& word = words[at / 4];
    if (word.split_time < launch_time) {
      if (at % 4 == 0 && end - at >= 4) {
        check_cell(word, offset, size, access);
        at += 4;
        continue;
      }
      std::fill_n(&bytes[at / 4 * 4], 4, word);
      word.write.stamp = 0;
      word.split_time = now;
    }
    check_cell(bytes[at++], offset, size, access);
  }
}

void Checker::check_cell(Cell& cell, size_t offset, size_t size, Access access) {
  unsigned kind = kind_of(access.stamp);
  if (!is_ordered(cell.write.stamp, access.stamp)) {
    bool are_stores = kind & is_write && !((kind | kind_of(cell.write.stamp)) & is_atomic);
    if (!are_stores) report_race(offset, cell.write, access);
    if (overwrite.before.empty())
      overwrite = {offset, cell.write, access, std::string(block.shared_memory + offset, size)};
  }
  if (!(kind & is_write)) return record_read(cell, access);
  for (const Access& read : {cell.first_read, cell.last_read})
    if (!is_ordered(read.stamp, access.stamp)) report_race(offset, read, access);
  // Other threads' atomics will not race with this one, but they do with the plain write before it.
  if (kind & is_atomic && kind_of(cell.write.stamp) == is_write) cell.first_read = cell.write;
  cell.write = access;
}

inline bool Checker::is_ordered(Stamp earlier, Stamp later) const {
  unsigned other = thread_of(earlier), thread = thread_of(later);
  if (earlier < barrier_time || other == thread) return true;
  if (kind_of(earlier) > is_write && kind_of(later) > is_write) return true;
  if (earlier < published[other] && earlier < acquired[thread]) return true;
  if (other / 32 != thread / 32) return false;
  return earlier < seen[thread][other % 32] || (kind_of(earlier) | kind_of(later)) & is_volatile;
}

void Checker::judge_overwrite() {
  if (memcmp(overwrite.before.data(), block.shared_memory + overwrite.offset, overwrite.before.size()))
    report_race(overwrite.offset, overwrite.earlier, overwrite.later);
  overwrite.before.clear();
}

void Checker::sync_lanes(unsigned first, unsigned lanes) {
  if (!shared.size) return;
  Stamp joined[32] = {};
  tick();
  for (unsigned lane : Lanes{~lanes})
    for (unsigned member : Lanes{lanes}) joined[lane] = std::max(joined[lane], seen[first + member][lane]);
  for (unsigned member : Lanes{lanes}) joined[member] = now;
  for (unsigned member : Lanes{lanes}) std::copy_n(joined, 32, seen[first + member]);
}

void Checker::publish() { published[block.current] = tick(); }

void Checker::note_malloc(void* memory, size_t size) {
  std::lock_guard lock(heap_mutex);
  heap[uintptr_t(memory)] = size;
}

void Checker::note_free(void* memory, const void* caller) {
  std::unique_lock lock(heap_mutex);
  bool was_allocated = heap.erase(uintptr_t(memory));
  lock.unlock();
  if (!was_allocated)
    report(illegal_address, caller,
           format("free of %p, which is not from malloc or is already free", memory));
}

void Checker::report_race(size_t offset, Access earlier, Access later) {
  const SharedRow& row = shared_variable_near(offset);
  report(
      launch_failed, later.caller,
      format("shared-memory race: no barrier separates this %s at offset %zu of %s from the %s by %s at %s",
             verb(kind_of(later.stamp)), offset - row.offset, row.name, verb(kind_of(earlier.stamp)),
             block.describe_thread(thread_of(earlier.stamp)).c_str(),
             describe(site_of(earlier.caller)).c_str()));
}

void Checker::report(Status status, const void* caller, std::string message) {
  block.fail(status, site_of(caller), std::move(message));
}

namespace {

template <size_t size, unsigned kind> inline void on_access(const void* address, const void* caller) {
  if (active) active->access<size, kind>(uintptr_t(address), caller);
}

void on_range(const void* address, size_t size, unsigned kind, const void* caller) {
  if (active) active->access_slowly(uintptr_t(address), size, kind, caller);
}

// The lanes of a warp take each volatile access together, as code without __syncwarp expects.
// That is why an unchecked kernel that says `volatile` calls us too.
void on_volatile(const void* address, size_t size, unsigned kind, Frame frame) {
  running->keep_step(frame);
  std::atomic_thread_fence(std::memory_order_acq_rel);
  on_range(address, size, kind | is_volatile, frame.return_address);
}

// What -fsanitize=alignment knows about an access.
struct TypeCheck {
  Site site;
  const char* type;  // four bytes, and then its name
  unsigned char alignment_bits;
  unsigned char use;  // is_read, is_write, or another, such as binding a reference
};

}  // namespace

#define CALLER __builtin_return_address(0)
#define HOOKS(size, name, kind)                                                              \
  void __tsan_##name##size(void* at) { on_access<size, kind>(at, CALLER); }                  \
  void __tsan_unaligned_##name##size(void* at) { on_range(at, size, kind, CALLER); }         \
  void __tsan_volatile_##name##size(void* at) { on_volatile(at, size, kind, THIS_FRAME); }   \
  void __tsan_unaligned_volatile_##name##size(void* at) { on_volatile(at, size, kind, THIS_FRAME); }
#define HOOKS_OF_SIZE(size) HOOKS(size, read, is_read) HOOKS(size, write, is_write)

#pragma GCC visibility push(default)
extern "C" {

HOOKS_OF_SIZE(1) HOOKS_OF_SIZE(2) HOOKS_OF_SIZE(4) HOOKS_OF_SIZE(8) HOOKS_OF_SIZE(16)
void __tsan_read_range(void* address, size_t size) { on_range(address, size, is_read, CALLER); }
void __tsan_write_range(void* address, size_t size) { on_range(address, size, is_write, CALLER); }
void __tsan_vptr_read(void* address) { on_range(address, 8, is_read, CALLER); }
void __tsan_vptr_update(void* address, void*) { on_range(address, 8, is_write, CALLER); }
void __tsan_init() {}

// The hooks above come too late for this: by then a float4 may have become four floats.
void __ubsan_handle_type_mismatch_v1(const TypeCheck* check, const char* address) {
  // A GPU keeps a thread's own arrays in registers, or aligns them as their uses need.
  if (size_t(address - running->stacks.memory) < running->stacks.size) return;
  const char* use = check->use <= is_write ? verb(check->use) : "access";
  running->fail(misaligned_address, site_of(CALLER),
                format("misaligned %s of %d bytes at %p, as %s", use, 1 << check->alignment_bits, address,
                       check->type + 4));
}

void cudakit_check_atomic(const void* address, Size size, bool may_be_lock) {
  if (active && uintptr_t(address) % size)
    running->fail(misaligned_address, site_of(CALLER),
                  format("misaligned atomic update of %zu bytes at %p", size, address));
  on_range(address, size, is_write | is_atomic | (may_be_lock ? is_lock : is_read), CALLER);
}

void* __wrap_memset(void* to, int value, size_t size) {
  on_range(to, size, is_write, CALLER);
  return memset(to, value, size);
}

void* __wrap_memmove(void* to, const void* from, size_t size) {
  on_range(from, size, is_read, CALLER);
  on_range(to, size, is_write, CALLER);
  return memmove(to, from, size);
}

// Clang 16 and later call these by names of their own.
void* __wrap_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memmove(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memset(void*, int, size_t) __attribute__((alias("__wrap_memset")));

}  // extern "C"
#pragma GCC visibility pop

}  // namespace cudakit::runtime

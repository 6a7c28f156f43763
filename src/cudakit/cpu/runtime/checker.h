// Checks each load and store of a kernel. One checker serves the blocks of one host thread.
//
// The host compiler's -fsanitize=thread puts a call before every access, and hooks.cpp supplies the callees.
// checker.cpp checks bounds and uninitialized memory. The other checks are in shared_races.cpp,
// global_races.cpp and async_copies.cpp.
#pragma once

#include "shadow.h"

namespace cudakit::runtime {

class Block;

const char* verb(unsigned kind);
// The line of the call that returns to this address.
Site site_of(const void* caller);

inline bool holds(uintptr_t start, size_t length, uintptr_t address, size_t size) {
  return address - start < length && size <= length - (address - start);
}

class Checker {
 public:
  // Gives the block a checker if its launch is checked, and takes it away if not.
  static void prepare(Block& block);
  explicit Checker(Block& block);
  void start_block(uint64_t number);

  // `caller` is the return address into the kernel.
  template <size_t size, unsigned kind> void access(uintptr_t address, const void* caller);
  void access_slowly(uintptr_t address, size_t size, unsigned kind, const void* caller);
  void check_alignment(const void* address, size_t alignment, const char* use, const void* caller);

  // The running thread's accesses so far are ordered before whoever next reads a flag or takes a lock.
  void publish();
  void acquire();
  void publish_in_block() { order.publish(thread); }
  void acquire_in_block() { order.acquire(thread); }
  // Reports the running thread's last write if it raced and changed the value. Call this before another
  // thread runs.
  void settle() {
    if (!overwrites.empty()) judge_overwrites();
    worker->store.store(0, std::memory_order_release);
  }

  // The running thread's asynchronous copies. Each is in flight from its start until it is waited for.
  void start_copy(uintptr_t target, size_t size, const void* barrier);
  void commit_copies();
  void wait_for_copies(unsigned groups_left);
  void tie_copies_to(const void* barrier);
  void land_copies_of(const void* barrier);

  static void note_malloc(void* memory, size_t size);
  void note_free(void* memory, const void* caller);

  Order order;
  unsigned checks;

 private:
  struct Access {
    Stamp stamp;
    const void* caller;
  };
  // Each word of shared memory remembers its last write and two of its reads.
  struct Cell {
    Access write, first_read, last_read;
  };
  struct Word : Cell {
    Stamp split_time;  // since then, each of its bytes has a cell of its own
  };
  static constexpr Stamp in_flight = Stamp(1) << 63;  // marks the write of an asynchronous copy

  struct Range {
    uintptr_t start, size;
    char* written = nullptr;
    Shadow::Slot* slots = nullptr;
    Shadow::Slot& slot_of(uintptr_t address) const {
      return slots[address / Shadow::page_bytes - start / Shadow::page_bytes];
    }
  };
  struct Race {
    uintptr_t address;
    Access earlier, later;
    uint64_t earlier_block;
  };
  // Threads may all store the same value, as in `found = true`. We are called before the store, so
  // whether it changed the value is only known later.
  struct Overwrite {
    Race race;
    size_t size;
    uint32_t before;
  };
  struct Copy {
    size_t offset, size;
    const void* barrier;
    unsigned groups_since;  // how many groups have been committed since it started
  };

  // Hashed, because large arrays tend to lie a power of two apart.
  Range& recent_range(uintptr_t address) { return by_page[(address >> 12) * 0x9e3779b97f4a7c15 >> 56]; }
  void start_launch();
  template <size_t size, unsigned kind> void access_afar(uintptr_t address, const void* caller);
  template <size_t size, unsigned kind>
  void access_global(const Range& range, uintptr_t address, const void* caller);
  const Range* range_of(uintptr_t address, size_t size, unsigned kind, const void* caller);
  [[noreturn]] void report_stray(uintptr_t address, size_t size, unsigned kind, const void* caller);
  void check_written(const Range& range, uintptr_t address, size_t size, unsigned kind, const void* caller);
  void judge_unwritten(const Range& range, uintptr_t address, size_t size, unsigned kind, const void* caller);
  std::string describe_place(uintptr_t address);

  void check_shared(size_t offset, size_t size, unsigned kind, const void* caller);
  template <class Visit> void for_each_cell(size_t offset, size_t size, Visit visit);
  void check_cell(Cell& cell, uintptr_t address, size_t size, Access access);
  void check_volatile_warp(const Cell& cell, Access access);
  void record_read(Cell& cell, Access access);
  const SharedRow& shared_variable_near(size_t offset) const;
  size_t size_of(const SharedRow& row) const;
  void land(const Copy& copy, bool is_waiter);

  uint64_t age() const { return (order.now - order.block_time) >> time_shift; }
  void check_global_races(const Range& range, uintptr_t address, size_t size, unsigned kind,
                          const void* caller);
  template <size_t size, unsigned kind>
  bool record_quickly(const Range& range, uintptr_t address, const void* caller);
  void check_global_read(Shadow::Slot& slot, uintptr_t address, Shadow::Record record);
  void check_global_write(Shadow::Slot& slot, uintptr_t address, Shadow::Record record);
  bool may_give_way(Shadow::Record read) const;
  void note_written(uintptr_t word, size_t count);
  Access access_of(Shadow::Record record) const;
  bool precedes(Shadow::Record earlier) const;
  bool races(Shadow::Record earlier, Shadow::Record later) const;
  Race race_of(uintptr_t address, Shadow::Record earlier, Shadow::Record later) const;

  void suspect(const Race& race, size_t size);
  void judge_overwrites();
  [[noreturn]] void report(const Race& race);
  [[noreturn]] void report(Status status, const void* caller, std::string message);

  Block& block;
  const unsigned& thread;  // the running one
  uint64_t block_number;
  uintptr_t image_start;
  Range by_page[256];  // what was last found to be allocated
  std::vector<Range> allocated;
  std::vector<std::shared_ptr<char>> held_flags;
  std::vector<Overwrite> overwrites;

  Range shared;
  size_t capacity = 0;
  std::unique_ptr<Word[], Free> words;
  std::unique_ptr<Cell[], Free> bytes;
  std::unique_ptr<char[], Free> shared_written;
  Stamp volatile_stores[max_block_threads] = {};  // each thread's last, to shared memory
  bool has_warned;
  std::map<unsigned, std::vector<Copy>> copies;  // by thread
  std::vector<Copy> tied_copies;

  Shadow* shadow;
  Shadow::Worker* worker;
  bool has_acquired;  // whether any thread of the block has called acquire()
  Stamp records_time = 0;
  Shadow::Record block_and_age;  // the bits that are common to all records made at records_time
  Shadow::Record block_mask, block_and_thread_mask, below_age;
  size_t code_size;
  std::vector<std::pair<uintptr_t, uintptr_t>> written_words;  // the runs that this block has written
};

inline void Checker::record_read(Cell& cell, Access access) {
  Stamp first = cell.first_read.stamp;
  (first < order.barrier_time || thread_of(first) == thread ? cell.first_read : cell.last_read) = access;
}

// Memory counts as uninitialized only if it also still holds the fill pattern, because the compiler leaves a
// few stores without a hook.
inline void Checker::check_written(const Range& range, uintptr_t address, size_t size, unsigned kind,
                                   const void* caller) {
  if (!range.written) return;
  char* flags = range.written + (address - range.start);
  bool uses_value = kind & is_atomic ? !(kind & is_exchange) : !(kind & is_write);
  if (uses_value && *reinterpret_cast<uint8_t*>(address) == uint8_t(unwritten_pattern >> address % 4 * 8))
    judge_unwritten(range, address, size, kind, caller);
  if (kind & is_write) std::fill_n(flags, size, 1);
}

// The fast path, for an aligned access that cannot conflict with what other threads have done to its words.
// Returns false if check_global_races has to handle the access.
template <size_t size, unsigned kind>
inline bool Checker::record_quickly(const Range& range, uintptr_t address, const void* caller) {
  using Record = Shadow::Record;
  Shadow::Slot& slot = range.slot_of(address);
  Shadow::Page* writes = slot.writes.load(std::memory_order_acquire);
  Shadow::Page* reads = slot.reads.load(std::memory_order_acquire);
  uintptr_t code = uintptr_t(caller) - 1 - image_start;
  if (!(kind ? writes : reads) || records_time != order.now || code >= code_size || address % size)
    return false;
  Record bytes = Record(size < 4 ? ((1 << size) - 1) << address % 4 : 15) << Shadow::bytes_shift;
  Record own = block_and_age | code / 4 << Shadow::code_shift | bytes | kind << kind_shift | thread;
  auto is_harmless = [&](Record other) {
    return !(other & bytes) || !((other ^ own) & block_and_thread_mask);
  };
  if (kind) {
    settle();
    worker->store.store(address, std::memory_order_relaxed);
  }
  constexpr size_t count = (size + 3) / 4;
  size_t first = address % Shadow::page_bytes / 4;
  Record taken = 0;  // a bit for each word that has a record of this kind
#pragma GCC unroll 4
  for (size_t i = first; i != first + count; ++i) {
    Record write = writes ? writes->words[i].load(std::memory_order_relaxed) : 0;
    Record read = reads ? reads->words[i].load(std::memory_order_relaxed) : 0;
    if (!(write | read)) continue;
    if (!is_harmless(write)) return false;
    if (kind ? !is_harmless(read) || (write && ((write ^ own) & block_mask || kind_of(write) != is_write))
             : read && may_give_way(read))
      return false;
    taken |= Record(bool(kind ? write : read)) << (i - first);
  }
  if (kind && taken != (1 << count) - 1) note_written(address / 4, count);
#pragma GCC unroll 4
  for (size_t i = 0; i != count; ++i)
    if (kind || !(taken >> i & 1))
      (kind ? writes : reads)->words[first + i].store(own, std::memory_order_release);
  return true;
}

// Whether an earlier read may be ordered before the running thread, so that a new read could replace it.
inline bool Checker::may_give_way(Shadow::Record read) const {
  Shadow::Record difference = read ^ block_and_age;
  return difference > ~block_mask ? has_acquired : difference > below_age;
}

inline void Checker::note_written(uintptr_t word, size_t count) {
  if (!written_words.empty() && written_words.back().second == word) written_words.back().second += count;
  else written_words.emplace_back(word, word + count);
}

template <size_t size, unsigned kind>
__attribute__((noinline)) void Checker::access_global(const Range& range, uintptr_t address,
                                                      const void* caller) {
  check_written(range, address, size, kind, caller);
  if (range.slots && !record_quickly<size, kind>(range, address, caller))
    check_global_races(range, address, size, kind, caller);
}

// For an address that is not in the cache of ranges.
template <size_t size, unsigned kind>
__attribute__((noinline)) void Checker::access_afar(uintptr_t address, const void* caller) {
  __builtin_prefetch(reinterpret_cast<void*>(address));
  if (const Range* range = range_of(address, size, kind, caller))
    access_global<size, kind>(*range, address, caller);
}

// The commonest cases are decided here, with no call: a thread's own stack; another read of global memory
// that the launch only reads; and a read of shared memory that this block wrote (so it is in bounds) before
// the last barrier (so it is no race).
template <size_t size, unsigned kind>
__attribute__((always_inline)) inline void Checker::access(uintptr_t address, const void* caller) {
  size_t offset = address - shared.start;
  if (offset >= shared.size) {
    const Range& range = recent_range(address);
    if (!holds(range.start, range.size, address, size)) return access_afar<size, kind>(address, caller);
    if (!range.written && !range.slots) return;
    if (kind == is_read && size <= 4 && !range.written && records_time == order.now) {
      Shadow::Slot& slot = range.slot_of(address);
      Shadow::Page* reads = slot.reads.load(std::memory_order_acquire);
      Shadow::Record read =
          reads ? reads->words[address % Shadow::page_bytes / 4].load(std::memory_order_relaxed) : 0;
      if (read && !slot.writes.load(std::memory_order_relaxed) && !may_give_way(read)) return;
    }
    return access_global<size, kind>(range, address, caller);
  }
  if (kind == is_read && size >= 4) {
    Word *word = &words[offset / 4], *end = word + size / 4;
    for (; word != end && word->write.stamp - order.block_time < order.barrier_time - order.block_time;
         ++word)
      record_read(*word, {order.now | thread, caller});
    if (word == end) return;
  }
  access_slowly(address, size, kind, caller);
}

// Visits the cell of each whole word, and of each byte of the others, with its address and size.
template <class Visit> void Checker::for_each_cell(size_t offset, size_t size, Visit visit) {
  for (size_t at = offset, end = offset + size; at < end;) {
    Word& word = words[at / 4];
    if (word.split_time < order.block_time) {
      if (at % 4 == 0 && end - at >= 4) {
        visit(word, shared.start + at, 4);
        at += 4;
        continue;
      }
      std::fill_n(&bytes[at / 4 * 4], 4, word);
      word.write.stamp = 0;
      word.split_time = order.now;
    }
    visit(bytes[at], shared.start + at, 1);
    ++at;
  }
}

// Null unless this host thread is inside a checked kernel. An image's constructors and destructors run outside.
extern CUDAKIT_PER_THREAD Checker* active;

}  // namespace cudakit::runtime

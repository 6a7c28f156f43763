// Checks each load and store of a kernel: its bounds, and in shared memory its races.
//
// The host compiler's -fsanitize=thread puts a call before every access, and we supply the callees.
// A clock ticks at each synchronization. Each word of shared memory remembers its last write and
// two of its reads, and an access races with one of those unless something has ordered the two.
#pragma once

#include <cstdlib>

#include "image.h"

namespace cudakit::runtime {

class Block;

enum Kind : unsigned { is_read = 0, is_write = 1, is_atomic = 2, is_volatile = 4, is_lock = 8 };

class Checker {
 public:
  // Gives the block a checker if its launch is checked, and takes it away if not.
  static void prepare(Block& block);
  explicit Checker(Block& block) : block(block) {}

  // `caller` is the return address into the kernel.
  template <size_t size, unsigned kind> void access(uintptr_t address, const void* caller);
  void access_slowly(uintptr_t address, size_t size, unsigned kind, const void* caller);

  void sync_block() { barrier_time = tick(); }
  void sync_lanes(unsigned first, unsigned lanes);
  // The running thread's accesses so far are ordered before whoever next reads a flag or takes a lock.
  void publish();
  // Gives the verdict on the running thread's last write. Call it before another thread runs.
  void settle() {
    if (!overwrite.before.empty()) judge_overwrite();
  }

  static void note_malloc(void* memory, size_t size);
  void note_free(void* memory, const void* caller);

 private:
  // A time in the high bits, then the kind, then ten bits for the thread.
  using Stamp = uint64_t;
  struct Access {
    Stamp stamp;
    const void* caller;
  };
  struct Cell {
    Access write, first_read, last_read;
  };
  struct Word : Cell {
    Stamp split_time;  // since then, each of its bytes has a cell of its own
  };
  struct Range {
    uintptr_t start, size;
  };
  struct Free {
    void operator()(void* memory) const { free(memory); }
  };

  Stamp tick() { return now += 1 << 14; }
  // Hashed, because large arrays tend to lie a power of two apart.
  Range& recent_range(uintptr_t address) { return by_page[(address >> 12) * 0x9e3779b97f4a7c15 >> 56]; }
  void start_launch();
  void check_global(uintptr_t address, size_t size, unsigned kind, const void* caller);
  void check_shared(size_t offset, size_t size, unsigned kind, const void* caller);
  void check_cell(Cell& cell, size_t offset, size_t size, Access access);
  void record_read(Cell& cell, Access access);
  bool is_ordered(Stamp earlier, Stamp later) const;
  void judge_overwrite();
  const SharedRow& shared_variable_near(size_t offset) const;
  size_t size_of(const SharedRow& row) const;
  [[noreturn]] void report_race(size_t offset, Access earlier, Access later);
  [[noreturn]] void report(Status status, const void* caller, std::string message);

  Block& block;
  Range shared;
  Stamp now = 0, launch_time, barrier_time;
  std::unique_ptr<Word[], Free> words;
  std::unique_ptr<Cell[], Free> bytes;
  size_t capacity = 0;
  Range by_page[256];  // what was last found to be allocated
  std::vector<Range> allocated;
  Stamp seen[max_block_threads][32] = {};  // until when each lane of its warp is ordered before a thread
  Stamp published[max_block_threads] = {}, acquired[max_block_threads] = {};

  // Threads may all store the same value, as in `found = true`. We are called before the store, so
  // whether it changed the value is only known later.
  struct {
    size_t offset;
    Access earlier, later;
    std::string before;  // empty when there is no verdict to give
  } overwrite;
};

}  // namespace cudakit::runtime

// PTX's numbered barriers, and its barriers in shared memory (mbarrier), which cuda::barrier is built on.
#include <cstring>

#include "block.h"

using namespace cudakit::runtime;

namespace {

// One host thread runs a whole block, so these need no atomics.
struct Barrier {
  int64_t pending : 21, expected : 21, pending_bytes : 21;
  uint64_t phase : 1;
};

}  // namespace

#pragma GCC visibility push(default)
namespace cudakit {
extern "C" {

void cudakit_named_barrier(unsigned number, unsigned threads, bool waits, Site site) {
  running->arrive(number, threads, waits, site);
}

void cudakit_mbarrier_init(void* address, unsigned count) {
  if (active)
    active->access_slowly(uintptr_t(address), sizeof(Barrier), is_write, __builtin_return_address(0));
  *static_cast<Barrier*>(address) = {count, count, 0, 0};
}

Bits cudakit_mbarrier_arrive(void* address, int count, int dropped, int expected_bytes) {
  if (active) {
    active->publish_in_block();
    active->access_slowly(uintptr_t(address), sizeof(Barrier), is_write | is_atomic,
                          __builtin_return_address(0));
  }
  Barrier& barrier = *static_cast<Barrier*>(address);
  Bits before;
  memcpy(&before, address, sizeof before);
  barrier.expected -= dropped;
  barrier.pending -= count;
  barrier.pending_bytes += expected_bytes;
  if (barrier.pending == 0 && barrier.pending_bytes == 0) {
    barrier.pending = barrier.expected;
    barrier.phase ^= 1;
  }
  return before;
}

bool cudakit_mbarrier_test(void* address, unsigned phase) {
  Barrier& barrier = *static_cast<Barrier*>(address);
  if (barrier.phase == phase % 2) running->wait(Wait::turn, {});
  if (active)
    active->access_slowly(uintptr_t(address), sizeof(Barrier), is_atomic, __builtin_return_address(0));
  bool is_over = barrier.phase != phase % 2;
  if (active && is_over) active->land_copies_of(address);
  return is_over;
}

}  // extern "C"
}  // namespace cudakit
#pragma GCC visibility pop

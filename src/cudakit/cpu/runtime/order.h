// Which accesses by the threads of one block are ordered. A clock ticks at each synchronization.
#pragma once

#include <algorithm>

#include "image.h"

namespace cudakit::runtime {

// The set bits of a mask, to loop over.
struct Lanes {
  unsigned mask;
  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  bool operator!=(Lanes other) const { return mask != other.mask; }
  unsigned operator*() const { return __builtin_ctz(mask); }
  void operator++() { mask &= mask - 1; }
};

// A time in the high bits, then five bits for the kind of access, then ten for the thread.
using Stamp = uint64_t;
constexpr unsigned kind_shift = 10, time_shift = 15;

inline unsigned thread_of(Stamp stamp) { return stamp % (1 << kind_shift); }
inline unsigned kind_of(Stamp stamp) { return stamp % (1 << time_shift) >> kind_shift; }
inline bool is_plain(unsigned kind) { return !(kind & (is_atomic | is_volatile)); }

class Order {
 public:
  Stamp stamp(unsigned thread, unsigned kind) const { return now | kind % 32 << kind_shift | thread; }

  void start_block() { block_time = barrier_time = tick(); }
  void sync_block() { barrier_time = tick(); }

  void sync_lanes(unsigned first, unsigned lanes) {
    tick();
    Stamp latest = 0;
    for (unsigned member : Lanes{lanes}) latest = std::max(latest, acquired[first + member]);
    for (unsigned member : Lanes{lanes}) acquired[first + member] = latest;
    if (lanes == ~0u) return void(warp_times[first / 32] = now);
    Stamp joined[32] = {};
    for (unsigned lane : Lanes{~lanes})
      for (unsigned member : Lanes{lanes}) joined[lane] = std::max(joined[lane], seen[first + member][lane]);
    for (unsigned member : Lanes{lanes}) joined[member] = now;
    for (unsigned member : Lanes{lanes}) std::copy_n(joined, 32, seen[first + member]);
  }

  // What the thread has done or seen so far is ordered before whoever acquires later.
  void publish(unsigned thread) {
    unsigned first = thread / 32 * 32;
    warp_published[thread / 32] = warp_times[thread / 32];
    for (unsigned lane = 0; lane < 32; ++lane)
      published[first + lane] = std::max(published[first + lane], seen[thread][lane]);
    published[thread] = tick();
  }
  void acquire(unsigned thread) { acquired[thread] = tick(); }
  bool has_acquired_since(unsigned thread, Stamp time) const { return time < acquired[thread]; }

  // Whether a barrier, a warp operation or a fence lies between an access and the thread.
  bool precedes(Stamp earlier, unsigned thread) const {
    unsigned other = thread_of(earlier);
    if (earlier < barrier_time || other == thread) return true;
    if (earlier < acquired[thread] && earlier < std::max(published[other], warp_published[other / 32]))
      return true;
    return other / 32 == thread / 32 && earlier < std::max(warp_times[other / 32], seen[thread][other % 32]);
  }

  // Whether two accesses need no order. The lanes of a warp take each volatile access together.
  static bool may_overlap(Stamp earlier, Stamp later) {
    if (!is_plain(kind_of(earlier)) && !is_plain(kind_of(later))) return true;
    return thread_of(earlier) / 32 == thread_of(later) / 32 &&
           (kind_of(earlier) | kind_of(later)) & is_volatile;
  }

  Stamp now = 0, block_time = 0, barrier_time = 0;

 private:
  Stamp tick() { return now += 1 << time_shift; }

  Stamp warp_times[max_block_threads / 32] = {};  // of each warp's last operation with all its lanes
  Stamp warp_published[max_block_threads / 32] = {};
  // seen[t][lane] is the time up to which that lane of t's warp is ordered before thread t.
  Stamp seen[max_block_threads][32] = {};
  Stamp published[max_block_threads] = {}, acquired[max_block_threads] = {};
};

}  // namespace cudakit::runtime

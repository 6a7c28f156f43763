// Waits for a stream or an event in slices, between which Python can handle Ctrl-C.
#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

#include "driver.h"

inline int64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// One slice of a wait that began at `start`. Returns the first status that is not "not ready", or that one.
inline CUresult poll_for_a_slice(CUresult (*query)(void*), void* handle, bool may_spin, int64_t start) {
  using namespace std::chrono_literals;
  const auto waited = [start] { return std::chrono::nanoseconds(nanoseconds() - start); };
  for (const auto end = waited() + 50ms;;) {
    const CUresult status = query(handle);
    if (status != CUDA_ERROR_NOT_READY) return status;
    const auto so_far = waited();
    if (so_far > end) return status;
    // Sleeping can make the wait longer by 0.2 ms, which is 1% of 20 ms.
    if (!may_spin || so_far > 20ms) {
      std::this_thread::sleep_for(100us);
    } else if (so_far > 100us) {
      std::this_thread::yield();
    }
  }
}

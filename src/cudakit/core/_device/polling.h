// Waits for a stream or an event in slices, between which Python can handle Ctrl-C. The driver's own wait cannot end early.
#pragma once

#include <chrono>
#include <thread>

#include "driver.h"

class Poller {
 public:
  // Polls for one slice. Returns the first status that is not "not ready", or that one.
  CUresult poll(CUresult (*query)(void*), void* handle, bool may_spin) const {
    using namespace std::chrono_literals;
    for (const auto end = Clock::now() + 50ms;;) {
      const CUresult status = query(handle);
      const auto now = Clock::now();
      if (status != CUDA_ERROR_NOT_READY || now > end) return status;
      // Sleeping can make the wait longer by 0.2 ms, which is 1% of 20 ms.
      if (!may_spin || now - start_ > 20ms) {
        std::this_thread::sleep_for(100us);
      } else if (now - start_ > 100us) {
        std::this_thread::yield();
      }
    }
  }

  bool has_been_long() const { return Clock::now() - start_ > std::chrono::microseconds(200); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

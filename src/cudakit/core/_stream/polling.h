// Waits for a stream or an event in slices, between which Python can handle Ctrl-C.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "cudakit/core/_native/entry.h"

class Wait {
 public:
  Wait() = default;
  Wait(void* handle, bool is_event, CUcontext context, bool must_sleep)
      : handle_(handle), is_event_(is_event), context_(context), must_sleep_(must_sleep) {}

  // The driver's own wait. Only this flushes what kernels have printed, and lets pools return freed memory.
  CUresult finish() {
    return is_event_ ? cu::cuEventSynchronize(CUevent(handle_)) : cu::cuStreamSynchronize(CUstream(handle_));
  }

  // Polls, and finishes once the work has. Returns "not ready" if the slice ends first.
  CUresult for_a_slice() {
    CUresult status = query();
    if (status == CUDA_ERROR_NOT_READY) {
      if (start_ == Clock::time_point()) begin();
      for (auto now = Clock::now(), end = now + slice; status == CUDA_ERROR_NOT_READY; now = Clock::now()) {
        if (now > end) return status;
        pause(now - start_);
        status = query();
      }
    }
    // A second call would only find the capture that the query has spoilt.
    return status >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? status : finish();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Time = std::chrono::nanoseconds;
  static constexpr Time slice = std::chrono::milliseconds(50);
  // A sleep can end 0.2 ms late, which is 1% of this.
  static constexpr Time longest_spin = std::chrono::milliseconds(20);
  static constexpr Time shortest_sleep = std::chrono::microseconds(50), longest_sleep = std::chrono::milliseconds(5);

  CUresult query() {
    return is_event_ ? cu::cuEventQuery(CUevent(handle_)) : cu::cuStreamQuery(CUstream(handle_));
  }

  void begin() {
    start_ = Clock::now();
    CUcontext current = nullptr;
    cu::cuCtxGetCurrent(&current);
    const bool pushed = current != context_ && cu::cuCtxPushCurrent(context_) == CUDA_SUCCESS;
    unsigned flags = 0;
    cu::cuCtxGetFlags(&flags);
    if (pushed) cu::cuCtxPopCurrent(&current);
    must_sleep_ |= (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
    must_yield_ = (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_YIELD;
  }

  // It yields only when told to: on a shared core, a yield gives a whole time slice away.
  void pause(Time waited) const {
    if (must_sleep_ || waited > longest_spin) {
      platform::sleep_for(std::clamp(waited / (must_sleep_ ? 8 : 200), shortest_sleep, longest_sleep));
    } else if (must_yield_) {
      std::this_thread::yield();
    }
  }

  void* handle_ = nullptr;
  bool is_event_ = false;
  CUcontext context_ = nullptr;
  bool must_sleep_ = false, must_yield_ = false;
  Clock::time_point start_;
};

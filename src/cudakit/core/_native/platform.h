// All that the compiled code of `core` and the layers above it needs from one compiler or operating system.
#pragma once

#include <chrono>
#include <cstdint>

#ifdef _MSC_VER
#include <intrin.h>

#define CUDAKIT_COLD __declspec(noinline)
#define CUDAKIT_LIKELY(condition) (condition)
#else
#define CUDAKIT_COLD __attribute__((noinline, cold))
#define CUDAKIT_LIKELY(condition) __builtin_expect(condition, 1)
#endif

#ifndef _WIN32
#include <pthread.h>

#include <thread>
#endif

namespace platform {

// Neither of these two takes 0.
#ifdef _MSC_VER
inline int trailing_zeros(uint64_t bits) {
  unsigned long index;
  _BitScanForward64(&index, bits);
  return int(index);
}

inline int bit_length(uint64_t bits) {
  unsigned long index;
  _BitScanReverse64(&index, bits);
  return int(index) + 1;
}
#else
inline int trailing_zeros(uint64_t bits) { return __builtin_ctzll(bits); }
inline int bit_length(uint64_t bits) { return 64 - __builtin_clzll(bits); }
#endif

#ifdef _WIN32
inline void after_fork_in_child(void (*)()) {}
void sleep_for(std::chrono::nanoseconds time);  // In platform.cpp, which keeps the macros of <windows.h> to itself.
#else
inline void after_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }
inline void sleep_for(std::chrono::nanoseconds time) { std::this_thread::sleep_for(time); }
#endif

}  // namespace platform

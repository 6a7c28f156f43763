// Barriers, fences, and the operations of a warp.
#pragma once

namespace cudakit {

CUDAKIT_INLINE unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
CUDAKIT_INLINE unsigned lane() { return thread_rank() % 32; }

template <class T> CUDAKIT_INLINE T shuffle(unsigned mask, T value, unsigned source_lane, Site site) {
  struct Pieces { Bits piece[(sizeof(T) + 7) / 8]; };
  Pieces pieces = bit_cast<Pieces>(value);
  for (Bits& piece : pieces.piece) piece = cudakit_shuffle(mask, piece, source_lane, site);
  return bit_cast<T>(pieces);
}

template <class T, class Operation>
CUDAKIT_INLINE T reduce_lanes(unsigned mask, T value, Operation operation, Site site) {
  Bits values[32];
  unsigned lanes = cudakit_gather(mask, bit_cast<Bits>(value), values, site);
  T result = bit_cast<T>(values[__builtin_ctz(lanes)]);
  while (lanes &= lanes - 1) result = operation(result, bit_cast<T>(values[__builtin_ctz(lanes)]));
  return result;
}

}  // namespace cudakit

CUDAKIT_INLINE void __syncthreads(CUDAKIT_SITE) { cudakit_sync_block(false, site); }
CUDAKIT_INLINE int __syncthreads_count(int vote, CUDAKIT_SITE) { return cudakit_sync_block(vote, site).yes; }
CUDAKIT_INLINE int __syncthreads_or(int vote, CUDAKIT_SITE) {
  return cudakit_sync_block(vote, site).yes != 0;
}
CUDAKIT_INLINE int __syncthreads_and(int vote, CUDAKIT_SITE) {
  return cudakit_sync_block(!vote, site).yes == 0;
}

CUDAKIT_INLINE void __barrier_sync(unsigned, CUDAKIT_SITE) { __syncthreads(site); }
CUDAKIT_INLINE void __barrier_sync_count(unsigned number, unsigned threads, CUDAKIT_SITE) {
  cudakit_named_barrier(number, threads, true, site);
}

CUDAKIT_INLINE void __threadfence() { cudakit::cudakit_fence(); }
CUDAKIT_INLINE void __threadfence_block() { cudakit::cudakit_fence(); }
CUDAKIT_INLINE void __threadfence_system() { cudakit::cudakit_fence(); }
CUDAKIT_INLINE void __threadfence_cluster() { cudakit::cudakit_fence(); }

CUDAKIT_INLINE void __syncwarp(unsigned mask = ~0u, CUDAKIT_SITE) { cudakit_sync_warp(mask, false, site); }
CUDAKIT_INLINE unsigned __activemask(CUDAKIT_SITE) { return cudakit_active_lanes(site); }
CUDAKIT_INLINE unsigned __ballot_sync(unsigned mask, int vote, CUDAKIT_SITE) {
  return cudakit_sync_warp(mask, vote, site).yes;
}
CUDAKIT_INLINE int __any_sync(unsigned mask, int vote, CUDAKIT_SITE) {
  return __ballot_sync(mask, vote, site) != 0;
}
CUDAKIT_INLINE int __all_sync(unsigned mask, int vote, CUDAKIT_SITE) {
  return __ballot_sync(mask, !vote, site) == 0;
}
CUDAKIT_INLINE int __uni_sync(unsigned mask, int vote, CUDAKIT_SITE) {
  cudakit::Votes votes = cudakit_sync_warp(mask, vote, site);
  return votes.yes == 0 || votes.yes == votes.voters;
}

// `lane` is the caller, and `first` the first lane of its segment of `width` lanes.
#define CUDAKIT_SHUFFLE(name, source)                                                                     \
  template <class T> CUDAKIT_INLINE T name(unsigned mask, T value, int n, int width = 32, CUDAKIT_SITE) { \
    int lane = cudakit::lane(), first = lane & -width;                                                    \
    n &= 31;                                                                                              \
    return cudakit::shuffle(mask, value, source, site);                                                   \
  }
CUDAKIT_SHUFFLE(__shfl_sync, first + (n & (width - 1)))
CUDAKIT_SHUFFLE(__shfl_up_sync, lane - n >= first ? lane - n : lane)
CUDAKIT_SHUFFLE(__shfl_down_sync, lane + n < first + width ? lane + n : lane)
CUDAKIT_SHUFFLE(__shfl_xor_sync, (lane ^ n) < first + width ? lane ^ n : lane)

template <class T> CUDAKIT_INLINE unsigned __match_any_sync(unsigned mask, T value, CUDAKIT_SITE) {
  cudakit::Bits values[32], mine = cudakit::bit_cast<cudakit::Bits>(value);
  unsigned lanes = cudakit_gather(mask, mine, values, site), same = 0;
  for (unsigned lane = 0; lane < 32; ++lane) same |= unsigned(values[lane] == mine) << lane;
  return same & lanes;
}
template <class T>
CUDAKIT_INLINE unsigned __match_all_sync(unsigned mask, T value, int* all_match, CUDAKIT_SITE) {
  unsigned same = __match_any_sync(mask, value, site);
  *all_match = same == __ballot_sync(mask, true, site);
  return *all_match ? same : 0;
}

#define CUDAKIT_REDUCE(name, T, result)                                               \
  CUDAKIT_INLINE T __reduce_##name##_sync(unsigned mask, T value, CUDAKIT_SITE) {     \
    return cudakit::reduce_lanes(mask, value, [](T a, T b) { return result; }, site); \
  }
CUDAKIT_REDUCE(add, int, a + b)
CUDAKIT_REDUCE(min, int, a < b ? a : b)
CUDAKIT_REDUCE(max, int, a > b ? a : b)
CUDAKIT_REDUCE(add, unsigned, a + b)
CUDAKIT_REDUCE(min, unsigned, a < b ? a : b)
CUDAKIT_REDUCE(max, unsigned, a > b ? a : b)
CUDAKIT_REDUCE(and, unsigned, a & b)
CUDAKIT_REDUCE(or, unsigned, a | b)
CUDAKIT_REDUCE(xor, unsigned, a ^ b)

// The clock ticks once a nanosecond.
CUDAKIT_INLINE long long clock64() { return cudakit::cudakit_nanoseconds(); }
extern "C" clock_t clock() noexcept asm("cudakit_nanoseconds");
CUDAKIT_INLINE void __nanosleep(unsigned nanoseconds) {
  long long end = clock64() + (nanoseconds < 1'000'000 ? nanoseconds : 1'000'000);
  do cudakit::cudakit_relax();
  while (clock64() < end);
}

[[noreturn]] CUDAKIT_INLINE void __trap(CUDAKIT_SITE) { cudakit_trap(site); }
[[noreturn]] CUDAKIT_INLINE void __brkpt(CUDAKIT_SITE) { cudakit_trap(site); }

// The atomic functions. Blocks run on different cores, so these are the host's real atomics.
#pragma once

namespace cudakit {

template <Size size> struct Unsigned;
template <> struct Unsigned<1> { using type = unsigned char; };
template <> struct Unsigned<2> { using type = unsigned short; };
template <> struct Unsigned<4> { using type = unsigned; };
template <> struct Unsigned<8> { using type = Bits; };

template <class Word> CUDAKIT_UNCHECKED inline Word load_word(Word* address) {
  return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}
template <class Word> CUDAKIT_UNCHECKED inline Word swap_word(Word* address, Word expected, Word desired) {
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return expected;
}

template <unsigned kind, class T, class Change> CUDAKIT_INLINE T update(T* address, Change change) {
  using Word = typename Unsigned<sizeof(T)>::type;
#ifdef CUDAKIT_CHECKED
  cudakit_announce(address, sizeof(T), is_write | is_atomic | kind);
#endif
  Word* word = reinterpret_cast<Word*>(address);
  for (Word old = load_word(word);;) {
    Word changed = bit_cast<Word>(T(change(bit_cast<T>(old))));
    Word found = swap_word(word, old, changed);
    if (found == old) {
      if (changed == old) cudakit_relax();  // a failed lock or a polled flag
      return bit_cast<T>(old);
    }
    old = found;
  }
}

// Vectors are atomic member by member.
template <class T> CUDAKIT_INLINE T add(T* address, T value) {
  return update<0>(address, [=](T old) { return old + value; });
}
CUDAKIT_INLINE float2 add(float2* to, float2 v) { return {add(&to->x, v.x), add(&to->y, v.y)}; }
CUDAKIT_INLINE float4 add(float4* to, float4 v) {
  return {add(&to->x, v.x), add(&to->y, v.y), add(&to->z, v.z), add(&to->w, v.w)};
}

// As on a GPU, most operations take integers only. People write their own atomicMax for floats.
template <class T> using IfInteger = If<sizeof(T() & T()) == sizeof(T)>;

}  // namespace cudakit

#define CUDAKIT_SCOPES(define, name, ...) \
  define(name, __VA_ARGS__) define(name##_block, __VA_ARGS__) define(name##_system, __VA_ARGS__)
#define CUDAKIT_ATOMIC(name, kind, result)                                                                  \
  template <class T, cudakit::IfInteger<T> = 0> CUDAKIT_INLINE T name(T* address, cudakit::Same<T> value) { \
    return cudakit::update<kind>(address, [=](T old) { return result; });                                   \
  }
#define CUDAKIT_ATOMIC_ADD(name, ...)                                            \
  template <class T> CUDAKIT_INLINE T name(T* address, cudakit::Same<T> value) { \
    return cudakit::add(address, value);                                         \
  }
#define CUDAKIT_ATOMIC_EXCHANGE(name, ...)                                                              \
  template <class T> CUDAKIT_INLINE T name(T* address, cudakit::Same<T> value) {                        \
    return cudakit::update<cudakit::is_lock | cudakit::is_exchange>(address, [=](T) { return value; }); \
  }
#define CUDAKIT_ATOMIC_CAS(name, ...)                                                                        \
  template <class T, class = decltype(T() & T())>                                                            \
  CUDAKIT_INLINE T name(T* address, cudakit::Same<T> expected, cudakit::Same<T> value) {                     \
    return cudakit::update<cudakit::is_lock>(address, [=](T old) { return old == expected ? value : old; }); \
  }

CUDAKIT_SCOPES(CUDAKIT_ATOMIC_ADD, atomicAdd, )
CUDAKIT_SCOPES(CUDAKIT_ATOMIC_EXCHANGE, atomicExch, )
CUDAKIT_SCOPES(CUDAKIT_ATOMIC_CAS, atomicCAS, )
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicSub, 0, old - value)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicMin, cudakit::is_monotone, value < old ? value : old)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicMax, cudakit::is_monotone, value > old ? value : old)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicAnd, cudakit::is_monotone, old & value)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicOr, cudakit::is_monotone, old | value)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicXor, 0, old ^ value)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicInc, 0, old >= value ? 0 : old + 1)
CUDAKIT_SCOPES(CUDAKIT_ATOMIC, atomicDec, 0, old == 0 || old > value ? value : old - 1)

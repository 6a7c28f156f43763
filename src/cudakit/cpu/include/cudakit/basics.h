// The macros and type traits that all our headers use.
#pragma once

#include "runtime.h"

// Inlined code is reported at the user's line.
#ifdef __clang__
#define CUDAKIT_INLINE inline __attribute__((always_inline, nodebug))
#else
#define CUDAKIT_INLINE inline __attribute__((always_inline))
#endif
#define CUDAKIT_INLINE_LAMBDA __attribute__((always_inline))
#define CUDAKIT_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))

namespace cudakit {

template <bool> struct Enable {};
template <> struct Enable<true> { using type = int; };
template <bool condition> using If = typename Enable<condition>::type;
template <class T> struct Identity { using type = T; };
template <class T> using Same = typename Identity<T>::type;  // keeps an argument out of deduction

template <class T> T copy_of(const volatile T&);  // for decltype
template <class T, class = int> constexpr bool is_integer = false;
template <class T> constexpr bool is_integer<T, If<!__is_class(T) && sizeof(T() % 2) != 0>> = true;

template <class To, class From> CUDAKIT_INLINE To bit_cast(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// Values that are loaded or stored in one access, which must be aligned to their whole size.
template <class T, int count> struct alignas(sizeof(T) * count) Pack { T items[count]; };

}  // namespace cudakit

// Conversions between numbers, as a GPU makes them. A double holds the sums and products of the 16-bit
// and 8-bit floating types, so their arithmetic is done there and rounded once.
#pragma once

#include "basics.h"

namespace cudakit {

CUDAKIT_INLINE double round_to_whole(double x, Rounding mode) {
  if (mode == rn) return __builtin_rint(x);
  return mode == rz ? __builtin_trunc(x) : mode == ru ? __builtin_ceil(x) : __builtin_floor(x);
}

// Saturates. NaN gives 0, or only the top bit where a 64-bit type is involved.
template <class To, class From> CUDAKIT_INLINE To to_integer(From from, Rounding mode) {
  constexpr To top = To(To(1) << (8 * sizeof(To) - 1)), low = top < 0 ? top : 0, high = To(~low);
  double x = round_to_whole(from, mode);
  if (x != x) return sizeof(To) == 8 || sizeof(From) == 8 ? top : 0;
  return x <= low ? low : x >= double(high) ? high : To(x);
}

template <class To, class From> CUDAKIT_INLINE To clamp_to(From x) {
  constexpr To top = To(To(1) << (8 * sizeof(To) - 1)), low = top < 0 ? top : 0, high = To(~low);
  return __int128(x) < low ? low : __int128(x) > high ? high : To(x);
}

// NaN loses to any number, and -0 is below +0.
template <class T> CUDAKIT_INLINE T larger(T a, T b) {
  return a > b || b != b || (a == b && !__builtin_signbit(a)) ? a : b;
}
template <class T> CUDAKIT_INLINE T smaller(T a, T b) {
  return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}

// A long double holds every source value exactly, on both hosts.
template <class To> CUDAKIT_INLINE To to_floating(long double exact, Rounding mode) {
  To nearest = To(exact);
  bool is_up = mode == ru || (mode == rz && exact < 0);
  if (mode == rn || !(is_up ? nearest < exact : nearest > exact)) return nearest;
  return sizeof(To) == 4 ? __builtin_nextafterf(nearest, is_up ? __builtin_inff() : -__builtin_inff())
                         : __builtin_nextafter(nearest, is_up ? __builtin_inf() : -__builtin_inf());
}

// Converts to a double that rounds to a narrow type as `x` would. An integer's lost bits set a sticky bit.
template <class T> CUDAKIT_INLINE double for_narrowing(T x) {
  if constexpr (sizeof(T) == 8 && !__is_same(T, double))
    if (__builtin_fabs(double(x)) >= 0x1p53 && x & 0x7ff) return (x | 0x800) >> 11 << 11;
  return double(x);
}

// The same for the exact sum of two doubles, by rounding to odd.
CUDAKIT_INLINE double for_narrowing(double a, double b) {
  double sum = a + b, lost = (a - (sum - (sum - a))) + (b - (sum - a));
  if (lost == 0 || lost != lost || bit_cast<Bits>(sum) & 1) return sum;
  return bit_cast<double>(bit_cast<Bits>(sum) + ((lost > 0) == (sum > 0) ? 1 : -1));
}

// Rounds to a floating-point format with `bits` bits, of which `fraction_bits` are the mantissa, and returns
// the encoding. `largest` is the encoding of its largest finite value.
template <int bits, int fraction_bits> inline unsigned narrow_to(double x, Rounding mode, unsigned largest) {
  constexpr int bias = (1 << (bits - 2 - fraction_bits)) - 1;
  if (x != x) return (1 << (bits - 1)) - 1;
  Bits wide = bit_cast<Bits>(x);
  int sign = wide >> 63 << (bits - 1), exponent = int(wide >> 52 & 0x7ff) - 1023;
  if (exponent == 1024) return sign | (largest + 1);
  exponent = exponent < 1 - bias ? 1 - bias : exponent > bias + 2 ? bias + 2 : exponent;
  // Counted in units of the last place, a carry runs into the exponent just as it should.
  double units = x * bit_cast<double>(Bits(1023 + fraction_bits - exponent) << 52);
  double magnitude = ((exponent + bias - 1) << fraction_bits) + __builtin_fabs(round_to_whole(units, mode));
  if (magnitude <= largest) return sign | unsigned(magnitude);
  return sign | (largest + (mode == rn || mode == (sign ? rd : ru)));
}

template <int fraction_bits> CUDAKIT_INLINE unsigned short narrow(double x, Rounding mode) {
  return narrow_to<16, fraction_bits>(x, mode, (0x7fff >> fraction_bits << fraction_bits) - 1);
}

template <int fraction_bits> inline float widen(unsigned short bits) {
  if (fraction_bits == 7) return bit_cast<float>(unsigned(bits) << 16);
  unsigned magnitude = bits & 0x7fff;
  unsigned rebias = magnitude < 0x7c00 ? 0x38000000 : 0x70000000;  // the second is for infinity and NaN
  float x = magnitude < 0x400 ? magnitude * 0x1p-24f : bit_cast<float>((magnitude << 13) + rebias);
  return bits >> 15 ? -x : x;
}

CUDAKIT_INLINE float widen_e4m3(unsigned char bits) {
  return (bits & 0x7f) == 0x7f ? __builtin_nanf("")
                               : 256 * widen<10>((bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

// Ties go away from zero.
CUDAKIT_INLINE float to_tf32(float x) {
  return bit_cast<float>((bit_cast<unsigned>(x) + (__builtin_isfinite(x) ? 0x1000 : 0)) & 0xffffe000);
}

template <class Half, class From> CUDAKIT_INLINE Half to_half(From x, Rounding mode) {
  return bit_cast<Half>(narrow<Half::fraction_bits>(for_narrowing(x), mode));
}

// The operations are those of cudakit_round_directed.
template <class T>
CUDAKIT_INLINE T rounded(Rounding mode, char operation, T a, Same<T> b = 0, Same<T> c = 0) {
  if (mode != rn) return cudakit_round_directed(operation, mode, sizeof(T) == 4, a, b, c);
  if (operation == 's') return __builtin_sqrt(a);
  if (operation == 'f') return sizeof(T) == 4 ? __builtin_fmaf(a, b, c) : __builtin_fma(a, b, c);
  return operation == '+' ? a + b : operation == '*' ? a * b : a / b;
}

}  // namespace cudakit

// Conversions of the 16-bit floating types. A double holds their sums and products, so arithmetic
// is done there and rounded once.
#pragma once

namespace cudakit {

template <int fraction_bits> inline unsigned short narrow(double x, Rounding mode) {
  constexpr int bias = (1 << (14 - fraction_bits)) - 1, infinity = 0x7fff >> fraction_bits << fraction_bits;
  if (x != x) return 0x7fff;
  Bits bits = bit_cast<Bits>(x);
  int sign = bits >> 63 << 15, exponent = int(bits >> 52 & 0x7ff) - 1023;
  if (exponent == 1024) return sign | infinity;
  if (exponent < 1 - bias) exponent = 1 - bias;
  if (exponent > bias) return sign | (mode == rn || mode == (sign ? rd : ru) ? infinity : infinity - 1);
  // Counted in units of the last place, a carry runs into the exponent just as it should.
  double units = x * bit_cast<double>(Bits(1023 + fraction_bits - exponent) << 52);
  return sign | (((exponent + bias - 1) << fraction_bits) + int(fabs(round_to_whole(units, mode))));
}

template <int fraction_bits> inline float widen(unsigned short bits) {
  if (fraction_bits == 7) return bit_cast<float>(unsigned(bits) << 16);
  unsigned magnitude = bits & 0x7fff;
  unsigned rebias = magnitude < 0x7c00 ? 0x38000000 : 0x70000000;  // the second is for infinity and NaN
  float x = magnitude < 0x400 ? magnitude * 0x1p-24f : bit_cast<float>((magnitude << 13) + rebias);
  return bits >> 15 ? -x : x;
}

template <class Half> CUDAKIT_INLINE Half to_half(double x, Rounding mode) {
  return bit_cast<Half>(narrow<Half::fraction_bits>(x, mode));
}

}  // namespace cudakit

// What inline PTX is translated into (_ptx/instructions.py). Every register is 64 bits here.
#pragma once
#pragma GCC system_header

namespace cudakit::ptx {

template <class T> CUDAKIT_INLINE Bits in(T value) {
  if constexpr (is_integer<T>) return value;  // with its sign, since a constant may meet a wider instruction
  else return bit_cast<Bits>(value);
}
template <class T> CUDAKIT_INLINE void out(T& target, Bits bits) {
  target = bit_cast<decltype(copy_of(target))>(bits);
}

CUDAKIT_INLINE float f32(Bits bits) { return bit_cast<float>(bits); }
CUDAKIT_INLINE float tf32(Bits bits) { return f32(bits); }
CUDAKIT_INLINE double f64(Bits bits) { return bit_cast<double>(bits); }
CUDAKIT_INLINE double f16(Bits bits) { return widen<10>(bits); }
CUDAKIT_INLINE double bf16(Bits bits) { return widen<7>(bits); }
CUDAKIT_INLINE double e4m3(Bits bits) { return widen_e4m3(bits); }
CUDAKIT_INLINE double e5m2(Bits bits) { return widen<10>(bits << 8); }

template <class T> CUDAKIT_INLINE Bits to_f32(T x, Rounding mode) {
  return x != x ? 0x7fffffff : in(mode == rn ? float(x) : to_floating<float>(x, mode));
}
template <class T> CUDAKIT_INLINE Bits to_f64(T x, Rounding mode) {
  return in(mode == rn ? double(x) : to_floating<double>(x, mode));
}
template <class T> CUDAKIT_INLINE Bits to_f16(T x, Rounding mode) {
  return narrow<10>(for_narrowing(x), mode);
}
template <class T> CUDAKIT_INLINE Bits to_bf16(T x, Rounding mode) {
  return narrow<7>(for_narrowing(x), mode);
}
CUDAKIT_INLINE Bits to_tf32(float x, Rounding mode) { return narrow_to<19, 10>(x, mode, 0x3fbff) << 13; }
CUDAKIT_INLINE Bits to_e4m3(double x, Rounding mode) { return narrow_to<8, 3>(x, mode, 0x7e); }
CUDAKIT_INLINE Bits to_e5m2(double x, Rounding mode) { return narrow_to<8, 2>(x, mode, 0x7b); }

template <class T> CUDAKIT_INLINE T flush(T x, double least) { return fabs(x) < least ? x * 0 : x; }
template <class T> CUDAKIT_INLINE T saturate(T x) { return x > 1 ? 1 : x > 0 ? x : 0; }
template <class T> CUDAKIT_INLINE T rectify(T x) { return x <= 0 ? 0 : x; }
template <class T> CUDAKIT_INLINE T limit(T x, double largest) {
  return fabs(x) > largest ? copysign(largest, x) : x;
}

CUDAKIT_INLINE Bits low_bits(unsigned count) { return count < 64 ? (Bits(1) << count) - 1 : ~Bits(0); }

template <class T> inline T extract_bits(T a, unsigned first, unsigned count) {
  constexpr unsigned size = 8 * sizeof(T);
  if (size == 32) first &= 255, count &= 255;
  if (!count) return 0;
  T shifted = first < size ? a >> first : a >> (size - 1) >> 1;
  return count < size ? T(Bits(shifted) << (size - count)) >> (size - count) : shifted;
}

template <class T> inline T insert_bits(T field, T whole, unsigned first, unsigned count) {
  if (sizeof(T) == 4) first &= 255, count &= 255;
  return first < 64 ? (whole & ~(low_bits(count) << first)) | (field & low_bits(count)) << first : whole;
}

template <class T> inline unsigned find_bit(T a, bool counts_from_top) {
  int place = 63 - __clzll(a < 0 ? ~a : a);
  return place >= 0 && counts_from_top ? 8 * sizeof(T) - 1 - place : place;
}

CUDAKIT_INLINE unsigned look_up(unsigned a, unsigned b, unsigned c, unsigned table) {
  auto pick = [](unsigned by, unsigned one, unsigned zero) { return (by & one) | (~by & zero); };
  auto by_c = [&](int row) { return pick(c, -(table >> (row + 1) & 1), -(table >> row & 1)); };
  return pick(a, pick(b, by_c(6), by_c(4)), pick(b, by_c(2), by_c(0)));
}

// A selector with its top bit set spreads the byte's sign.
inline unsigned permute(unsigned a, unsigned b, unsigned selectors) {
  unsigned result = __byte_perm(a, b, selectors);
  for (int i = 0; i < 4; ++i)
    if (selectors >> 4 * i & 8)
      result = (result & ~(255u << 8 * i)) | (result >> 8 * i & 128 ? 255u << 8 * i : 0);
  return result;
}

// Subtraction adds the complement, so its carry is the opposite of a borrow.
template <class T> inline T add_carrying(T a, T b, int carry_in, bool sets_carry) {
  bool carry = cudakit_swap_carry(false);
  unsigned __int128 sum = (unsigned __int128)(a & low_bits(8 * sizeof(T))) + (b & low_bits(8 * sizeof(T)));
  sum += carry_in < 0 ? carry : carry_in;
  cudakit_swap_carry(sets_carry ? sum >> 8 * sizeof(T) : carry);
  return T(sum);
}

// Multiplies the parts of a, which have `size` bytes, by the bytes of b from `first` on.
template <int size, int first, class A, class B> inline int dot(A a, B b) {
  int sum = 0;
  for (int i = 0; i < 4 / size; ++i)
    sum += extract_bits(a, 8 * size * i, 8 * size) * extract_bits(b, 8 * (first + i), 8);
  return sum;
}

// The lane that shfl reads from, or -1 if that is out of range.
inline int source_lane(char mode, unsigned b, unsigned c) {
  int own = lane(), n = b & 31, segment = c >> 8 & 31, limit = (own & segment) | (c & 31 & ~segment);
  int source = mode == 'u'   ? own - n
               : mode == 'd' ? own + n
               : mode == 'b' ? own ^ n
                             : (own & segment) | (n & ~segment);
  return (mode == 'u' ? source >= limit : source <= limit) ? source : -1;
}

// ldmatrix and stmatrix. Eight lanes give the rows of each 8 by 8 matrix of 16-bit elements.
template <bool stores>
CUDAKIT_INLINE void move_matrices(void* row, unsigned* registers, int count, bool is_transposed, Site site) {
  Bits rows[32];
  int own = lane();
  if (own < 8 * count) cudakit_check_alignment(row, 16);
  cudakit_gather(~0u, Bits(row), rows, site);
  auto* halves = reinterpret_cast<unsigned short*>(registers);
  for (int i = 0; i < count; ++i) {
    if (!is_transposed) {
      unsigned& pair = reinterpret_cast<unsigned*>(rows[8 * i + own / 4])[own % 4];
      stores ? pair = registers[i] : registers[i] = pair;
    }
    for (int j = 0; is_transposed && j < 2; ++j) {
      unsigned short& element = reinterpret_cast<unsigned short*>(rows[8 * i + own % 4 * 2 + j])[own / 4];
      stores ? element = halves[2 * i + j] : halves[2 * i + j] = element;
    }
  }
  __syncwarp(~0u, site);
}

CUDAKIT_INLINE unsigned transpose_matrix(unsigned pair, Site site) {
  Bits pairs[32];
  cudakit_gather(~0u, pair, pairs, site);
  unsigned first = lane() % 4 * 8 + lane() / 8, shift = lane() / 4 % 2 * 16;
  return (pairs[first] >> shift & 0xffff) | pairs[first + 4] >> shift << 16;
}

}  // namespace cudakit::ptx

// Integer intrinsics and conversions.
#pragma once

CUDAKIT_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
CUDAKIT_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
CUDAKIT_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
CUDAKIT_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
CUDAKIT_INLINE int __ffs(int x) { return __builtin_ffs(x); }
CUDAKIT_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }
CUDAKIT_INLINE unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
CUDAKIT_INLINE unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

CUDAKIT_INLINE int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
CUDAKIT_INLINE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
CUDAKIT_INLINE int __mulhi(int a, int b) { return (long long)a * b >> 32; }
CUDAKIT_INLINE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
CUDAKIT_INLINE long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
CUDAKIT_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
CUDAKIT_INLINE int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
CUDAKIT_INLINE int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
CUDAKIT_INLINE unsigned __uhadd(unsigned a, unsigned b) { return ((long long)a + b) >> 1; }
CUDAKIT_INLINE unsigned __urhadd(unsigned a, unsigned b) { return ((long long)a + b + 1) >> 1; }
CUDAKIT_INLINE unsigned __sad(int a, int b, unsigned c) { return (a > b ? a - b : b - a) + c; }
CUDAKIT_INLINE unsigned __usad(unsigned a, unsigned b, unsigned c) { return (a > b ? a - b : b - a) + c; }

namespace cudakit {
CUDAKIT_INLINE Bits join(unsigned low, unsigned high) { return Bits(high) << 32 | low; }
}
CUDAKIT_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
  return cudakit::join(low, high) << (n & 31) >> 32;
}
CUDAKIT_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
  return cudakit::join(low, high) >> (n & 31);
}
CUDAKIT_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned n) {
  return n < 32 ? __funnelshift_l(low, high, n) : low;
}
CUDAKIT_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned n) {
  return n < 32 ? __funnelshift_r(low, high, n) : high;
}
CUDAKIT_INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= (cudakit::join(low, high) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}
// The place of the set bit that is `offset` set bits from `base`, counting that one.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (!offset) return mask >> base & 1 ? base : ~0u;
  for (int step = offset > 0 ? 1 : -1; base < 32; base += step)
    if (mask >> base & 1 && !(offset -= step)) return base;
  return ~0u;
}
CUDAKIT_INLINE unsigned short __nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
CUDAKIT_INLINE unsigned __nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
CUDAKIT_INLINE unsigned long long __nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

#define CUDAKIT_HALF_DOT_PRODUCT(name, first, second, T, Halves, Bytes)                        \
  CUDAKIT_INLINE T name(Halves a, Bytes b, T c) { return c + a.x * b.first + a.y * b.second; } \
  CUDAKIT_INLINE T name(T a, T b, T c) {                                                       \
    return name(cudakit::bit_cast<Halves>(a), cudakit::bit_cast<Bytes>(b), c);                 \
  }
#define CUDAKIT_DOT_PRODUCT(T, Halves, Bytes)                                   \
  CUDAKIT_HALF_DOT_PRODUCT(__dp2a_lo, x, y, T, Halves, Bytes)                   \
  CUDAKIT_HALF_DOT_PRODUCT(__dp2a_hi, z, w, T, Halves, Bytes)                   \
  CUDAKIT_INLINE T __dp4a(Bytes a, Bytes b, T c) {                              \
    return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;                   \
  }                                                                             \
  CUDAKIT_INLINE T __dp4a(T a, T b, T c) {                                      \
    return __dp4a(cudakit::bit_cast<Bytes>(a), cudakit::bit_cast<Bytes>(b), c); \
  }
CUDAKIT_DOT_PRODUCT(int, short2, char4)
CUDAKIT_DOT_PRODUCT(unsigned, ushort2, uchar4)

#define CUDAKIT_BIT_CAST(name, To, From) CUDAKIT_INLINE To name(From x) { return cudakit::bit_cast<To>(x); }
CUDAKIT_BIT_CAST(__float_as_int, int, float)
CUDAKIT_BIT_CAST(__float_as_uint, unsigned, float)
CUDAKIT_BIT_CAST(__int_as_float, float, int)
CUDAKIT_BIT_CAST(__uint_as_float, float, unsigned)
CUDAKIT_BIT_CAST(__double_as_longlong, long long, double)
CUDAKIT_BIT_CAST(__longlong_as_double, double, long long)
CUDAKIT_BIT_CAST(__double2loint, int, double)
CUDAKIT_INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
CUDAKIT_INLINE double __hiloint2double(int high, int low) {
  return __longlong_as_double(cudakit::join(low, high));
}

#define CUDAKIT_CONVERSION(name, mode, convert, To, From) \
  CUDAKIT_INLINE To name##_##mode(From x) { return cudakit::convert<To>(x, cudakit::mode); }
#define CUDAKIT_ROUNDINGS(name, ...)                                                  \
  CUDAKIT_CONVERSION(name, rn, __VA_ARGS__) CUDAKIT_CONVERSION(name, rz, __VA_ARGS__) \
  CUDAKIT_CONVERSION(name, ru, __VA_ARGS__) CUDAKIT_CONVERSION(name, rd, __VA_ARGS__)
#define CUDAKIT_CONVERSIONS(name, T)                         \
  CUDAKIT_ROUNDINGS(__float2##name, to_integer, T, float)    \
  CUDAKIT_ROUNDINGS(__double2##name, to_integer, T, double)  \
  CUDAKIT_ROUNDINGS(__##name##2float, to_floating, float, T) \
  CUDAKIT_ROUNDINGS(__##name##2double, to_floating, double, T)
CUDAKIT_CONVERSIONS(int, int)
CUDAKIT_CONVERSIONS(uint, unsigned)
CUDAKIT_CONVERSIONS(ll, long long)
CUDAKIT_CONVERSIONS(ull, unsigned long long)
CUDAKIT_ROUNDINGS(__double2float, to_floating, float, double)

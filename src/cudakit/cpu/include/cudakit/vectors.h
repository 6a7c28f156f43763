// The vector types, with the sizes and alignments that they have on a GPU.
#pragma once

#define CUDAKIT_VECTORS(name, T)                                                       \
  struct name##1 { T x; };                                                             \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                 \
  struct name##3 { T x, y, z; };                                                       \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };      \
  CUDAKIT_INLINE constexpr name##1 make_##name##1(T x) { return {x}; }                 \
  CUDAKIT_INLINE constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  CUDAKIT_INLINE constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  CUDAKIT_INLINE constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
#define CUDAKIT_ALIGNED_VECTOR(name, T, bytes)                  \
  struct __align__(bytes) name##4_##bytes##a { T x, y, z, w; }; \
  CUDAKIT_INLINE constexpr name##4_##bytes##a make_##name##4_##bytes##a(T x, T y, T z, T w) { return {x, y, z, w}; }
#define CUDAKIT_WIDE_VECTORS(name, T) \
  CUDAKIT_VECTORS(name, T) CUDAKIT_ALIGNED_VECTOR(name, T, 16) CUDAKIT_ALIGNED_VECTOR(name, T, 32)

CUDAKIT_VECTORS(char, signed char)
CUDAKIT_VECTORS(uchar, unsigned char)
CUDAKIT_VECTORS(short, short)
CUDAKIT_VECTORS(ushort, unsigned short)
CUDAKIT_VECTORS(int, int)
CUDAKIT_VECTORS(uint, unsigned)
CUDAKIT_VECTORS(float, float)
CUDAKIT_WIDE_VECTORS(long, long)
CUDAKIT_WIDE_VECTORS(ulong, unsigned long)
CUDAKIT_WIDE_VECTORS(longlong, long long)
CUDAKIT_WIDE_VECTORS(ulonglong, unsigned long long)
CUDAKIT_WIDE_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

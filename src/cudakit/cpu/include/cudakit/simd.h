// The intrinsics that work on the bytes or halves of a word, and those for dynamic programming.
#pragma once
#pragma GCC system_header

namespace cudakit {

template <class T, class Operation>
inline unsigned each_part(unsigned a, unsigned b, unsigned c, Operation operation) {
  unsigned result = 0;
  for (int shift = 0; shift < 32; shift += 8 * sizeof(T))
    result |= bit_cast<unsigned>(T(operation(T(a >> shift), T(b >> shift), T(c >> shift)))) << shift;
  return result;
}

}  // namespace cudakit

// Templates, so that only those in use are compiled.
#define CUDAKIT_PARTS(T, result, ...) cudakit::each_part<T>(__VA_ARGS__, [](T a, T b, T c) { return result; })
#define CUDAKIT_SIMD_1(name, Part, result) \
  template <class T = Part> unsigned name(unsigned a) { return CUDAKIT_PARTS(T, result, a, 0, 0); }
#define CUDAKIT_SIMD_2(name, Part, result) \
  template <class T = Part> unsigned name(unsigned a, unsigned b) { return CUDAKIT_PARTS(T, result, a, b, 0); }
#define CUDAKIT_SIMD_3(name, Part, result)                                      \
  template <class T = Part> unsigned name(unsigned a, unsigned b, unsigned c) { \
    return CUDAKIT_PARTS(T, result, a, b, c);                                   \
  }
#define CUDAKIT_SIMD_TEST(name, T, op) \
  CUDAKIT_SIMD_2(__vcmp##name, T, -(a op b)) CUDAKIT_SIMD_2(__vset##name, T, a op b)
#define CUDAKIT_SIMD_OF_SIGN(s, n, Part)                                                      \
  CUDAKIT_SIMD_2(__vabsdiff##s##n, Part, abs(a - b))                                          \
  CUDAKIT_SIMD_2(__vavg##s##n, Part, (a + b + (a + b >= 0)) >> 1)                             \
  CUDAKIT_SIMD_2(__vmax##s##n, Part, max(a, b)) CUDAKIT_SIMD_2(__vmin##s##n, Part, min(a, b)) \
  CUDAKIT_SIMD_TEST(ge##s##n, Part, >=) CUDAKIT_SIMD_TEST(gt##s##n, Part, >)                  \
  CUDAKIT_SIMD_TEST(le##s##n, Part, <=) CUDAKIT_SIMD_TEST(lt##s##n, Part, <)                  \
  template <class T = Part> unsigned __vsad##s##n(unsigned a, unsigned b) {                   \
    unsigned parts = __vabsdiff##s##n<T>(a, b);                                               \
    return n == 4 ? __dp4a(parts, 0x01010101u, 0u) : (parts >> 16) + (parts & 0xffff);        \
  }
#define CUDAKIT_SIMD(n, S, U)                                                                       \
  CUDAKIT_SIMD_OF_SIGN(s, n, S) CUDAKIT_SIMD_OF_SIGN(u, n, U)                                       \
  CUDAKIT_SIMD_1(__vabs##n, S, abs(a)) CUDAKIT_SIMD_1(__vabsss##n, S, cudakit::clamp_to<T>(abs(a))) \
  CUDAKIT_SIMD_1(__vneg##n, S, -a) CUDAKIT_SIMD_1(__vnegss##n, S, cudakit::clamp_to<T>(-a))         \
  CUDAKIT_SIMD_2(__vadd##n, U, a + b) CUDAKIT_SIMD_2(__vsub##n, U, a - b)                           \
  CUDAKIT_SIMD_2(__vaddss##n, S, cudakit::clamp_to<T>(a + b))                                       \
  CUDAKIT_SIMD_2(__vaddus##n, U, cudakit::clamp_to<T>(a + b))                                       \
  CUDAKIT_SIMD_2(__vsubss##n, S, cudakit::clamp_to<T>(a - b))                                       \
  CUDAKIT_SIMD_2(__vsubus##n, U, cudakit::clamp_to<T>(a - b))                                       \
  CUDAKIT_SIMD_2(__vhaddu##n, U, (a + b) >> 1)                                                      \
  CUDAKIT_SIMD_TEST(eq##n, U, ==) CUDAKIT_SIMD_TEST(ne##n, U, !=)
CUDAKIT_SIMD(2, short, unsigned short)
CUDAKIT_SIMD(4, signed char, unsigned char)

#define CUDAKIT_DPX_WORD(pick, op, name, T)                                    \
  inline T __vi##pick##3_##name(T a, T b, T c) { return pick(pick(a, b), c); } \
  inline T __viadd##pick##_##name(T a, T b, T c) { return pick(a + b, c); }    \
  inline T __vib##pick##_##name(T a, T b, bool* is_a) { return (*is_a = a op b) ? a : b; }
#define CUDAKIT_DPX_PAIR(pick, op, name, Part)                                                             \
  CUDAKIT_SIMD_3(__vi##pick##3_##name, Part, pick(pick(a, b), c))                                          \
  CUDAKIT_SIMD_3(__viadd##pick##_##name, Part, pick(T(a + b), c))                                          \
  template <class T = Part> unsigned __vib##pick##_##name(unsigned a, unsigned b, bool* high, bool* low) { \
    *high = T(a >> 16) op T(b >> 16), *low = T(a) op T(b);                                                 \
    return CUDAKIT_PARTS(T, pick(a, b), a, b, 0);                                                          \
  }
#define CUDAKIT_DPX(pick, op)                                                                    \
  CUDAKIT_DPX_WORD(pick, op, s32, int) CUDAKIT_DPX_WORD(pick, op, u32, unsigned)                 \
  CUDAKIT_DPX_PAIR(pick, op, s16x2, short) CUDAKIT_DPX_PAIR(pick, op, u16x2, unsigned short)     \
  inline int __vi##pick##_s32_relu(int a, int b) { return max(pick(a, b), 0); }                  \
  inline int __vi##pick##3_s32_relu(int a, int b, int c) { return max(pick(pick(a, b), c), 0); } \
  inline int __viadd##pick##_s32_relu(int a, int b, int c) { return max(pick(a + b, c), 0); }    \
  CUDAKIT_SIMD_2(__vi##pick##_s16x2_relu, short, max(pick(a, b), 0))                             \
  CUDAKIT_SIMD_3(__vi##pick##3_s16x2_relu, short, max(pick(pick(a, b), c), 0))                   \
  CUDAKIT_SIMD_3(__viadd##pick##_s16x2_relu, short, max(pick(T(a + b), c), 0))
CUDAKIT_DPX(max, >=)
CUDAKIT_DPX(min, <=)

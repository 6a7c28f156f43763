// The math functions. Most are the host C library's, declared so that <cmath> may still follow:
// the overloads for float are templates, which give way to its own.
#pragma once

#define CUDAKIT_FOR_FLOAT template <class T, cudakit::If<__is_same(T, float)> = 0> CUDAKIT_INLINE
#define CUDAKIT_UNARY(name)                                                   \
  extern "C" { double name(double) noexcept; float name##f(float) noexcept; } \
  CUDAKIT_FOR_FLOAT T name(T x) { return name##f(x); }
#define CUDAKIT_BINARY(name)                                                                 \
  extern "C" { double name(double, double) noexcept; float name##f(float, float) noexcept; } \
  CUDAKIT_FOR_FLOAT T name(T x, T y) { return name##f(x, y); }
#define CUDAKIT_WITH(name, Second)                                                            \
  extern "C" { double name(double, Second) noexcept; float name##f(float, Second) noexcept; } \
  CUDAKIT_FOR_FLOAT T name(T x, Second y) { return name##f(x, y); }
#define CUDAKIT_GIVING(name, Result) \
  extern "C" { Result name(double) noexcept; Result name##f(float) noexcept; }

CUDAKIT_UNARY(sqrt) CUDAKIT_UNARY(cbrt) CUDAKIT_UNARY(fabs)
CUDAKIT_UNARY(exp) CUDAKIT_UNARY(exp2) CUDAKIT_UNARY(exp10) CUDAKIT_UNARY(expm1)
CUDAKIT_UNARY(log) CUDAKIT_UNARY(log2) CUDAKIT_UNARY(log10) CUDAKIT_UNARY(log1p) CUDAKIT_UNARY(logb)
CUDAKIT_UNARY(sin) CUDAKIT_UNARY(cos) CUDAKIT_UNARY(tan) CUDAKIT_UNARY(asin) CUDAKIT_UNARY(acos)
CUDAKIT_UNARY(atan)
CUDAKIT_UNARY(sinh) CUDAKIT_UNARY(cosh) CUDAKIT_UNARY(tanh) CUDAKIT_UNARY(asinh) CUDAKIT_UNARY(acosh)
CUDAKIT_UNARY(atanh)
CUDAKIT_UNARY(erf) CUDAKIT_UNARY(erfc) CUDAKIT_UNARY(tgamma) CUDAKIT_UNARY(lgamma)
CUDAKIT_UNARY(j0) CUDAKIT_UNARY(j1) CUDAKIT_UNARY(y0) CUDAKIT_UNARY(y1)
CUDAKIT_UNARY(floor) CUDAKIT_UNARY(ceil) CUDAKIT_UNARY(trunc) CUDAKIT_UNARY(round) CUDAKIT_UNARY(rint)
CUDAKIT_UNARY(nearbyint)
CUDAKIT_BINARY(pow) CUDAKIT_BINARY(atan2) CUDAKIT_BINARY(hypot) CUDAKIT_BINARY(fmod) CUDAKIT_BINARY(remainder)
CUDAKIT_BINARY(fmin) CUDAKIT_BINARY(fmax) CUDAKIT_BINARY(fdim) CUDAKIT_BINARY(copysign)
CUDAKIT_BINARY(nextafter)
CUDAKIT_WITH(ldexp, int) CUDAKIT_WITH(scalbn, int) CUDAKIT_WITH(scalbln, long) CUDAKIT_WITH(frexp, int*)
CUDAKIT_GIVING(ilogb, int) CUDAKIT_GIVING(lrint, long) CUDAKIT_GIVING(lround, long)
CUDAKIT_GIVING(llrint, long long) CUDAKIT_GIVING(llround, long long)

extern "C" {
double fma(double, double, double) noexcept, modf(double, double*) noexcept;
double remquo(double, double, int*) noexcept;
float fmaf(float, float, float) noexcept, modff(float, float*) noexcept, remquof(float, float, int*) noexcept;
double nan(const char*) noexcept, jn(int, double) noexcept, yn(int, double) noexcept;
float nanf(const char*) noexcept, jnf(int, float) noexcept, ynf(int, float) noexcept;
void sincos(double, double*, double*) noexcept, sincosf(float, float*, float*) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}
CUDAKIT_FOR_FLOAT T fma(T x, T y, T z) { return fmaf(x, y, z); }
CUDAKIT_FOR_FLOAT T pow(T x, int n) { return powf(x, n); }
CUDAKIT_FOR_FLOAT T modf(T x, T* whole) { return modff(x, whole); }
CUDAKIT_FOR_FLOAT void sincos(T x, T* sine, T* cosine) { sincosf(x, sine, cosine); }

#define CUDAKIT_FOR_FLOATING \
  template <class T, cudakit::If<__is_same(T, float) || __is_same(T, double)> = 0> CUDAKIT_INLINE
CUDAKIT_FOR_FLOATING bool isnan(T x) { return __builtin_isnan(x); }
CUDAKIT_FOR_FLOATING bool isinf(T x) { return __builtin_isinf(x); }
CUDAKIT_FOR_FLOATING bool isfinite(T x) { return __builtin_isfinite(x); }
CUDAKIT_FOR_FLOATING bool signbit(T x) { return __builtin_signbit(x); }
CUDAKIT_FOR_FLOATING T abs(T x) { return fabs(x); }
template <class T, cudakit::If<__is_same(T, long) || __is_same(T, long long)> = 0>
CUDAKIT_INLINE T abs(T x) {
  return llabs(x);
}

#define CUDAKIT_MIN_MAX(A, B, least, most)                           \
  CUDAKIT_INLINE decltype(A() + B()) min(A a, B b) { return least; } \
  CUDAKIT_INLINE decltype(A() + B()) max(A a, B b) { return most; }
#define CUDAKIT_MIXED_MIN_MAX(A, B, ...)                                \
  CUDAKIT_MIN_MAX(A, A, __VA_ARGS__) CUDAKIT_MIN_MAX(A, B, __VA_ARGS__) \
  CUDAKIT_MIN_MAX(B, A, __VA_ARGS__) CUDAKIT_MIN_MAX(B, B, __VA_ARGS__)
CUDAKIT_MIXED_MIN_MAX(int, unsigned, a < b ? a : b, a > b ? a : b)
CUDAKIT_MIXED_MIN_MAX(long, cudakit::Size, a < b ? a : b, a > b ? a : b)
CUDAKIT_MIXED_MIN_MAX(cudakit::Same<long long>, cudakit::Bits, a < b ? a : b, a > b ? a : b)
CUDAKIT_MIXED_MIN_MAX(float, double, cudakit::smaller<decltype(a + b)>(a, b),
                      cudakit::larger<decltype(a + b)>(a, b))
#define CUDAKIT_NAMED_MIN_MAX(prefix, T)                       \
  CUDAKIT_INLINE T prefix##min(T a, T b) { return min(a, b); } \
  CUDAKIT_INLINE T prefix##max(T a, T b) { return max(a, b); }
CUDAKIT_NAMED_MIN_MAX(u, unsigned) CUDAKIT_NAMED_MIN_MAX(ll, long long)
CUDAKIT_NAMED_MIN_MAX(ull, unsigned long long)

namespace cudakit {

constexpr double pi = 3.14159265358979323846;
constexpr double root_two = 1.41421356237309504880, root_pi = 1.77245385090551602730;

// Reduced before it is multiplied by pi, so that whole and half numbers give exact results.
inline double sine_of_turns(double x) {
  double whole = rint(x), sine = sin(pi * (x - whole));
  return fmod(whole, 2) == 0 ? sine : 0 - sine;
}

// Newton's method on log(erfc(y)), which is concave, so it converges from a start on the right.
inline double inverse_erfc(double x) {
  if (x > 1) return -inverse_erfc(2 - x);
  double y = sqrt(-log(x));
  for (int step = 0; step < 8 && x > 0; ++step) y += log(erfc(y) / x) * erfc(y) * root_pi / 2 / exp(-y * y);
  return y;
}

inline double inverse_erf(double x) {
  if (!(fabs(x) < 0.5)) return copysign(inverse_erfc(1 - fabs(x)), x);
  double y = x;
  for (int step = 0; step < 5; ++step) y -= (erf(y) - x) * root_pi / 2 * exp(y * y);
  return y;
}

inline double scaled_erfc(double x) {
  if (!(x > 5)) return exp(x * x) * erfc(x);
  double fraction = x;
  for (int k = 40; k; --k) fraction = x + k / 2.0 / fraction;
  return 1 / (root_pi * fraction);
}

// Every term of the series is positive, so it loses nothing however large x is.
inline double modified_bessel(int order, double x) {
  double term = order ? x / 2 : 1, sum = term;
  for (int k = 1; fabs(term) > fabs(sum) * 0x1p-60; ++k) sum += term *= x / 2 / k * x / 2 / (k + order);
  return x != x ? x : sum;
}

template <class T> CUDAKIT_INLINE double length(int count, const T* values) {
  double sum = 0;
  while (count-- > 0) sum = hypot(sum, *values++);
  return sum;
}

}  // namespace cudakit

// CUDA's own functions, computed in double. They have C linkage because new C libraries declare some.
#define CUDAKIT_DERIVED(name, result)                                           \
  extern "C" inline double name(double x) noexcept { return result; }           \
  extern "C" inline float name##f(float x) noexcept { return name(double(x)); } \
  CUDAKIT_FOR_FLOAT T name(T x) { return name##f(x); }
CUDAKIT_DERIVED(rsqrt, 1 / sqrt(x))
CUDAKIT_DERIVED(rcbrt, 1 / cbrt(x))
CUDAKIT_DERIVED(sinpi, cudakit::sine_of_turns(x))
CUDAKIT_DERIVED(cospi, cudakit::sine_of_turns(0.5 - fabs(remainder(x, 2))))
CUDAKIT_DERIVED(erfinv, cudakit::inverse_erf(x))
CUDAKIT_DERIVED(erfcinv, cudakit::inverse_erfc(x))
CUDAKIT_DERIVED(erfcx, cudakit::scaled_erfc(x))
CUDAKIT_DERIVED(normcdf, erfc(-x / cudakit::root_two) / 2)
CUDAKIT_DERIVED(normcdfinv, -cudakit::root_two * erfcinv(2 * x))
CUDAKIT_DERIVED(cyl_bessel_i0, cudakit::modified_bessel(0, x))
CUDAKIT_DERIVED(cyl_bessel_i1, cudakit::modified_bessel(1, x))

#define CUDAKIT_ROUNDED(T, f, prefix, mode)                                                    \
  CUDAKIT_INLINE T prefix##add_##mode(T a, T b) { return rounded(cudakit::mode, '+', a, b); }  \
  CUDAKIT_INLINE T prefix##sub_##mode(T a, T b) { return rounded(cudakit::mode, '+', a, -b); } \
  CUDAKIT_INLINE T prefix##mul_##mode(T a, T b) { return rounded(cudakit::mode, '*', a, b); }  \
  CUDAKIT_INLINE T prefix##div_##mode(T a, T b) { return rounded(cudakit::mode, '/', a, b); }  \
  CUDAKIT_INLINE T prefix##rcp_##mode(T a) { return rounded(cudakit::mode, '/', T(1), a); }    \
  CUDAKIT_INLINE T prefix##sqrt_##mode(T a) { return rounded(cudakit::mode, 's', a); }         \
  CUDAKIT_INLINE T __fma##f##_##mode(T a, T b, T c) { return rounded(cudakit::mode, 'f', a, b, c); }
#define CUDAKIT_OF_TYPE(T, f, prefix)                                                                \
  CUDAKIT_INLINE void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); } \
  CUDAKIT_INLINE T rhypot##f(T a, T b) { return 1 / hypot(a, b); }                                   \
  CUDAKIT_INLINE T norm3d##f(T a, T b, T c) { return hypot(hypot(a, b), c); }                        \
  CUDAKIT_INLINE T norm4d##f(T a, T b, T c, T d) { return hypot(hypot(a, b), hypot(c, d)); }         \
  CUDAKIT_INLINE T rnorm3d##f(T a, T b, T c) { return 1 / norm3d##f(a, b, c); }                      \
  CUDAKIT_INLINE T rnorm4d##f(T a, T b, T c, T d) { return 1 / norm4d##f(a, b, c, d); }              \
  CUDAKIT_ROUNDED(T, f, prefix, rn) CUDAKIT_ROUNDED(T, f, prefix, rz)                                \
  CUDAKIT_ROUNDED(T, f, prefix, ru) CUDAKIT_ROUNDED(T, f, prefix, rd)
CUDAKIT_OF_TYPE(float, f, __f)
CUDAKIT_OF_TYPE(double, , __d)
CUDAKIT_INLINE float normf(int count, const float* values) { return cudakit::length(count, values); }
CUDAKIT_INLINE float rnormf(int count, const float* values) { return 1 / cudakit::length(count, values); }
CUDAKIT_INLINE double rnorm(int count, const double* values) { return 1 / cudakit::length(count, values); }
CUDAKIT_INLINE double norm(int count, const double* values) { return cudakit::length(count, values); }
#define __fmaf_ieee_rn __fmaf_rn
#define __fmaf_ieee_rz __fmaf_rz
#define __fmaf_ieee_ru __fmaf_ru
#define __fmaf_ieee_rd __fmaf_rd

// The fast approximations are the accurate functions here. glibc declares the same names.
#define CUDAKIT_FAST(name) extern "C" float __##name(float) noexcept asm(#name);
CUDAKIT_FAST(expf) CUDAKIT_FAST(exp10f) CUDAKIT_FAST(logf) CUDAKIT_FAST(log2f) CUDAKIT_FAST(log10f)
CUDAKIT_FAST(sinf) CUDAKIT_FAST(cosf) CUDAKIT_FAST(tanf) CUDAKIT_FAST(tanhf)
extern "C" float __powf(float, float) noexcept asm("powf");
extern "C" void __sincosf(float, float*, float*) noexcept asm("sincosf");
CUDAKIT_INLINE float __fdividef(float a, float b) { return a / b; }
CUDAKIT_INLINE float fdividef(float a, float b) { return a / b; }
CUDAKIT_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }
CUDAKIT_INLINE float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

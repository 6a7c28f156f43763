// One 16-bit floating type and its pair. cuda_fp16.h and cuda_bf16.h each include this, having defined:
//   CUDAKIT_HALF           the type
//   CUDAKIT_FRACTION_BITS  its stored bits after the point
//   CUDAKIT_NAME(a, b)     the name of a function, with the type's word between a and b

#define CUDAKIT_PASTE_NOW(a, b) a##b
#define CUDAKIT_PASTE(a, b) CUDAKIT_PASTE_NOW(a, b)
#pragma push_macro("H")
#pragma push_macro("H2")
#undef H
#undef H2
#define H CUDAKIT_HALF
#define H2 CUDAKIT_PASTE(H, 2)

struct CUDAKIT_PASTE(H, _raw) { unsigned short x; };
struct alignas(4) CUDAKIT_PASTE(H2, _raw) { unsigned short x, y; };

struct H {
  static constexpr int fraction_bits = CUDAKIT_FRACTION_BITS;
  unsigned short __x;

  H() = default;
  constexpr H(CUDAKIT_PASTE(H, _raw) raw) : __x(raw.x) {}
  template <class Type, cudakit::If<!__is_class(Type)> = 0, class = decltype(double(Type()))>
  CUDAKIT_INLINE H(Type x) : __x(cudakit::narrow<fraction_bits>(cudakit::for_narrowing(x), cudakit::rn)) {}
  template <class Other, int = Other::fraction_bits> CUDAKIT_INLINE explicit H(Other x) : H(float(x)) {}
  CUDAKIT_INLINE operator float() const { return cudakit::widen<fraction_bits>(__x); }
  template <class Type,
            cudakit::If<cudakit::is_integer<Type> && !__is_enum(Type) && !__is_same(Type, bool)> = 0>
  CUDAKIT_INLINE operator Type() const {
    return cudakit::to_integer<Type>(operator float(), cudakit::rz);
  }
  CUDAKIT_INLINE operator CUDAKIT_PASTE(H, _raw)() const { return {__x}; }
  CUDAKIT_INLINE operator CUDAKIT_PASTE(H, _raw)() const volatile { return {__x}; }
  template <class Raw = CUDAKIT_PASTE(H, _raw)>
  CUDAKIT_INLINE void operator=(cudakit::Same<Raw> raw) volatile {
    __x = raw.x;
  }
};

struct alignas(4) H2 {
  H x, y;

  H2() = default;
  constexpr H2(H x, H y) : x(x), y(y) {}
  CUDAKIT_INLINE H2(CUDAKIT_PASTE(H2, _raw) raw) : H2(cudakit::bit_cast<H2>(raw)) {}
  CUDAKIT_INLINE operator CUDAKIT_PASTE(H2, _raw)() const { return {x.__x, y.__x}; }
};

#define CUDAKIT_HALF_UNARY(single, pair, result)                            \
  CUDAKIT_INLINE H single(H operand) { double a = operand; return result; } \
  CUDAKIT_INLINE H2 pair(H2 a) { return {single(a.x), single(a.y)}; }
#define CUDAKIT_HALF_BINARY(single, pair, result)                                         \
  CUDAKIT_INLINE H single(H left, H right) { double a = left, b = right; return result; } \
  CUDAKIT_INLINE H2 pair(H2 a, H2 b) { return {single(a.x, b.x), single(a.y, b.y)}; }
#define CUDAKIT_HALF_FMA(suffix, finish)                                   \
  CUDAKIT_INLINE H __hfma##suffix(H a, H b, H c) {                         \
    double sum = cudakit::for_narrowing(double(a) * double(b), c);         \
    return finish;                                                         \
  }                                                                        \
  CUDAKIT_INLINE H2 __hfma2##suffix(H2 a, H2 b, H2 c) {                    \
    return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; \
  }
#define CUDAKIT_HALF_OPERATOR(name, op)                                              \
  CUDAKIT_HALF_BINARY(__h##name, __h##name##2, a op b)                               \
  CUDAKIT_HALF_BINARY(__h##name##_rn, __h##name##2_rn, a op b)                       \
  CUDAKIT_HALF_BINARY(__h##name##_sat, __h##name##2_sat, min(max(a op b, 0.0), 1.0)) \
  CUDAKIT_INLINE H operator op(H a, H b) { return __h##name(a, b); }                 \
  CUDAKIT_INLINE H2 operator op(H2 a, H2 b) { return __h##name##2(a, b); }           \
  CUDAKIT_INLINE H& operator op##=(H& a, H b) { return a = a op b; }                 \
  CUDAKIT_INLINE H2& operator op##=(H2& a, H2 b) { return a = a op b; }
// The names that end in u are also true when either side is NaN.
#define CUDAKIT_HALF_TEST(name, result)                                                             \
  CUDAKIT_INLINE bool __h##name(H left, H right) { float a = left, b = right; return result; }      \
  CUDAKIT_INLINE H2 __h##name##2(H2 a, H2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; } \
  CUDAKIT_INLINE unsigned __h##name##2_mask(H2 a, H2 b) {                                           \
    return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                       \
  }                                                                                                 \
  CUDAKIT_INLINE bool __hb##name##2(H2 a, H2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
#define CUDAKIT_HALF_COMPARISON(name, op, operator_form)                         \
  CUDAKIT_HALF_TEST(name, a op b && a == a && b == b)                            \
  CUDAKIT_HALF_TEST(name##u, a op b || a != a || b != b)                         \
  CUDAKIT_INLINE bool operator op(H a, H b) { return __h##operator_form(a, b); } \
  CUDAKIT_INLINE bool operator op(H2 a, H2 b) { return __hb##operator_form##2(a, b); }
#define CUDAKIT_HALF_MATH(name) CUDAKIT_HALF_UNARY(h##name, h2##name, name(a))

CUDAKIT_HALF_OPERATOR(add, +) CUDAKIT_HALF_OPERATOR(sub, -) CUDAKIT_HALF_OPERATOR(mul, *)
CUDAKIT_HALF_OPERATOR(div, /)
CUDAKIT_HALF_COMPARISON(eq, ==, eq) CUDAKIT_HALF_COMPARISON(lt, <, lt) CUDAKIT_HALF_COMPARISON(le, <=, le)
CUDAKIT_HALF_COMPARISON(ne, !=, neu) CUDAKIT_HALF_COMPARISON(gt, >, gt) CUDAKIT_HALF_COMPARISON(ge, >=, ge)
CUDAKIT_HALF_FMA(, sum) CUDAKIT_HALF_FMA(_sat, min(max(sum, 0.0), 1.0))
CUDAKIT_HALF_FMA(_relu, sum <= 0 ? 0 : sum)
CUDAKIT_HALF_BINARY(__hmax, __hmax2, max(a, b))
CUDAKIT_HALF_BINARY(__hmin, __hmin2, min(a, b))
CUDAKIT_HALF_BINARY(__hmax_nan, __hmax2_nan, a != a || b != b ? a + b : max(a, b))
CUDAKIT_HALF_BINARY(__hmin_nan, __hmin2_nan, a != a || b != b ? a + b : min(a, b))
CUDAKIT_HALF_UNARY(__hneg, __hneg2, -a)
CUDAKIT_HALF_UNARY(__habs, __habs2, fabs(a))
CUDAKIT_HALF_UNARY(hrcp, h2rcp, 1 / a)
CUDAKIT_HALF_MATH(sqrt) CUDAKIT_HALF_MATH(rsqrt) CUDAKIT_HALF_MATH(sin) CUDAKIT_HALF_MATH(cos)
CUDAKIT_HALF_MATH(tanh) CUDAKIT_HALF_UNARY(htanh_approx, h2tanh_approx, tanh(a))
CUDAKIT_HALF_MATH(exp) CUDAKIT_HALF_MATH(exp2) CUDAKIT_HALF_MATH(exp10)
CUDAKIT_HALF_MATH(log) CUDAKIT_HALF_MATH(log2) CUDAKIT_HALF_MATH(log10)
CUDAKIT_HALF_MATH(ceil) CUDAKIT_HALF_MATH(floor) CUDAKIT_HALF_MATH(trunc) CUDAKIT_HALF_MATH(rint)

CUDAKIT_INLINE H2 __h2div(H2 a, H2 b) { return a / b; }
CUDAKIT_INLINE H2 __hcmadd(H2 a, H2 b, H2 c) {
  return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}
CUDAKIT_INLINE H operator+(H a) { return a; }
CUDAKIT_INLINE H operator-(H a) { return __hneg(a); }
CUDAKIT_INLINE H2 operator-(H2 a) { return __hneg2(a); }
CUDAKIT_INLINE H& operator++(H& a) { return a += 1; }
CUDAKIT_INLINE H& operator--(H& a) { return a -= 1; }
CUDAKIT_INLINE H operator++(H& a, int) { H old = a; ++a; return old; }
CUDAKIT_INLINE H operator--(H& a, int) { H old = a; --a; return old; }
CUDAKIT_INLINE bool __hisnan(H a) { return isnan(float(a)); }
CUDAKIT_INLINE H2 __hisnan2(H2 a) { return {__hisnan(a.x), __hisnan(a.y)}; }
CUDAKIT_INLINE int __hisinf(H a) { return !isinf(float(a)) ? 0 : float(a) > 0 ? 1 : -1; }

CUDAKIT_INLINE H CUDAKIT_NAME(__float2, )(float x) { return x; }
CUDAKIT_INLINE H CUDAKIT_NAME(__double2, )(double x) { return x; }
CUDAKIT_INLINE float CUDAKIT_NAME(__, 2float)(H x) { return x; }
#define CUDAKIT_HALF_ROUNDINGS(...) CUDAKIT_ROUNDINGS(__VA_ARGS__)
#define CUDAKIT_HALF_CONVERSIONS(name, Type)                            \
  CUDAKIT_HALF_ROUNDINGS(CUDAKIT_NAME(__##name##2, ), to_half, H, Type) \
  CUDAKIT_HALF_ROUNDINGS(CUDAKIT_NAME(__, 2##name), to_integer, Type, H)
CUDAKIT_HALF_ROUNDINGS(CUDAKIT_NAME(__float2, ), to_half, H, float)
CUDAKIT_HALF_CONVERSIONS(short, short) CUDAKIT_HALF_CONVERSIONS(ushort, unsigned short)
CUDAKIT_HALF_CONVERSIONS(int, int) CUDAKIT_HALF_CONVERSIONS(uint, unsigned)
CUDAKIT_HALF_CONVERSIONS(ll, long long) CUDAKIT_HALF_CONVERSIONS(ull, unsigned long long)
CUDAKIT_INLINE signed char CUDAKIT_NAME(__, 2char_rz)(H x) { return x; }
CUDAKIT_INLINE unsigned char CUDAKIT_NAME(__, 2uchar_rz)(H x) { return x; }
CUDAKIT_BIT_CAST(CUDAKIT_NAME(__, _as_short), short, H)
CUDAKIT_BIT_CAST(CUDAKIT_NAME(__, _as_ushort), unsigned short, H)
CUDAKIT_BIT_CAST(CUDAKIT_NAME(__short_as_, ), H, short)
CUDAKIT_BIT_CAST(CUDAKIT_NAME(__ushort_as_, ), H, unsigned short)

CUDAKIT_INLINE H2 CUDAKIT_NAME(make_, 2)(H x, H y) { return {x, y}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__halves2, 2)(H x, H y) { return {x, y}; }
CUDAKIT_INLINE H2 CUDAKIT_PASTE(CUDAKIT_NAME(__, 2), CUDAKIT_NAME(, 2))(H x) { return {x, x}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__float2, 2_rn)(float x) { return {x, x}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
CUDAKIT_INLINE float2 CUDAKIT_NAME(__, 22float2)(H2 v) { return {v.x, v.y}; }
CUDAKIT_INLINE float __low2float(H2 v) { return v.x; }
CUDAKIT_INLINE float __high2float(H2 v) { return v.y; }
CUDAKIT_INLINE H CUDAKIT_NAME(__low2, )(H2 v) { return v.x; }
CUDAKIT_INLINE H CUDAKIT_NAME(__high2, )(H2 v) { return v.y; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__low2, 2)(H2 v) { return {v.x, v.x}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__high2, 2)(H2 v) { return {v.y, v.y}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__lows2, 2)(H2 a, H2 b) { return {a.x, b.x}; }
CUDAKIT_INLINE H2 CUDAKIT_NAME(__highs2, 2)(H2 a, H2 b) { return {a.y, b.y}; }
CUDAKIT_INLINE H2 __lowhigh2highlow(H2 v) { return {v.y, v.x}; }

#pragma pop_macro("H")
#pragma pop_macro("H2")
#undef CUDAKIT_HALF
#undef CUDAKIT_FRACTION_BITS
#undef CUDAKIT_NAME

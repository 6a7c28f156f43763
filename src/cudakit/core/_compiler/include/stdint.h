// Stands in for the C library's header, which NVRTC lacks. CCCL declares the same names, with types and
// macro text that vary by release, so where it can be included its declarations are the ones used.
#pragma once
#include <limits.h>

#if __cplusplus >= 201703L && __has_include(<cuda/std/cstdint>)
#include <cuda/std/cstdint>
#else
#define __CUDAKIT_INTEGERS(BITS, TYPE)                                                                   \
    typedef signed TYPE int##BITS##_t, int_least##BITS##_t, int_fast##BITS##_t;                          \
    typedef unsigned TYPE uint##BITS##_t, uint_least##BITS##_t, uint_fast##BITS##_t;
__CUDAKIT_INTEGERS(8, char)
__CUDAKIT_INTEGERS(16, short)
__CUDAKIT_INTEGERS(32, int)
__CUDAKIT_INTEGERS(64, long long)
#undef __CUDAKIT_INTEGERS
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX

#define INT8_C(value) value
#define UINT8_C(value) value
#define INT16_C(value) value
#define UINT16_C(value) value
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#endif

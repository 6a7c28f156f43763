// What CUDA C++ has without an #include. Every source is compiled with this in front of it.
#pragma once
#pragma GCC system_header

#include "runtime.h"

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDA_ARCH__ 900
#define __CUDAKIT_CPU__ 1

// These three need more than a macro can do, so they stay for the rewriting step to find.
#define __global__ __global__
#define __shared__ __shared__
#define __launch_bounds__(...) __launch_bounds__(__VA_ARGS__)

#define __device__
#define __host__
#define __constant__ __attribute__((used))
#define __managed__
#define __grid_constant__
#define __cudart_builtin__
#define CUDARTAPI
#define __forceinline__ inline
#define __noinline__
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__ __align__
// To a host compiler it would promise that no other thread writes there during a barrier.
#define __restrict__
#define __restrict
#if !__has_builtin(__builtin_assume)
#define __builtin_assume(condition) ((void)0)
#endif

// Inlined code is reported at the user's line.
#ifdef __clang__
#define CUDAKIT_INLINE inline __attribute__((always_inline, nodebug))
#else
#define CUDAKIT_INLINE inline __attribute__((always_inline))
#endif
#define CUDAKIT_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))

// A last parameter, which is the place of the call. GCC tells the column only through std::source_location.
#define CUDAKIT_SITE ::cudakit::Site site = {__builtin_FILE(), unsigned(__builtin_LINE()), CUDAKIT_COLUMN}
#if !defined(CUDAKIT_CHECKED)
#define CUDAKIT_COLUMN 0
#elif __has_builtin(__builtin_COLUMN)
#define CUDAKIT_COLUMN __builtin_COLUMN()
#elif __cplusplus > 201703L
#include <source_location>
#define CUDAKIT_COLUMN std::source_location::current().column()
#else
namespace std {
struct source_location {
  struct __impl { const char *_M_file_name, *_M_function_name; unsigned _M_line, _M_column; };
};
}
#define CUDAKIT_COLUMN ((const std::source_location::__impl*)__builtin_source_location())->_M_column
#endif

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;
#define NULL __null

namespace cudakit {

template <bool> struct Enable {};
template <> struct Enable<true> { using type = int; };
template <bool condition> using If = typename Enable<condition>::type;
template <class T> struct Identity { using type = T; };
template <class T> using Same = typename Identity<T>::type;  // keeps an argument out of deduction

template <class To, class From> CUDAKIT_INLINE To bit_cast(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

}  // namespace cudakit

extern "C" {
int printf(const char*, ...);
void* malloc(size_t) noexcept;
void free(void*) noexcept;
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
__attribute__((noreturn)) void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;
}

#include "vectors.h"

#pragma GCC visibility push(default)
extern const CUDAKIT_PER_THREAD uint3 threadIdx asm("cudakit_thread_index");
extern const CUDAKIT_PER_THREAD uint3 blockIdx asm("cudakit_block_index");
// Not dim3: its constructor would keep the compiler from seeing constants, which need no checking.
extern const CUDAKIT_PER_THREAD uint3 blockDim asm("cudakit_block_size"), gridDim asm("cudakit_grid_size");
#pragma GCC visibility pop
constexpr int warpSize = 32;

#include "atomics.h"
#include "entry.h"
#include "intrinsics.h"
#include "mathematics.h"
#include "synchronization.h"

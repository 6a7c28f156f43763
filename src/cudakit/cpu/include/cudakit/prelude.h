// What CUDA C++ has without an #include. Every source is compiled with this in front of it.
#pragma once
#pragma GCC system_header

#include "rounding.h"

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDA_ARCH__ 900
#define __CUDA_ARCH_LIST__ 900
#define __CUDAKIT_CPU__ 1

// These guards disable the NVIDIA headers that we replace, which its other headers include by relative path.
#define __HOST_CONFIG_H__
#define __HOST_DEFINES_H__
#define __VECTOR_FUNCTIONS_H__
#define __VECTOR_TYPES_H__

// The compiler ignores these two attributes. _entries.py looks for them.
#define __global__ __attribute__((cudakit_kernel, used))
#define __launch_bounds__(...) __attribute__((cudakit_bounds(0, __VA_ARGS__)))  // GCC takes a first name alone
// A host thread runs one block at a time. _assembly.py defines those that are extern.
#define __shared__ thread_local

#define __device__
#define __host__
#define __constant__ __attribute__((used))
#define __managed__
#define __grid_constant__
#define __cudart_builtin__
#define __device_builtin__
#define __inline_hint__
#define __nv_pure__
#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END
#define CUDARTAPI_CDECL
#define CUDARTAPI
#define __forceinline__ inline
#define __noinline__
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__ __align__
// The keyword may not follow thread_local, as it does in `__shared__ alignas(16) float tile[4]`.
#define alignas(...) __align__(::cudakit::alignment_of<::cudakit::Size(__VA_ARGS__)>())
// A host compiler would take these to mean that no other thread writes to the memory during a barrier.
#define __restrict__
#define __restrict
#if !__has_builtin(__builtin_assume)
#define __builtin_assume(condition) ((void)0)
#endif

// A last parameter that defaults to the call site. GCC gives the column only through std::source_location.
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

// The argument is a number if alignas was given one, and a function's type if it was given types.
template <Size bytes> constexpr Size alignment_of() { return bytes ? bytes : 1; }
template <class... Types> constexpr Size strictest(Size (*)(Types...)) {
  Size most = 1;
  return ((most = most < alignof(Types) ? alignof(Types) : most), ..., most);
}
template <class Function> constexpr Size alignment_of() { return strictest(static_cast<Function*>(nullptr)); }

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
// These are not dim3, whose constructor would stop the compiler from treating them as unchecked constants.
extern const CUDAKIT_PER_THREAD uint3 blockDim asm("cudakit_block_size"), gridDim asm("cudakit_grid_size");
#pragma GCC visibility pop
constexpr int warpSize = 32;

#include "atomics.h"
#include "entry.h"
#include "intrinsics.h"
#include "mathematics.h"
#include "memory.h"
#include "synchronization.h"

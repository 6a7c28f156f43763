// Torch's 16-bit floats, for files that are written as torch extensions. They have the layout of CUDA's.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace c10 {
using Half = __half;
using BFloat16 = __nv_bfloat16;
}
namespace at {
using c10::BFloat16;
using c10::Half;
}

// Unlike CUDA's, they mix with other numbers: a float or a double widens them, and an int is rounded to their type.
#define CUDAKIT_MIXED(T, OP)                                                  \
  __device__ inline float operator OP(T a, float b) { return float(a) OP b; } \
  __device__ inline float operator OP(float a, T b) { return a OP float(b); } \
  __device__ inline double operator OP(T a, double b) { return float(a) OP b; } \
  __device__ inline double operator OP(double a, T b) { return a OP float(b); } \
  __device__ inline T operator OP(T a, int b) { return T(float(a) OP float(T(float(b)))); } \
  __device__ inline T operator OP(int a, T b) { return T(float(T(float(a))) OP float(b)); }
#define CUDAKIT_ALL_MIXED(T) CUDAKIT_MIXED(T, +) CUDAKIT_MIXED(T, -) CUDAKIT_MIXED(T, *) CUDAKIT_MIXED(T, /)
CUDAKIT_ALL_MIXED(__half)
CUDAKIT_ALL_MIXED(__nv_bfloat16)
#undef CUDAKIT_ALL_MIXED
#undef CUDAKIT_MIXED

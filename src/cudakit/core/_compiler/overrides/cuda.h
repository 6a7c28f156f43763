// Stands in for the driver's header, whose host functions NVRTC refuses. These are what kernels take from it.
#pragma once

#ifdef __CUDAKIT_DEFAULT_DEVICE__
#include_next <cuda.h>
#else
#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)

typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr, CUtexObject, CUsurfObject;
typedef struct CUtensorMap_st {
  alignas(64) cuuint64_t opaque[16];
} CUtensorMap;
#endif

// __nv_bfloat16 and __nv_bfloat162.
// This uses the include guard of NVIDIA's header, which NVIDIA's other headers include by relative path.
#ifndef __CUDA_BF16_H__
#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__
#pragma GCC system_header

#include "cuda_fp16.h"

#define CUDAKIT_HALF __nv_bfloat16
#define CUDAKIT_FRACTION_BITS 7
#define CUDAKIT_NAME(before, after) before##bfloat16##after
#include "cudakit/float16.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(1)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)

#endif

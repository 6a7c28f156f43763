// Stream-ordered allocation: from pools, and by the memory nodes of graphs.
#pragma once

#include "stream.h"

namespace cudakit::cpu {

// Lets pools give back what they hold above their release thresholds, as they do at each sync.
void trim_pools();

OperationPtr allocate_operation(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& params);
OperationPtr free_operation(CUdeviceptr address);

// The figures of a pool. Pages really go back to the system at each free: the reserve is only counted.
struct Usage {
  static constexpr size_t chunk = 32 << 20;
  cuuint64_t used = 0, used_high = 0, reserved = 0, reserved_high = 0;

  void add(size_t size);
  void trim_to(size_t size);
};

// Sets a high-water mark back to the current figure, which a value of 0 asks for.
void reset_high_mark(cuuint64_t& mark, cuuint64_t current, const void* value);

}  // namespace cudakit::cpu

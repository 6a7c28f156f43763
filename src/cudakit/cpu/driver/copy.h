// Copies and fills.
#pragma once

#include "stream.h"

namespace cudakit::cpu {

OperationPtr copy_operation(const CUDA_MEMCPY3D& params, Context& context);
OperationPtr fill_operation(const CUDA_MEMSET_NODE_PARAMS_v2& params);

// A batch gives each of its options to a run of items. This checks the indices at which the runs begin.
void check_runs(const size_t* firsts, size_t run_count, size_t item_count);

}  // namespace cudakit::cpu

#pragma once

#include "stream.h"

namespace cudakit::cpu {

using LaunchAttributes = std::map<CUlaunchAttributeID, CUlaunchAttributeValue>;

// Checks the launch, and copies its arguments.
OperationPtr launch_operation(const CUDA_KERNEL_NODE_PARAMS_v3& params, const LaunchAttributes& attributes);

// These two take a kernel's operation.
const LaunchAttributes& attributes_of(const Operation& launch);
const std::string& symbol_of(const Operation& launch);

}  // namespace cudakit::cpu

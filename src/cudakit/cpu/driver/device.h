// Devices, and the places where memory can be.
#pragma once

#include "../abi.h"
#include "call.h"

namespace cudakit::cpu {

// The limits of compute capability 9.0, on a part with few multiprocessors.
constexpr int multiprocessors = 8;
constexpr int warp_size = 32;
constexpr int threads_per_multiprocessor = 2048;
constexpr int blocks_per_multiprocessor = 32;
constexpr int default_shared_bytes = 48 * 1024;
constexpr int reserved_shared_bytes = 1024;
constexpr int shared_bytes_per_multiprocessor = runtime::max_shared_bytes + reserved_shared_bytes;
constexpr int max_block[3] = {1024, 1024, 64};
constexpr int max_grid[3] = {2147483647, 65535, 65535};
constexpr int max_cluster_blocks = 8;
constexpr int greatest_priority = -5;
static_assert(multiprocessors * blocks_per_multiprocessor <= runtime::max_cooperative_blocks);

inline bool is_device(CUdevice device) { return 0 <= device && device < device_count(); }
CUdevice checked_device(CUdevice device);
size_t total_memory();

// A place is a device's ordinal, or CU_DEVICE_CPU for the host.
CUdevice place_of(const CUmemLocation& location);
CUmemLocation location_of(CUdevice place);

}  // namespace cudakit::cpu

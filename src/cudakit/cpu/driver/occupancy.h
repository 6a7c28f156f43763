// How many blocks the device would hold at once, by the rules of a GPU with its limits.
#pragma once

#include "library.h"

using OccupancyFlags = Flags<CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE>;

// How many blocks of a function fit on one multiprocessor.
int resident_blocks(const Function& function, int block_threads, size_t dynamic_bytes) {
  REQUIRE(block_threads > 0, "a block needs threads");
  if (unsigned(block_threads) > function.code.max_threads) return 0;
  if (dynamic_bytes > function.max_dynamic_shared_bytes()) return 0;
  int threads = round_up(block_threads, warp_size);
  int shared = round_up(function.code.static_shared_bytes + dynamic_bytes, 128) + reserved_shared_bytes;
  return std::min({blocks_per_multiprocessor, threads_per_multiprocessor / threads,
                   shared_bytes_per_multiprocessor / shared});
}

ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int& blocks, CUfunction function,
      int block_threads, size_t shared_bytes, OccupancyFlags) {
  blocks = resident_blocks(function_of(function), block_threads, shared_bytes);
}
OFFER(cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_body)

ENTRY(cuOccupancyMaxPotentialBlockSizeWithFlags, int& grid_blocks, int& block_threads, CUfunction function,
      CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit, OccupancyFlags) {
  REQUIRE(limit >= 0, "the limit on the block's size is negative");
  int most = function_of(function).code.max_threads;
  if (limit) most = std::min(most, limit);
  grid_blocks = block_threads = 0;
  for (int threads = most; threads > 0; threads = round_up(threads, warp_size) - warp_size) {
    if (shared_bytes_for) {
      Unlocked unlocked;
      shared_bytes = shared_bytes_for(threads);
    }
    int blocks = resident_blocks(function_of(function), threads, shared_bytes) * multiprocessors;
    if (blocks * threads <= grid_blocks * block_threads) continue;
    grid_blocks = blocks;
    block_threads = threads;
  }
}
OFFER(cuOccupancyMaxPotentialBlockSize, cuOccupancyMaxPotentialBlockSizeWithFlags_body)

ENTRY(cuOccupancyAvailableDynamicSMemPerBlock, size_t& shared_bytes, CUfunction handle, int blocks,
      int block_threads) {
  Function& function = function_of(handle);
  REQUIRE(0 < blocks && blocks <= resident_blocks(function, block_threads, 0), "%d such blocks do not fit",
          blocks);
  size_t each = shared_bytes_per_multiprocessor / blocks / 128 * 128;
  shared_bytes = std::min(each - function.code.static_shared_bytes, function.max_dynamic_shared_bytes());
}

ENTRY(cuOccupancyMaxPotentialClusterSize, int& blocks, CUfunction function, const CUlaunchConfig* config) {
  function_of(function);
  REQUIRE(config, "the configuration is null");
  blocks = max_cluster_blocks;
}

ENTRY(cuOccupancyMaxActiveClusters, int& clusters, CUfunction function, const CUlaunchConfig& config) {
  unsigned blocks = 0;
  for (auto& attribute : items(config.attrs, config.numAttrs)) {
    auto [x, y, z] = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) blocks = x * y * z;
  }
  REQUIRE_ELSE(blocks && blocks <= max_cluster_blocks, INVALID_CLUSTER_SIZE,
               "a cluster has from 1 to %d blocks", max_cluster_blocks);
  int threads = config.blockDimX * config.blockDimY * config.blockDimZ;
  clusters =
      resident_blocks(function_of(function), threads, config.sharedMemBytes) * multiprocessors / blocks;
}

// How many blocks the device would hold at once, by the rules of a GPU with its limits.
#include <algorithm>

#include "library.h"

namespace cudakit::cpu {

int resident_blocks(const Function& function, int block_threads, size_t dynamic_shared_bytes) {
  require(block_threads > 0, "a block needs threads");
  size_t most_dynamic = function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (unsigned(block_threads) > function.code.max_threads || dynamic_shared_bytes > most_dynamic) return 0;
  int threads = round_up(block_threads, warp_size);
  int shared =
      round_up(function.code.static_shared_bytes + dynamic_shared_bytes, 128) + reserved_shared_bytes;
  return std::min({blocks_per_multiprocessor, threads_per_multiprocessor / threads,
                   shared_bytes_per_multiprocessor / shared});
}

ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int* blocks, CUfunction function,
      int block_threads, size_t shared_bytes, unsigned flags) {
  require_flags(flags, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  at(blocks) = resident_blocks(function_of(function), block_threads, shared_bytes);
}

ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, int* blocks, CUfunction function, int block_threads,
      size_t shared_bytes) {
  cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags_body(blocks, function, block_threads, shared_bytes, 0);
}

ENTRY(cuOccupancyMaxPotentialBlockSizeWithFlags, int* grid_blocks, int* block_threads, CUfunction function,
      CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit, unsigned flags) {
  require_flags(flags, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  require(limit >= 0, "the limit on the block's size is negative");
  int most = function_of(function).code.max_threads;
  if (limit) most = std::min(most, limit);
  at(grid_blocks) = at(block_threads) = 0;
  for (int threads = most; threads > 0; threads = round_up(threads, warp_size) - warp_size) {
    if (shared_bytes_for) {
      Unlocked unlocked;
      shared_bytes = shared_bytes_for(threads);
    }
    int blocks = resident_blocks(function_of(function), threads, shared_bytes) * multiprocessors;
    if (blocks * threads <= *grid_blocks * *block_threads) continue;
    *grid_blocks = blocks;
    *block_threads = threads;
  }
}

ENTRY(cuOccupancyMaxPotentialBlockSize, int* grid_blocks, int* block_threads, CUfunction function,
      CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit) {
  cuOccupancyMaxPotentialBlockSizeWithFlags_body(grid_blocks, block_threads, function, shared_bytes_for,
                                                 shared_bytes, limit, 0);
}

ENTRY(cuOccupancyAvailableDynamicSMemPerBlock, size_t* shared_bytes, CUfunction handle, int blocks,
      int block_threads) {
  Function& function = function_of(handle);
  require(0 < blocks && blocks <= resident_blocks(function, block_threads, 0), "%d such blocks do not fit",
          blocks);
  size_t each = shared_bytes_per_multiprocessor / blocks / 128 * 128;
  at(shared_bytes) = std::min<size_t>(each - function.code.static_shared_bytes,
                                      function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
}

ENTRY(cuOccupancyMaxPotentialClusterSize, int* blocks, CUfunction function, const CUlaunchConfig* config) {
  function_of(function);
  require(config, "the configuration is null");
  at(blocks) = max_cluster_blocks;
}

ENTRY(cuOccupancyMaxActiveClusters, int* clusters, CUfunction function, const CUlaunchConfig* config) {
  unsigned cluster_blocks = 0;
  for (unsigned i = 0; i < at(config).numAttrs; i++) {
    auto& shape = config->attrs[i].value.clusterDim;
    if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      cluster_blocks = shape.x * shape.y * shape.z;
  }
  require(cluster_blocks && cluster_blocks <= max_cluster_blocks, CUDA_ERROR_INVALID_CLUSTER_SIZE,
          "a cluster has from 1 to %d blocks", max_cluster_blocks);
  int threads = config->blockDimX * config->blockDimY * config->blockDimZ;
  at(clusters) = resident_blocks(function_of(function), threads, config->sharedMemBytes) * multiprocessors /
                 cluster_blocks;
}

}  // namespace cudakit::cpu

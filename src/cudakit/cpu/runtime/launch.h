// One launch in progress, shared by the host threads that run its blocks.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "shadow.h"

namespace cudakit::runtime {

class Grid {
 public:
  explicit Grid(const Launch& launch);

  // Runs blocks on this host thread until none is left to start.
  void work();
  // Keeps the first failure, and stops the other blocks.
  void fail(int status, std::string message);
  // The barrier of a cooperative launch, for the blocks that have not ended.
  void sync();
  // Puts one more host thread to work, for a block that may be waiting for one that has not started.
  void recruit();
  void join_recruits();

  const Launch& launch;
  const Program& program;
  const KernelRow& kernel;
  const uint64_t block_count;
  const unsigned block_threads;
  void (*const function)();
  char* parameters;
  Shadow shadow;
  std::atomic<bool> has_failed = false;
  Outcome outcome;
  unsigned helpers = 0;  // pool threads inside work(), under the pool's lock

 private:
  void leave_barrier();
  void open_barrier_if_full();

  struct alignas(128) Chunk {
    char bytes[128];
  };
  std::vector<Chunk> aligned_parameters;
  alignas(64) std::atomic<uint64_t> next_block = 0;
  std::mutex mutex;
  std::vector<std::thread> recruits;
  std::condition_variable barrier_opened;
  uint64_t unfinished, arrived = 0, generation = 0;
};

}  // namespace cudakit::runtime
